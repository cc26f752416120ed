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

static const struct misuse_case cases[] = {
    CASE(tour, none),           CASE(repeated, handle),      CASE(released_at_exit, none),
    CASE(three_launches, none), CASE(counts_are_true, none),
};

int main(int argc, char **argv)
{
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
