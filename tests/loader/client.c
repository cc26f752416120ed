/* An application that does what its first argument says. A broken expectation ends it with a
 * message. Definitions may add to it: DECLARE is put at file scope. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef _WIN32
#include <windows.h>
#define EXPORTED(name) (void *)GetProcAddress(GetModuleHandleA("OpenCL.dll"), name)
#else
#include <dlfcn.h>
#include <sys/wait.h>
#define EXPORTED(name) dlsym(RTLD_DEFAULT, name)
#endif

#ifdef DECLARE
DECLARE;
#endif

#define EXPECT(actual, wanted)                                                                     \
    do {                                                                                           \
        intptr_t got = (intptr_t)(actual);                                                         \
        if (got != (intptr_t)(wanted)) {                                                           \
            printf("line %d: %s is %zd, not %s\n", __LINE__, #actual, got, #wanted);               \
            fflush(stdout);                                                                        \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

enum { MOST = 16, THREADS = 64 };

static cl_int status;

static cl_device_id first_device(void)
{
    cl_device_id device;
    EXPECT(clGetDeviceIDs(NULL, CL_DEVICE_TYPE_ALL, 1, &device, NULL), CL_SUCCESS);
    return device;
}

static cl_context context_on(cl_device_id device)
{
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    EXPECT(status, CL_SUCCESS);
    return context;
}

static const char *device_text(cl_device_id device, cl_device_info name)
{
    static char text[256];
    EXPECT(clGetDeviceInfo(device, name, sizeof text, text, NULL), CL_SUCCESS);
    return text;
}

/* Makes a queue on each device and prints its name, with "@host" if it is in another process. */
static void list(void)
{
    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0;
    clGetPlatformIDs(MOST, platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count; p++) {
        cl_device_id devices[MOST];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST, devices, &count);
        for (cl_uint d = 0; d < count; d++) {
            clCreateCommandQueue(context_on(devices[d]), devices[d], 0, &status);
            printf("%s%s", d + p ? " " : "", device_text(devices[d], CL_DEVICE_NAME));
            int process = atoi(device_text(devices[d], CL_DRIVER_VERSION));
            printf("%s%s", process == getpid() ? "" : "@host", status ? "(failed)" : "");
        }
    }
}

static void platform_names(void)
{
    cl_platform_id platforms[MOST];
    cl_uint count = 0;
    clGetPlatformIDs(MOST, platforms, &count);
    for (cl_uint p = 0; p < count; p++) {
        char name[256];
        EXPECT(clGetPlatformInfo(platforms[p], CL_PLATFORM_NAME, sizeof name, name, NULL), 0);
        printf("%s%s", p ? "," : "", name);
    }
}

/* Prints the device that a program gets when it does not choose. */
static void default_device(void)
{
    cl_device_id device, listed;
    cl_context context = clCreateContextFromType(NULL, CL_DEVICE_TYPE_DEFAULT, NULL, NULL, &status);
    if (status) {
        printf("error %d", status);
        return;
    }
    EXPECT(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL), 0);
    EXPECT(clGetDeviceIDs(NULL, CL_DEVICE_TYPE_DEFAULT, 1, &listed, NULL), 0);
    EXPECT(listed, device);
    printf("%s", device_text(device, CL_DEVICE_NAME));
}

static void no_platforms(void)
{
    cl_platform_id platform;
    cl_uint count = 7;
    EXPECT(clGetPlatformIDs(0, &platform, &count), CL_INVALID_VALUE);
    EXPECT(clGetPlatformIDs(0, NULL, NULL), CL_INVALID_VALUE);
    EXPECT(clGetPlatformIDs(1, &platform, &count), CL_PLATFORM_NOT_FOUND_KHR);
    EXPECT(count, 0);
    EXPECT(clGetPlatformInfo(NULL, CL_PLATFORM_NAME, 0, NULL, NULL), CL_INVALID_PLATFORM);
    EXPECT(clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, &status), NULL);
    EXPECT(status, CL_INVALID_PLATFORM);
}

static void bad_arguments(void)
{
    cl_device_id device = first_device(), none = NULL;
    cl_event no_event = NULL;
    EXPECT(clRetainDevice(NULL), CL_INVALID_DEVICE);
    EXPECT(clRetainContext(NULL), CL_INVALID_CONTEXT);
    EXPECT(clFinish(NULL), CL_INVALID_COMMAND_QUEUE);
    EXPECT(clReleaseMemObject(NULL), CL_INVALID_MEM_OBJECT);
    EXPECT(clReleaseSampler(NULL), CL_INVALID_SAMPLER);
    EXPECT(clBuildProgram(NULL, 0, NULL, NULL, NULL, NULL), CL_INVALID_PROGRAM);
    EXPECT(clSetKernelArg(NULL, 0, 0, NULL), CL_INVALID_KERNEL);
    EXPECT(clWaitForEvents(1, &no_event), CL_INVALID_EVENT);
    EXPECT(clWaitForEvents(0, NULL), CL_INVALID_VALUE);
    EXPECT(clUnloadPlatformCompiler(NULL), CL_INVALID_PLATFORM);
    EXPECT(clUnloadCompiler(), CL_SUCCESS);
    EXPECT(clSVMAlloc(NULL, 0, 4, 0), NULL);
    clSVMFree(NULL, NULL);
    EXPECT(clCreateBuffer(NULL, 0, 4, NULL, NULL), NULL);
    EXPECT(clEnqueueMapBuffer(NULL, NULL, 1, 0, 0, 4, 0, NULL, NULL, &status), NULL);
    EXPECT(status, CL_INVALID_COMMAND_QUEUE);

    cl_context_properties stranger[] = {CL_CONTEXT_PLATFORM, 8, 0}, empty[] = {0};
    EXPECT((clCreateContext(NULL, 0, NULL, NULL, NULL, &status), status), CL_INVALID_VALUE);
    EXPECT((clCreateContext(NULL, 1, &none, NULL, NULL, &status), status), CL_INVALID_DEVICE);
    EXPECT((clCreateContext(stranger, 1, &device, NULL, NULL, &status), status), CL_INVALID_PLATFORM);
    EXPECT((clCreateContextFromType(empty, 1, NULL, NULL, &status), status), CL_INVALID_PLATFORM);

    /* The mock leaves this slot empty. */
    EXPECT((clCreateBuffer(context_on(device), 0, 4, NULL, &status), status), CL_INVALID_OPERATION);
}

/* Prints the status of a call from each of 1.2, 2.0 and 3.1. */
static void newer_calls(void)
{
    cl_device_id device = first_device();
    cl_context context = context_on(device);
    cl_int (*newest)(void *, void *, cl_uint, void *, void *, void *) =
        EXPORTED("clGetKernelSuggestedLocalWorkSize");
    clCreateCommandQueueWithProperties(context, device, NULL, &status);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    printf("%d %d %d", clRetainDevice(device), status, newest(queue, NULL, 1, NULL, NULL, NULL));
}

/* With vendors called "a" and "b". */
static void extensions(void)
{
    const char *(*who)(void) = clGetExtensionFunctionAddress("clWhob");
    EXPECT(strcmp(who(), "b"), 0);
    who = clGetExtensionFunctionAddressForPlatform(NULL, "clWhoKHR");
    EXPECT(strcmp(who(), "a"), 0);
    EXPECT(clGetExtensionFunctionAddress("clWhoKHR"), NULL);
    EXPECT(clGetExtensionFunctionAddress(NULL), NULL);
    EXPECT(clGetExtensionFunctionAddress("clFinish"), NULL);
    EXPECT(clGetExtensionFunctionAddressForPlatform(NULL, "clIcdGetPlatformIDsKHR"), NULL);
    cl_int (*retain)(cl_device_id) = clGetExtensionFunctionAddress("clRetainDeviceEXT");
    EXPECT(retain(NULL), CL_INVALID_DEVICE);

    cl_int (*info)(cl_uint, size_t, void *, size_t *) =
        clGetExtensionFunctionAddress("clGetICDLoaderInfoOCLICD");
    char text[64];
    EXPECT(info(5, sizeof text, text, NULL), CL_INVALID_VALUE);
    EXPECT(info(1, 2, text, NULL), CL_INVALID_VALUE);
    EXPECT(info(1, sizeof text, text, NULL) || strcmp(text, "OpenCL 3.1"), 0);
    EXPECT(info(3, sizeof text, text, NULL) || strcmp(text, "Cloison"), 0);
}

static void *count_platforms(void *start)
{
    cl_uint count = 0;
    pthread_barrier_wait(start);
    clGetPlatformIDs(0, NULL, &count);
    return (void *)(intptr_t)count;
}

/* Prints the number of platforms, on which all threads agree. */
static void race(void)
{
    pthread_barrier_t start;
    pthread_t threads[THREADS];
    void *counts[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, count_platforms, &start);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], &counts[i]);
        EXPECT(counts[i], counts[0]);
    }
    printf("%zd", (intptr_t)counts[0]);
}

static cl_context kept;

static void release_at_exit(void) { printf("handler %d\n", clReleaseContext(kept)); }

__attribute__((destructor)) static void release_in_destructor(void)
{
    if (kept)
        printf("destructor %d\n", clReleaseContext(kept));
}

static void late_calls(void)
{
    atexit(release_at_exit);
    kept = context_on(first_device());
    EXPECT(clRetainContext(kept), CL_SUCCESS);
}

#ifndef _WIN32
static volatile sig_atomic_t signals_seen;

static void count_signal(int number __attribute__((unused))) { signals_seen++; }

static void keep_handlers(void)
{
    const int handled[] = {SIGSEGV, SIGFPE, SIGINT, SIGTERM, SIGUSR2, SIGABRT};
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        signal(handled[i], count_signal);
    signal(SIGPIPE, SIG_IGN);
    cl_device_id device = first_device();
    cl_context context = context_on(device);
    clCreateCommandQueue(context, device, 0, NULL);
    const char *source = "kernel void nothing(void) {}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    EXPECT(clBuildProgram(program, 1, &device, "", NULL, NULL), CL_SUCCESS);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        EXPECT(signal(handled[i], SIG_DFL), count_signal);
    EXPECT(signal(SIGPIPE, SIG_DFL), SIG_IGN);

    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    EXPECT(sigisemptyset(&blocked), 1);
    EXPECT(fegetround(), FE_TONEAREST);
}

static int entries_in(const char *path)
{
    int count = -2;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* The first call leaves no thread, descriptor, child or signal behind. */
static void undisturbed(void)
{
    signal(SIGCHLD, count_signal);
    close(STDIN_FILENO);
    int descriptors = entries_in("/proc/self/fd");
    first_device();
    usleep(50 * 1000);
    EXPECT(signals_seen, 0);
    EXPECT(waitpid(-1, NULL, WNOHANG | __WALL) == -1 ? errno : 0, ECHILD);
    EXPECT(entries_in("/proc/self/fd"), descriptors);
    EXPECT(entries_in("/proc/self/task"), 1);
}

/* A helper that held the writing end of this pipe would keep the read from ending. */
static void pipe_closes(void)
{
    int ends[2];
    char byte;
    EXPECT(pipe2(ends, O_NONBLOCK), 0);
    signal(SIGCHLD, SIG_IGN);
    list();
    close(ends[1]);
    EXPECT(read(ends[0], &byte, 1), 0);
}
#endif

int main(int argc, char **argv)
{
#define SCENARIO(name) {#name, name}
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(list),       SCENARIO(platform_names), SCENARIO(default_device),
        SCENARIO(race),       SCENARIO(no_platforms),   SCENARIO(bad_arguments),
        SCENARIO(extensions), SCENARIO(newer_calls),    SCENARIO(late_calls),
#ifndef _WIN32
        SCENARIO(undisturbed), SCENARIO(pipe_closes),   SCENARIO(keep_handlers),
#endif
    };
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            return scenarios[i].run(), 0;
    return 2;
}
