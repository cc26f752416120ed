/* Bugs with critical sections, each with a correct twin. See ../validation/harness.h. */
#include "../validation/harness.h"

#include <windows.h>

static CRITICAL_SECTION first, second;
static atomic_bool called;

static void enter_both(CRITICAL_SECTION *outer, CRITICAL_SECTION *inner)
{
    EnterCriticalSection(outer);
    EnterCriticalSection(inner);
    LeaveCriticalSection(inner);
    LeaveCriticalSection(outer);
}

static DWORD WINAPI leave(void *section)
{
    LeaveCriticalSection(section);
    return 0;
}

static DWORD WINAPI enter_and_leave(void *section)
{
    EnterCriticalSection(section);
    return leave(section);
}

static void on_another_thread(LPTHREAD_START_ROUTINE body, void *argument)
{
    WaitForSingleObject(CreateThread(NULL, 0, body, argument, 0, NULL), INFINITE);
}

/* Unwatched, the extra release would leave the other thread waiting for ever. */
static void left_once_too_often(bool bad)
{
    EnterCriticalSection(&first);
    EXPECT(TryEnterCriticalSection(&first));
    for (int count = 0; count < 2 + bad; count++)
        LeaveCriticalSection(&first);
    on_another_thread(enter_and_leave, &first);
}

static void left_by_other_thread(bool bad)
{
    EnterCriticalSection(&first);
    if (bad)
        on_another_thread(leave, &first);
    else
        leave(&first);
}

static void deleted_while_held(bool bad)
{
    EnterCriticalSection(&first);
    if (!bad)
        LeaveCriticalSection(&first);
    DeleteCriticalSection(&first);
}

/* New sections at old addresses have no history. */
static void order_of_reused_sections(bool bad)
{
    enter_both(&first, &second);
    if (!bad) {
        DeleteCriticalSection(&first);
        InitializeCriticalSectionAndSpinCount(&first, 100);
    }
    enter_both(&second, &first);
}

static void CL_CALLBACK open_under_lock(cl_event e, cl_int status, void *gate)
{
    (void)e, (void)status;
    enter_and_leave(&first);
    CK(clSetUserEventStatus(gate, CL_COMPLETE));
    called = true;
}

static void waits_holding_callbacks_section(bool bad)
{
    cl_event start = make_gate(), finish = make_gate(), started;
    CK(clEnqueueMarkerWithWaitList(queue, 1, &start, &started));
    CK(clSetEventCallback(started, CL_COMPLETE, open_under_lock, finish));
    CK(clFlush(queue));
    if (bad)
        EnterCriticalSection(&first);
    open_gate(start);
    CK(clWaitForEvents(1, &finish));
    if (bad)
        LeaveCriticalSection(&first);
    await_flag(&called);
    CK(clReleaseEvent(started));
    CK(clReleaseEvent(finish));
}

/* The driver is loaded after the watcher, and errs as it starts. */
static void driver_leaves_twice(bool bad)
{
    SetEnvironmentVariableA("LEAVE_TWICE", bad ? "1" : NULL);
    EXPECT(LoadLibraryA(getenv("DRIVER")) != NULL);
}

/* The watcher must not disturb the last error. */
static void left_after_a_failure(bool bad)
{
    SetLastError(ERROR_DISK_FULL);
    enter_and_leave(&first);
    HeapFree(GetProcessHeap(), 0, HeapAlloc(GetProcessHeap(), 0, 8));
    EXPECT(GetLastError() == ERROR_DISK_FULL);
    if (bad)
        LeaveCriticalSection(&first);
}

static const struct misuse_case cases[] = {
    RULE(left_once_too_often, "thread/unlock-not-held"),
    RULE(left_by_other_thread, "thread/unlock-by-other"),
    RULE(deleted_while_held, "thread/destroyed-while-held"),
    RULE(order_of_reused_sections, "thread/lock-order"),
    RULE(waits_holding_callbacks_section, "thread/callback-deadlock"),
    RULE(driver_leaves_twice, "vendor/unlock-not-held"),
    RULE(left_after_a_failure, "thread/unlock-not-held"),
};

int main(int argc, char **argv)
{
    InitializeCriticalSection(&first);
    InitializeCriticalSection(&second);
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
