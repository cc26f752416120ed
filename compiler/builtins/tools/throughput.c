/* Times maths functions on the first device of every platform, in nanoseconds for each call.

       cc -O1 throughput.c -lOpenCL -o throughput && ./throughput [float|double]

   The data stays in cache, and each work-item makes 16 independent calls. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { ITEMS = 1 << 16, CALLS = 16, REPEATS = 15, MAX_PLATFORMS = 8 };

static const char *const calls[] = {
    "exp(x)", "exp2(x)",     "expm1(x)",     "log(x)",   "log1p(x)",    "pow(x, y)",  "sin(x)",
    "cos(x)", "tan(x)",      "asin(x / 20)", "atan(x)",  "atan2(x, y)", "sinh(x)",    "tanh(x)",
    "erf(x)", "erfc(x / 4)", "cbrt(x)",      "rsqrt(x)", "hypot(x, y)", "fmod(x, y)", "tgamma(x)",
};

static void check(cl_int status) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL error %d\n", status);
    exit(1);
}

static double best_time(cl_device_id device, const char *type, const char *call) {
    char text[512];
    const char *source = text;
    snprintf(text, sizeof text,
             "kernel void run(global %s *out) {\n"
             "    int i = get_global_id(0);\n"
             "    %s x = 0.1f + i * 0x1p-15f, y = x, sum = 0;\n"
             "    for (int j = 0; j < %d; j++, x += 0.9f, y += 0.1f) sum += %s;\n"
             "    out[i] = sum;\n"
             "}",
             type, type, CALLS, call);
    cl_int status;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status);
    cl_queue_properties profiling[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, profiling, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "run", NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, ITEMS * sizeof(double), NULL, NULL);
    check(clSetKernelArg(kernel, 0, sizeof out, &out));
    cl_ulong best = CL_ULONG_MAX, start, end;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        cl_event event;
        check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){ITEMS}, NULL, 0, NULL,
                                     &event));
        check(clFinish(queue));
        check(
            clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
        check(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        if (end - start < best) best = end - start;
        clReleaseEvent(event);
    }
    clReleaseMemObject(out);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return (double)best / ITEMS / CALLS;
}

int main(int argc, char **argv) {
    const char *type = argc > 1 ? argv[1] : "float";
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_device_id devices[MAX_PLATFORMS];
    cl_uint count;
    check(clGetPlatformIDs(MAX_PLATFORMS, platforms, &count));
    if (count > MAX_PLATFORMS) count = MAX_PLATFORMS;
    printf("%-14s", type);
    for (cl_uint i = 0; i < count; i++) {
        char name[256];
        check(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        check(clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &devices[i], NULL));
        printf(" %12.12s", name);
    }
    for (size_t call = 0; call < sizeof calls / sizeof *calls; call++) {
        printf("\n%-14s", calls[call]);
        for (cl_uint i = 0; i < count; i++)
            printf(" %12.3f", best_time(devices[i], type, calls[call]));
    }
    printf("\n");
    return 0;
}
