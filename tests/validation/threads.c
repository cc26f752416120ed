/* Bugs with waits, callbacks and mutexes, each with a correct twin. See harness.h. */
#include "harness.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool called;

static void lock_both(pthread_mutex_t *outer, pthread_mutex_t *inner)
{
    pthread_mutex_lock(outer);
    pthread_mutex_lock(inner);
    pthread_mutex_unlock(inner);
    pthread_mutex_unlock(outer);
}

/* Runs a callback for a user event, and waits for it. */
static void call_back(void(CL_CALLBACK *callback)(cl_event, cl_int, void *), void *data)
{
    cl_event gate = make_gate();
    CK(clSetEventCallback(gate, CL_COMPLETE, callback, data));
    open_gate(gate);
    await_flag(&called);
}

static void *open_later(void *gate)
{
    sleep_ms(900);
    CK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

/* A thread that has made no OpenCL call yet may still be the one to set the event. */
static void nobody_sets_the_event(bool bad)
{
    cl_event gate = make_gate();
    pthread_t opener;
    if (!bad)
        pthread_create(&opener, NULL, open_later, gate);
    CK(clWaitForEvents(1, &gate));
    if (!bad)
        pthread_join(opener, NULL);
    CK(clReleaseEvent(gate));
}

struct exchange {
    cl_event own, other;
    bool waits_first;
};

static void *exchange(void *arg)
{
    struct exchange *e = arg;
    if (e->waits_first)
        CK(clWaitForEvents(1, &e->other));
    CK(clSetUserEventStatus(e->own, CL_COMPLETE));
    CK(clWaitForEvents(1, &e->other));
    return NULL;
}

static void threads_wait_for_each_other(bool bad)
{
    cl_event a = make_gate(), b = make_gate();
    run_pair(exchange, &(struct exchange){a, b, true}, &(struct exchange){b, a, bad});
    CK(clReleaseEvent(a));
    CK(clReleaseEvent(b));
}

/* The gate holds up one queue, and through an event another. */
static void blocking_read_behind_other_queue(bool bad)
{
    cl_command_queue other = make_queue(context);
    cl_mem m = make_buffer(context);
    cl_event gate = make_gate(), passed;
    CK(clEnqueueMarkerWithWaitList(other, 1, &gate, &passed));
    CK(clFlush(other));
    CK(clEnqueueBarrierWithWaitList(queue, 1, &passed, NULL));
    if (bad)
        peek(m, 5);
    open_gate(gate);
    EXPECT(peek(m, 5) == 5);
    CK(clReleaseEvent(passed));
    CK(clReleaseMemObject(m));
    CK(clReleaseCommandQueue(other));
}

static void CL_CALLBACK maybe_make_queue(cl_event e, cl_int status, void *bad)
{
    /* The event is the callback's to use, even after the application's last release. */
    CK(clGetEventInfo(e, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    if (bad)
        CK(clReleaseCommandQueue(make_queue(context)));
    called = true;
}

static void queue_made_in_callback(bool bad)
{
    call_back(maybe_make_queue, bad ? &called : NULL);
}

static void CL_CALLBACK lock_in_order(cl_event e, cl_int status, void *outer)
{
    (void)e, (void)status;
    lock_both(outer, outer == &first ? &second : &first);
    called = true;
}

static void callback_inverts_order(bool bad)
{
    lock_both(&first, &second);
    call_back(lock_in_order, bad ? &second : &first);
}

/* New mutexes at old addresses have no history. */
static void order_of_reused_mutexes(bool bad)
{
    lock_both(&first, &second);
    if (!bad)
        first = second = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    lock_both(&second, &first);
}

static void CL_CALLBACK open_under_lock(cl_event e, cl_int status, void *gate)
{
    (void)e, (void)status;
    pthread_mutex_lock(&first);
    pthread_mutex_unlock(&first);
    CK(clSetUserEventStatus(gate, CL_COMPLETE));
    called = true;
}

static void waits_holding_callbacks_lock(bool bad)
{
    cl_event start = make_gate(), finish = make_gate(), started;
    CK(clEnqueueMarkerWithWaitList(queue, 1, &start, &started));
    CK(clSetEventCallback(started, CL_COMPLETE, open_under_lock, finish));
    CK(clFlush(queue));
    if (bad)
        pthread_mutex_lock(&first);
    open_gate(start);
    CK(clWaitForEvents(1, &finish));
    if (bad)
        pthread_mutex_unlock(&first);
    await_flag(&called);
    CK(clReleaseEvent(started));
    CK(clReleaseEvent(finish));
}

static void unlocked_twice(bool bad)
{
    pthread_mutex_lock(&first);
    pthread_mutex_unlock(&first);
    if (bad)
        pthread_mutex_unlock(&first);
}

static void *unlock(void *mutex)
{
    pthread_mutex_unlock(mutex);
    return NULL;
}

static void unlocked_by_other_thread(bool bad)
{
    pthread_t other;
    pthread_mutex_lock(&first);
    if (!bad)
        unlock(&first);
    else if (pthread_create(&other, NULL, unlock, &first) == 0)
        pthread_join(other, NULL);
}

static void destroyed_while_held(bool bad)
{
    pthread_mutex_lock(&first);
    if (!bad)
        pthread_mutex_unlock(&first);
    pthread_mutex_destroy(&first);
}

static const struct misuse_case cases[] = {
    RULE(nobody_sets_the_event, "thread/deadlock"),
    RULE(threads_wait_for_each_other, "thread/deadlock"),
    RULE(blocking_read_behind_other_queue, "thread/deadlock"),
    RULE(queue_made_in_callback, "thread/slow-in-callback"),
    RULE(callback_inverts_order, "thread/lock-order"),
    RULE(order_of_reused_mutexes, "thread/lock-order"),
    RULE(waits_holding_callbacks_lock, "thread/callback-deadlock"),
    RULE(unlocked_twice, "thread/unlock-not-held"),
    RULE(unlocked_by_other_thread, "thread/unlock-by-other"),
    RULE(destroyed_while_held, "thread/destroyed-while-held"),
};

int main(int argc, char **argv)
{
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
