/* Times CLBlast's SGEMM on the first device of the first platform, checks it, and prints GFLOPS. */
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <stdio.h>
#include <time.h>

enum { N = 1024 };

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return fprintf(stderr, "no device\n"), 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);

    /* Small integers, so that every order of summation gives the same result. */
    static float input[N * N], output[N * N];
    for (int i = 0; i < N * N; i++) input[i] = i % 7 - 3;
    cl_mem a = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof input, input, NULL);
    cl_mem b = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof input, input, NULL);
    cl_mem c = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof output, output, NULL);

    double best = 1e30, until = 0;
    for (int round = 0; round < 4 || now() < until; round++) {
        double start = now();
        if (CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, N, N, N, 1, a, 0, N, b, 0,
                         N, 0, c, 0, N, &queue, NULL) || clFinish(queue))
            return fprintf(stderr, "SGEMM failed\n"), 1;
        if (now() - start < best) best = now() - start;
        if (round == 0) until = now() + 2;
    }

    clEnqueueReadBuffer(queue, c, CL_TRUE, 0, sizeof output, output, 0, NULL, NULL);
    for (int row = 0; row < N; row++) {
        int column = row * 37 % N;
        float sum = 0;
        for (int k = 0; k < N; k++) sum += input[row * N + k] * input[k * N + column];
        if (output[row * N + column] != sum) return fprintf(stderr, "wrong result in row %d\n", row), 1;
    }
    printf("%.1f\n", 2e-9 * N * N * N / best);
    return 0;
}
