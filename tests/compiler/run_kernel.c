/* Builds a program on the built-in device and runs its kernel `k(global uint *)` on a buffer that
 * starts as zeros. It prints the buffer's first words, or the call that failed.
 *
 * usage: run_kernel FILE [WORD...], where FILE is a binary if it ends in ".bin"
 *   options=TEXT  build options           global=X,Y,Z  local=X,Y,Z  the range
 *   save=FILE     write the binary        words=N       how many words to print
 *   profile       use a profiling queue   upward        round upward, and trap on invalid results
 *   until=FILE    launch again and again, checking that the result stays, until FILE exists
 *   fork          after the first launch, go on in a child
 *   flush         flush subnormal numbers to zero
 *   poison        after the first launch, make any reading of the environment crash */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifndef _WIN32
#include <sys/wait.h>
#endif

enum { WORDS = 4096 };

static char **words;

static const char *word(const char *name, const char *otherwise) {
    for (char **at = words; *at; at++)
        if (strncmp(*at, name, strlen(name)) == 0) return *at + strlen(name);
    return otherwise;
}

static void check(cl_int status, const char *call) {
    if (status == CL_SUCCESS) return;
    printf("%s: %d\n", call, status);
    exit(1);
}

static cl_program load(cl_context context, cl_device_id device, const char *path) {
    static unsigned char contents[1 << 22];
    const unsigned char *bytes = contents;
    FILE *file = fopen(path, "rb");
    check(!file, "fopen");
    size_t size = fread(contents, 1, sizeof contents, file);
    fclose(file);
    cl_int status;
    cl_program program =
        strstr(path, ".bin")
            ? clCreateProgramWithBinary(context, 1, &device, &size, &bytes, NULL, &status)
            : clCreateProgramWithSource(context, 1, (const char **)&bytes, &size, &status);
    check(status, "clCreateProgram");
    status = clBuildProgram(program, 1, &device, word("options=", ""), NULL, NULL);
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof contents, contents, NULL);
    fputs((char *)contents, stdout);
    check(status, "clBuildProgram");
    if (word("save=", NULL)) {
        check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL), "size");
        check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL), "binary");
        file = fopen(word("save=", NULL), "wb");
        check(!file || fwrite(bytes, 1, size, file) != size || fclose(file), "save");
    }
    return program;
}

static void launch(cl_command_queue queue, cl_kernel kernel, cl_mem buffer, cl_uint *result) {
    size_t global[3] = {1, 1, 1}, local[3] = {1, 1, 1}, size = WORDS * sizeof *result;
    int dimensions = sscanf(word("global=", "1"), "%zu,%zu,%zu", global, global + 1, global + 2);
    int has_local = sscanf(word("local=", ""), "%zu,%zu,%zu", local, local + 1, local + 2) > 0;
    check(clEnqueueFillBuffer(queue, buffer, "", 1, 0, size, 0, NULL, NULL), "fill");
    check(clEnqueueNDRangeKernel(queue, kernel, (cl_uint)dimensions, NULL, global,
                                 has_local ? local : NULL, 0, NULL, NULL),
          "clEnqueueNDRangeKernel");
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, result, 0, NULL, NULL), "read");
}

int main(int argc, char **argv) {
    static cl_uint first[WORDS], again[WORDS];
    check(argc < 2, "usage");
    words = argv + 2;
    if (word("upward", NULL)) {
        fesetround(FE_UPWARD);
#ifndef _WIN32
        feenableexcept(FE_INVALID | FE_DIVBYZERO);
#endif
    }
#ifdef __aarch64__
    if (word("flush", NULL)) __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#else
    if (word("flush", NULL)) __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
    cl_int status;
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "clGetPlatformIDs");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "clGetDeviceIDs");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    cl_queue_properties profiling[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_command_queue queue = clCreateCommandQueueWithProperties(
        context, device, word("profile", NULL) ? profiling : NULL, &status);
    check(status, "clCreateCommandQueue");
    cl_kernel kernel = clCreateKernel(load(context, device, argv[1]), "k", &status);
    check(status, "clCreateKernel");
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof first, NULL, &status);
    check(status, "clCreateBuffer");
    check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer), "clSetKernelArg");

    launch(queue, kernel, buffer, first);
    check(word("upward", NULL) && fegetround() != FE_UPWARD, "the rounding mode");
    fflush(stdout);
#ifndef _WIN32
    if (word("poison", NULL)) environ = (char **)1;
    if (word("fork", NULL) && fork() != 0) {
        check(wait(&status) < 0 || status != 0, "the child");
        return 0;
    }
#endif
    while (word("until=", NULL)) {
        int is_last = access(word("until=", NULL), F_OK) == 0;
        launch(queue, kernel, buffer, again);
        check(memcmp(first, again, sizeof first), "a later result");
        if (is_last) break;
    }
    for (int index = 0; index < atoi(word("words=", "1")); index++) printf("%u\n", first[index]);
    return 0;
}
