/* What the clients of the isolation tests share: assertions, and a device with a queue. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define EQUAL(actual, wanted)                                                                      \
    do {                                                                                           \
        long long actual_ = (long long)(actual), wanted_ = (long long)(wanted);                    \
        if (actual_ != wanted_) {                                                                  \
            fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", __FILE__, __LINE__, #actual, actual_, \
                    wanted_);                                                                      \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)
#define TRUE(condition) EQUAL(!!(condition), 1)
#define OK(call) EQUAL(call, CL_SUCCESS)

/* A call whose last parameter is errcode_ret, which is left out here. */
#define MADE(function, ...)                                                                        \
    ({                                                                                             \
        cl_int function##_error = 1;                                                               \
        __auto_type made_ = function(__VA_ARGS__, &function##_error);                              \
        OK(function##_error);                                                                      \
        made_;                                                                                     \
    })

/* The answer to an info query; the arguments are those before the size. */
#define INFO(type, function, ...)                                                                  \
    ({                                                                                             \
        type value_;                                                                               \
        OK(function(__VA_ARGS__, sizeof value_, &value_, NULL));                                   \
        value_;                                                                                    \
    })

/* Callbacks come on other threads, in their own time. */
#define SOON(condition)                                                                            \
    do {                                                                                           \
        for (int ms_ = 0; ms_ < 30000 && !(condition); ms_++)                                      \
            usleep(1000);                                                                          \
        TRUE(condition);                                                                           \
    } while (0)

#define NO_EVENTS 0, NULL, NULL
#define UNUSED __attribute__((unused))

/* Platform queries that only saboteur.c answers. */
enum { PROCESS_ID = 0x7001, LIBRARY_SEEN };

/* A device query of OpenCL 3.1, whose answer is an array of pointers. */
enum { SPIRV_EXTENSIONS = 0x12BA };

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static atomic_int messages;
static char last_message[512];

static inline void CL_CALLBACK on_message(const char *text, const void *data UNUSED,
                                          size_t size UNUSED, void *user UNUSED)
{
    snprintf(last_message, sizeof last_message, "%s", text);
    messages++;
}

/* Opens the first device of the first platform whose name contains `name`. */
static inline void open_device(const char *name)
{
    cl_platform_id all[32];
    cl_uint count = 0;
    OK(clGetPlatformIDs(32, all, &count));
    platform = NULL;
    for (cl_uint i = 0; i < count && !platform; i++) {
        char text[256];
        if (clGetPlatformInfo(all[i], CL_PLATFORM_NAME, sizeof text, text, NULL) == CL_SUCCESS &&
            strstr(text, name))
            platform = all[i];
    }
    TRUE(platform);
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    context = MADE(clCreateContext, properties, 1, &device, on_message, NULL);
    queue = MADE(clCreateCommandQueue, context, device, CL_QUEUE_PROFILING_ENABLE);
}

static inline cl_program build(const char *source)
{
    cl_program program = MADE(clCreateProgramWithSource, context, 1, &source, NULL);
    OK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    return program;
}

static inline cl_int status_of(cl_event event)
{
    return INFO(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

static inline unsigned pattern(unsigned seed, size_t index)
{
    return (unsigned)index * 2654435761u + seed;
}

static inline unsigned *fill(unsigned *words, size_t count, unsigned seed)
{
    for (size_t i = 0; i < count; i++)
        words[i] = pattern(seed, i);
    return words;
}

static inline bool holds(const unsigned *words, size_t count, unsigned seed)
{
    for (size_t i = 0; i < count; i++)
        if (words[i] != pattern(seed, i))
            return false;
    return true;
}
