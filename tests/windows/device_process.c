/* The CPU device in a Windows process: stacks, affinity, the clock and exits. */
#include <windows.h>
#undef TRUE

#include "../device/harness.h"

enum { ITEMS = 1 << 20 };

static cl_mem totals;
static cl_kernel add;

static void prepare(void) {
    add = new_kernel("kernel void k(global int *p) { p[get_global_id(0)] += 1; }");
    totals = new_buffer(ITEMS * 4);
    SET(add, 0, totals);
}

static void add_and_check(void) {
    int before = int_at(queue, totals, ITEMS - 1);
    OK(clReleaseEvent(launch(queue, add, ITEMS, 0)));
    SAME(int_at(queue, totals, ITEMS - 1), before + 1);
}

static void compute_units_follow_the_affinity(void) {
    TRUE(SetProcessAffinityMask(GetCurrentProcess(), (DWORD_PTR)1 << GetCurrentProcessorNumber()));
    SAME(ASK(cl_uint, clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS), 1);
    prepare();
    add_and_check();
}

static void the_device_describes_the_machine(void) {
    SYSTEM_INFO system;
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    GetSystemInfo(&system);
    TRUE(GlobalMemoryStatusEx(&memory));
    cl_uint units = ASK(cl_uint, clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS);
    TRUE(units >= 1 && units <= system.dwNumberOfProcessors);
    cl_ulong size = ASK(cl_ulong, clGetDeviceInfo, device, CL_DEVICE_GLOBAL_MEM_SIZE);
    TRUE(size > memory.ullTotalPhys / 2 && size < memory.ullTotalPhys);
    TRUE(ASK(cl_uint, clGetDeviceInfo, device, CL_DEVICE_MAX_CLOCK_FREQUENCY) > 100);
}

static void the_clock_is_the_performance_counter(void) {
    LARGE_INTEGER rate, before, after;
    cl_ulong now;
    QueryPerformanceFrequency(&rate);
    QueryPerformanceCounter(&before);
    OK(clGetHostTimer(device, &now));
    QueryPerformanceCounter(&after);
    cl_ulong tick = ASK(size_t, clGetDeviceInfo, device, CL_DEVICE_PROFILING_TIMER_RESOLUTION);
    SAME(tick, (1000000000 + rate.QuadPart - 1) / rate.QuadPart);
    LONGLONG ticks = (__int128)now * rate.QuadPart / 1000000000;
    TRUE(before.QuadPart <= ticks + 1 && ticks <= after.QuadPart);
}

static void WINAPI add_and_return(void *parent) {
    add_and_check();
    SwitchToFiber(parent);
}

static void a_fiber_with_a_small_stack_can_launch(void) {
    prepare();
    SwitchToFiber(CreateFiberEx(0, 128 << 10, 0, add_and_return, ConvertThreadToFiber(NULL)));
    SAME(int_at(queue, totals, 0), 1);
}

static void the_process_exits_with_work_in_flight(void) {
    static atomic_int started;
    cl_kernel spin = new_kernel("kernel void k(global atomic_int *p) {"
                                "  atomic_store(p, 1); while (atomic_load(p)); }");
    OK(clSetKernelArgSVMPointer(spin, 0, &started));
    launch(queue, spin, 1, 1);
    EVENTUALLY(started);
}

/* Only this can make the status 0. */
static void last_calls(void) {
    add_and_check();
    OK(clReleaseMemObject(totals));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
    TerminateProcess(GetCurrentProcess(), 0);
}

static void a_library_can_still_launch_as_it_is_detached(void) {
    prepare();
    cl_event event = launch(queue, add, ITEMS, 0);
    EVENTUALLY(STATUS(event) == CL_COMPLETE);
    void *at_detach = GetProcAddress(LoadLibraryA(getenv("AT_DETACH")), "at_detach");
    ((void (*)(void (*)(void)))at_detach)(last_calls);
    exit(3);
}

CASES(CASE(compute_units_follow_the_affinity), CASE(the_device_describes_the_machine),
      CASE(the_clock_is_the_performance_counter), CASE(a_fiber_with_a_small_stack_can_launch),
      CASE(the_process_exits_with_work_in_flight), CASE(a_library_can_still_launch_as_it_is_detached))
