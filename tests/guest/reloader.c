/* Opens one of our libraries, computes through it and closes it, a thousand times over, as a program
 * with plug-ins does. Fails if the process grows. Prints how many rounds had a bad handle refused
 * with CL_INVALID_COMMAND_QUEUE, which only validation can do.
 *
 *   reloader loader LIBRARY [--misuse]
 *   reloader driver LIBRARY
 *   reloader layer DRIVER LAYER --misuse
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_layer.h>
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 1000, WARM_UP = 200, BUILD_EVERY = 10 };

/* A leak of one 80-byte block in each round is over this. */
enum { HEAP_SLACK = 64 << 10 };

#define REQUIRE(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), exit(1)))
#define OK(call) REQUIRE((call) == CL_SUCCESS)

#define USED(F)                                                                                    \
    F(clGetPlatformIDs) F(clGetDeviceIDs) F(clCreateContext) F(clCreateCommandQueue)               \
    F(clCreateBuffer) F(clCreateProgramWithSource) F(clBuildProgram) F(clCreateKernel)             \
    F(clSetKernelArg) F(clEnqueueNDRangeKernel) F(clEnqueueReadBuffer) F(clFlush)                  \
    F(clReleaseKernel) F(clReleaseProgram) F(clReleaseMemObject) F(clReleaseCommandQueue)          \
    F(clReleaseContext)

static void *open_library(const char *name)
{
    void *library = dlopen(name, RTLD_NOW);
    if (!library)
        fprintf(stderr, "%s\n", dlerror()), exit(1);
    return library;
}

static cl_icd_dispatch table_of_loader(void *library)
{
    cl_icd_dispatch table = {0};
#define LOOK_UP(name) table.name = dlsym(library, #name);
    USED(LOOK_UP)
    return table;
}

static cl_icd_dispatch table_of_driver(void *library)
{
    void *(*look_up)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
    clIcdGetPlatformIDsKHR_fn list = look_up("clIcdGetPlatformIDsKHR");
    cl_platform_id platform;
    OK(list(1, &platform, NULL));
    return **(cl_icd_dispatch **)platform;
}

static cl_icd_dispatch table_of_layer(void *library, cl_icd_dispatch next)
{
    pfn_clInitLayer start = dlsym(library, "clInitLayer");
    const cl_icd_dispatch *own;
    cl_uint count;
    OK(start(sizeof next / sizeof(void *), &next, &count, &own));
#define OVERRIDE(name) next.name = own->name ? own->name : next.name;
    USED(OVERRIDE)
    return next;
}

static void double_it(const cl_icd_dispatch *cl, cl_context context, cl_command_queue queue, cl_mem buffer)
{
    const char *source = "kernel void k(global int *a) { *a *= 2; }";
    cl_program program = cl->clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(cl->clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel = cl->clCreateKernel(program, "k", NULL);
    OK(cl->clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    OK(cl->clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
    OK(cl->clReleaseKernel(kernel));
    OK(cl->clReleaseProgram(program));
}

static void compute(const cl_icd_dispatch *cl, int round)
{
    cl_platform_id platform;
    cl_device_id device;
    OK(cl->clGetPlatformIDs(1, &platform, NULL));
    OK(cl->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = cl->clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = cl->clCreateCommandQueue(context, device, 0, NULL);
    /* Validation remembers so many released objects, and grows until it does. */
    for (int i = 0; i < 8192 && round == 0; i++)
        OK(cl->clReleaseMemObject(cl->clCreateBuffer(context, 0, 1, NULL, NULL)));
    int value = round, builds = round % BUILD_EVERY == 0;
    cl_mem buffer = cl->clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, NULL);
    if (builds)
        double_it(cl, context, queue, buffer);
    OK(cl->clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    REQUIRE(value == (builds ? 2 * round : round));
    OK(cl->clReleaseMemObject(buffer));
    OK(cl->clReleaseCommandQueue(queue));
    OK(cl->clReleaseContext(context));
}

static long entries_in(const char *path)
{
    long count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static long mappings(void)
{
    long count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = fgetc(maps)) != EOF;)
        count += byte == '\n';
    fclose(maps);
    return count;
}

struct size {
    long heap, mappings, descriptors, threads;
};

static struct size measure(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (struct size){heap.uordblks + heap.hblkhd, mappings(), entries_in("/proc/self/fd"),
                         entries_in("/proc/self/task")};
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 3);
    struct size warm = {0};
    int refusals = 0, misuses = !strcmp(argv[argc - 1], "--misuse");
    for (int round = 0; round < ROUNDS; round++) {
        void *library = open_library(argv[2]), *layer = NULL;
        cl_icd_dispatch cl = strcmp(argv[1], "loader") ? table_of_driver(library) : table_of_loader(library);
        if (!strcmp(argv[1], "layer"))
            cl = table_of_layer(layer = open_library(argv[3]), cl);
        compute(&cl, round);
        if (misuses)
            refusals += cl.clFlush((cl_command_queue)16) == CL_INVALID_COMMAND_QUEUE;
        REQUIRE(!layer || dlclose(layer) == 0);
        REQUIRE(dlclose(library) == 0);
        if (round == WARM_UP)
            warm = measure();
    }
    struct size now = measure();
    /* A worker may start late, with its stack and its arena. A leak would add hundreds. */
    long workers = now.threads - warm.threads;
    if (now.heap > warm.heap + HEAP_SLACK || now.mappings > warm.mappings + 8 + 6 * workers ||
        now.descriptors > warm.descriptors || workers > 8) {
        fprintf(stderr, "grew by %ld bytes, %ld mappings, %ld descriptors and %ld threads\n",
                now.heap - warm.heap, now.mappings - warm.mappings, now.descriptors - warm.descriptors, workers);
        return 1;
    }
    printf("%d", refusals);
    return 0;
}
