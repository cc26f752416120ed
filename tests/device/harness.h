/* What the device's test clients share. Each is run as `PROGRAM CASE`, and is silent if it passes. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define NO_EVENTS 0, NULL, NULL
#define XYZ(x, y, z) ((size_t[]){x, y, z})

static inline void same(long long got, long long wanted, const char *what, int line) {
    if (got == wanted) return;
    fprintf(stderr, "line %d: %s is %lld, not %lld\n", line, what, got, wanted);
    _exit(1);
}

#define SAME(got, wanted) same((long long)(got), (long long)(wanted), #got, __LINE__)
#define TRUE(condition) SAME(!!(condition), 1)
#define OK(call) SAME(call, CL_SUCCESS)

/* For calls that end in `errcode_ret`, which is left out here. */
#define CREATE_GIVES(code, function, ...)                                                          \
    ({                                                                                             \
        cl_int status_ = 1;                                                                        \
        __auto_type made_ = function(__VA_ARGS__, &status_);                                       \
        same(status_, code, #function, __LINE__);                                                  \
        made_;                                                                                     \
    })
#define CREATE(...) CREATE_GIVES(CL_SUCCESS, __VA_ARGS__)
#define REFUSED(code, ...) TRUE(CREATE_GIVES(code, __VA_ARGS__) == NULL)

/* The answer to a query, which must have the size of `type`. */
#define ASK(type, function, ...)                                                                   \
    ({                                                                                             \
        type value_;                                                                               \
        size_t size_;                                                                              \
        OK(function(__VA_ARGS__, sizeof value_, &value_, &size_));                                 \
        SAME(size_, sizeof value_);                                                                \
        value_;                                                                                    \
    })
#define STATUS(event) ASK(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS)

/* A condition that never comes true ends in the test's time limit. */
#define EVENTUALLY(condition)                                                                      \
    while (!(condition)) usleep(200)

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static inline cl_command_queue new_queue(cl_command_queue_properties flags) {
    return CREATE(clCreateCommandQueue, context, device, flags);
}

static inline cl_mem new_buffer(size_t size) {
    cl_mem buffer = CREATE(clCreateBuffer, context, 0, size, NULL);
    OK(clEnqueueFillBuffer(queue, buffer, "", 1, 0, size, NO_EVENTS));
    OK(clFinish(queue));
    return buffer;
}

static inline int int_at(cl_command_queue from, cl_mem buffer, size_t index) {
    int value;
    OK(clEnqueueReadBuffer(from, buffer, CL_TRUE, index * 4, 4, &value, NO_EVENTS));
    return value;
}

static inline cl_program from_source(const char *source) {
    return CREATE(clCreateProgramWithSource, context, 1, &source, NULL);
}

static inline const char *log_of(cl_program program) {
    static char log[1 << 16];
    OK(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
    return log;
}

/* The source's kernel `k`, which keeps its program alive. */
static inline cl_kernel new_kernel(const char *source) {
    cl_program program = from_source(source);
    if (clBuildProgram(program, 0, NULL, "-cl-std=CL3.0 -cl-kernel-arg-info", NULL, NULL))
        fputs(log_of(program), stderr);
    cl_kernel kernel = CREATE(clCreateKernel, program, "k");
    OK(clReleaseProgram(program));
    return kernel;
}

#define SET(kernel, index, value) OK(clSetKernelArg(kernel, index, sizeof(value), &(value)))

static inline cl_event launch(cl_command_queue on, cl_kernel kernel, size_t items, size_t group) {
    cl_event event;
    OK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, group ? &group : NULL, 0, NULL, &event));
    return event;
}

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(function) {#function, function}
#define CASES(...)                                                                                 \
    int main(int argc, char **argv) {                                                              \
        const struct test_case cases[] = {__VA_ARGS__};                                            \
        return run_case(cases, LENGTH(cases), argc, argv);                                         \
    }

static inline int run_case(const struct test_case *cases, size_t count, int argc, char **argv) {
    for (size_t i = 0; i < count; i++) {
        if (argc == 1) {
            puts(cases[i].name);
        } else if (!strcmp(argv[1], cases[i].name)) {
            OK(clGetPlatformIDs(1, &platform, NULL));
            OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL));
            context = CREATE(clCreateContext, NULL, 1, &device, NULL, NULL);
            queue = new_queue(0);
            cases[i].run();
            return 0;
        }
    }
    return argc != 1;
}
