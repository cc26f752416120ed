/* Programs for the tests of vendor faults, settings and tracing. See harness.h. */
#include "harness.h"

static void CL_CALLBACK count_call(cl_event e, cl_int status, void *count)
{
    (void)e, (void)status;
    ++*(atomic_int *)count;
}

/* A correct program that meets every fault of faulty_layer.c. */
static void tour(bool bad)
{
    (void)bad;
    cl_mem buffers[2] = {make_buffer(context), make_buffer(context)};
    cl_event e = NULL;
    CK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &e));
    CK(clFlush(queue));
    if (e) {
        atomic_int calls = 0;
        cl_int status;
        CK(clWaitForEvents(1, &e));
        CK(clGetEventInfo(e, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, &(size_t){0}));
        CK(clSetEventCallback(e, CL_COMPLETE, count_call, &calls));
        while (!calls)
            sleep_ms(1);
        printf("callback ran %d times\n", calls);
        CK(clReleaseEvent(e));
    }
    for (int i = 0; i < 2; i++)
        if (buffers[i])
            CK(clReleaseMemObject(buffers[i]));
}

static void repeated(bool bad)
{
    for (int i = 0; i < 1000; i++)
        EXPECT(clFlush(bad ? NULL : queue) == (bad ? CL_INVALID_COMMAND_QUEUE : CL_SUCCESS));
    puts("reached the end");
}

static cl_mem late;

static void release_late(void)
{
    clReleaseMemObject(late);
}

/* Registered before the first OpenCL call, so it runs after any handler of the library's. */
__attribute__((constructor)) static void register_release(void)
{
    if (getenv("RELEASE_AT_EXIT"))
        atexit(release_late);
}

static void released_at_exit(bool bad)
{
    (void)bad;
    late = make_buffer(context);
}

static void three_launches(bool bad)
{
    (void)bad;
    cl_mem m = make_buffer(context);
    cl_kernel k = make_kernel(context, ADD, "-DNOTE=a\\b");
    set_mem(k, 0, m);
    set_int(k, 1, 2);
    for (int i = 0; i < 3; i++)
        launch(queue, k, N);
    EXPECT(peek(m, 1) == 7);
    cl_command_queue_properties flags;
    CK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    EXPECT(flags == 0);
    CK(clReleaseKernel(k));
    CK(clReleaseMemObject(m));
}

/* Objects that validation puts off destroying must not show in reference counts. */
static void counts_are_true(bool bad)
{
    (void)bad;
    cl_uint before, after;
    CK(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof before, &before, NULL));
    CK(clReleaseMemObject(make_buffer(context)));
    CK(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof after, &after, NULL));
    EXPECT(before == after);
}

/* Needs faulty_layer.c for its pipes. */
static void pipes(bool bad)
{
    cl_uint answer;
    cl_mem pipe = NEW(clCreatePipe(context, CL_MEM_HOST_NO_ACCESS, 4, 8, NULL, &err));
    cl_mem buffer = make_buffer(context);
    cl_kernel k = make_increment();
    if (bad) {
        EXPECT(!clCreatePipe(context, CL_MEM_READ_ONLY, 4, 8, NULL, &err) && err == CL_INVALID_VALUE);
        EXPECT(!clCreatePipe(context, 0, 0, 8, NULL, &err) && err == CL_INVALID_PIPE_SIZE);
        EXPECT(!clCreatePipe(context, 0, 4, 0, NULL, &err) && err == CL_INVALID_PIPE_SIZE);
    }
    CK(clGetPipeInfo(bad ? buffer : pipe, CL_PIPE_PACKET_SIZE, sizeof answer, &answer, NULL));
    set_mem(k, 0, bad ? pipe : buffer);
    peek(bad ? pipe : buffer, 0);
    CK(clReleaseKernel(k));
    CK(clReleaseMemObject(buffer));
    CK(clReleaseMemObject(pipe));
}

static void *extension(const char *name)
{
    cl_platform_id platform;
    CK(clGetPlatformIDs(1, &platform, NULL));
    return clGetExtensionFunctionAddressForPlatform(platform, name);
}

/* Two fills race, unless the extension function of faulty_layer.c, once called, has ordered them. */
static void unknown_extension(bool bad)
{
    long (*digits)(int, int, int, int, int, int, int, int, int, int, int, int, int, int, int, long) =
        extension("clEnqueueDigitsEXT");
    EXPECT(digits == extension("clEnqueueDigitsEXT"));
    cl_command_queue other = make_queue(context);
    cl_mem m = make_buffer(context);
    CK(clEnqueueFillBuffer(queue, m, "", 1, 0, BYTES, 0, NULL, NULL));
    if (!bad)
        EXPECT(digits(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 0) == 0x123456789abcdef0);
    CK(clEnqueueFillBuffer(other, m, "", 1, 0, BYTES, 0, NULL, NULL));
    CK(clFinish(other));
    CK(clReleaseMemObject(m));
    CK(clReleaseCommandQueue(other));
}

static void core_function_as_extension(bool bad)
{
    __typeof__(&clCreateCommandQueueWithProperties) create = extension("clCreateCommandQueueWithPropertiesKHR");
    cl_queue_properties given[] = {CL_QUEUE_PROPERTIES, 0, 0}, told[8];
    size_t size = 0;
    if (bad)
        EXPECT(!create((cl_context)queue, device, given, &err) && err == CL_INVALID_CONTEXT);
    cl_command_queue q = NEW(create(context, device, given, &err));
    CK(clGetCommandQueueInfo(q, CL_QUEUE_PROPERTIES_ARRAY, sizeof told, told, &size));
    EXPECT(size == sizeof given && !memcmp(given, told, size));
    if (!bad)
        CK(clReleaseCommandQueue(q));
}

/* Two queues share an input that is not declared const. */
static void shared_input(bool bad)
{
    const char *source = "kernel void k(global int *in, global int *out) { *out = *in; WRITE; }";
    cl_kernel k = make_kernel(context, source, bad ? "-DWRITE=*in=0" : "-DWRITE=");
    cl_command_queue queues[] = {queue, make_queue(context)};
    cl_mem buffers[] = {make_buffer(context), make_buffer(context), make_buffer(context)};
    set_mem(k, 0, buffers[2]);
    for (int i = 0; i < 2; i++) {
        set_mem(k, 1, buffers[i]);
        launch(queues[i], k, N);
    }
    CK(clFinish(queues[1]));
    CK(clReleaseCommandQueue(queues[1]));
    CK(clReleaseKernel(k));
    for (int i = 0; i < 3; i++)
        CK(clReleaseMemObject(buffers[i]));
}

static const struct misuse_case cases[] = {
    CASE(tour, none),           CASE(repeated, handle),      CASE(released_at_exit, none),
    CASE(three_launches, none), CASE(counts_are_true, none), CASE(pipes, param),
    CASE(shared_input, sync),   CASE(unknown_extension, sync), CASE(core_function_as_extension, handle),
};

int main(int argc, char **argv)
{
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
