/*
 * Times 256 MB transfers and a kernel that is bound by memory; prints "name value" rows, each the
 * best of five. Run it isolated and in process to see what isolation costs.
 *
 *   bandwidth [PLATFORM]
 */
#include "check.h"

enum { BYTES = 256 << 20 };

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

#define MEASURE(name, body)                                                                        \
    do {                                                                                           \
        double best = 1e30;                                                                        \
        for (int round = 0; round < 5; round++) {                                                  \
            double start = now_ms();                                                               \
            body;                                                                                  \
            OK(clFinish(queue));                                                                   \
            double taken = now_ms() - start;                                                       \
            best = taken < best ? taken : best;                                                    \
        }                                                                                          \
        printf("%s_ms %.3f\n", name, best);                                                        \
    } while (0)

int main(int argc, char **argv)
{
    open_device(argc > 1 ? argv[1] : "");
    size_t count = BYTES / sizeof(unsigned);
    unsigned *words = fill(malloc(BYTES), count, 0);
    cl_mem buffer = MADE(clCreateBuffer, context, 0, BYTES, NULL);
    cl_program program = build("kernel void add(global uint *p) { p[get_global_id(0)] += 1; }");
    cl_kernel kernel = MADE(clCreateKernel, program, "add");
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));

    MEASURE("write", OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, BYTES, words, NO_EVENTS)));
    MEASURE("queued_write",
            OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, words, NO_EVENTS)));
    MEASURE("kernel", OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, NO_EVENTS)));
    MEASURE("read", OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, words, NO_EVENTS)));
    TRUE(holds(words, count, 5));
    MEASURE("queued_read",
            OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, words, NO_EVENTS)));
    MEASURE("map_unmap", {
        cl_map_flags flags = CL_MAP_READ | CL_MAP_WRITE;
        void *view = MADE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, flags, 0, BYTES, NO_EVENTS);
        OK(clEnqueueUnmapMemObject(queue, buffer, view, NO_EVENTS));
    });
    MEASURE("create_and_copy", {
        OK(clReleaseMemObject(MADE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, BYTES, words)));
    });
    return 0;
}
