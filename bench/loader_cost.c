/* What the loader costs on the first platform; prints "name value" rows. See loader_cost.sh. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { CALLS = 200000, ROUNDS = 10 };

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static long status_field(const char *name)
{
    char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, name, strlen(name)) == 0)
            sscanf(line + strlen(name), "%ld", &value);
    fclose(status);
    return value;
}

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    double started = now_ns();
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return fputs("no device\n", stderr), 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    clCreateCommandQueue(context, device, 0, &status);
    if (status)
        return fputs("no queue\n", stderr), 1;
    printf("to_queue_us %.0f\n", (now_ns() - started) / 1e3);
    printf("threads %ld\nresident_kb %ld\n", status_field("Threads:"), status_field("VmRSS:"));

    /* About the cheapest call there is, so that the loader's share is as large as it gets. */
    double best = 1e30;
    for (int round = 0; round < ROUNDS; round++) {
        cl_device_type type;
        started = now_ns();
        for (int i = 0; i < CALLS; i++)
            clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
        double each = (now_ns() - started) / CALLS;
        best = each < best ? each : best;
    }
    printf("call_ns %.2f\n", best);
    return 0;
}
