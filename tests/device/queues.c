/* Order, events, callbacks and who runs what. */
#include "harness.h"

#define OUT_OF_ORDER CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE

static cl_event put(cl_command_queue on, cl_mem buffer, int value, cl_event after) {
    cl_event event;
    OK(clEnqueueFillBuffer(on, buffer, &value, 4, 0, 4, !!after, after ? &after : NULL, &event));
    return event;
}

static void a_user_event_holds_back_an_in_order_queue(void) {
    cl_mem buffer = new_buffer(4);
    cl_event gate = CREATE(clCreateUserEvent, context), last = put(queue, buffer, 0, gate);
    /* Long enough to overflow the stack if ending or freeing a chain recursed. */
    for (int i = 1; i <= 50000; i++) {
        OK(clReleaseEvent(last));
        last = put(queue, buffer, i, NULL);
    }
    SAME(STATUS(last), CL_QUEUED);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    SAME(clSetUserEventStatus(gate, CL_COMPLETE), CL_INVALID_OPERATION);
    SAME(clSetUserEventStatus(last, CL_COMPLETE), CL_INVALID_EVENT);
    SAME(int_at(queue, buffer, 0), 50000);
}

static void out_of_order_queues_keep_only_the_order_asked_for(void) {
    cl_command_queue loose = new_queue(OUT_OF_ORDER);
    cl_mem buffer = new_buffer(4);
    cl_event gate = CREATE(clCreateUserEvent, context), marker;
    cl_event held = put(loose, buffer, 1, gate);
    OK(clEnqueueMarkerWithWaitList(loose, 0, NULL, &marker));
    cl_event overtaking = put(loose, buffer, 2, NULL);
    OK(clWaitForEvents(1, &overtaking));
    OK(clEnqueueBarrierWithWaitList(loose, NO_EVENTS));
    cl_event behind = put(loose, buffer, 3, NULL);
    TRUE(STATUS(held) > 0 && STATUS(marker) > 0 && STATUS(behind) > 0);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(loose));
    OK(STATUS(marker));
    SAME(int_at(loose, buffer, 0), 3);
}

static void note_status(cl_event event, cl_int status, void *slot) {
    TRUE(STATUS(event) <= status);
    atomic_store((atomic_int *)slot, status);
}

static void a_failure_reaches_dependents_and_spares_the_queue(void) {
    cl_mem buffer = new_buffer(4);
    cl_event gate = CREATE(clCreateUserEvent, context), first = put(queue, buffer, 1, gate);
    cl_event second = put(new_queue(0), buffer, 2, first);
    atomic_int seen = 9;
    OK(clSetEventCallback(second, CL_COMPLETE, note_status, &seen));
    OK(clSetUserEventStatus(gate, -1234));
    SAME(clWaitForEvents(1, &second), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    EVENTUALLY(seen < 0);
    int value;
    SAME(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, &value, 1, &gate, NULL),
         CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    SAME(int_at(queue, buffer, 0), 0);
}

static pthread_mutex_t application_lock = PTHREAD_MUTEX_INITIALIZER;

static void open_gate_under_lock(cl_event event, cl_int status, void *gate) {
    OK(pthread_mutex_lock(&application_lock));
    OK(pthread_mutex_unlock(&application_lock));
    OK(clReleaseEvent(event));
    OK(clSetUserEventStatus(gate, status));
}

static void callbacks_come_at_each_status_and_may_take_our_locks(void) {
    cl_mem buffer = new_buffer(4);
    cl_event gate = CREATE(clCreateUserEvent, context), event = put(queue, buffer, 1, gate);
    atomic_int seen[3] = {9, 9, 9};
    for (int status = CL_COMPLETE; status <= CL_SUBMITTED; status++)
        OK(clSetEventCallback(event, status, note_status, &seen[status]));
    SAME(clSetEventCallback(event, CL_QUEUED, note_status, seen), CL_INVALID_VALUE);
    SAME(seen[CL_RUNNING], 9);

    OK(pthread_mutex_lock(&application_lock));
    OK(clSetEventCallback(put(new_queue(0), buffer, 2, NULL), 0, open_gate_under_lock, gate));
    OK(pthread_mutex_unlock(&application_lock));
    SAME(int_at(queue, buffer, 0), 1);
    EVENTUALLY(seen[0] == 0 && seen[1] == 1 && seen[2] == 2);
}

static void profiling_times_lie_between_the_host_timers(void) {
    cl_command_queue timed = new_queue(CL_QUEUE_PROFILING_ENABLE);
    for (size_t size = 4; size <= 16 << 20; size <<= 11) {
        cl_mem buffer = new_buffer(size);
        cl_ulong time, after, on_device;
        cl_event event;
        OK(clGetHostTimer(device, &time));
        OK(clEnqueueFillBuffer(timed, buffer, "abc", 4, 0, size, 0, NULL, &event));
        OK(clFinish(timed));
        OK(clGetDeviceAndHostTimer(device, &on_device, &after));
        for (int name = CL_PROFILING_COMMAND_QUEUED; name <= CL_PROFILING_COMMAND_COMPLETE; name++) {
            cl_ulong next = ASK(cl_ulong, clGetEventProfilingInfo, event, name);
            TRUE(name == CL_PROFILING_COMMAND_END ? time < next : time <= next);
            time = next;
        }
        TRUE(time <= on_device);
        SAME(clGetEventProfilingInfo(put(queue, buffer, 0, NULL), CL_PROFILING_COMMAND_END, 8, &time,
                                     NULL),
             CL_PROFILING_INFO_NOT_AVAILABLE);
    }
}

/* Even one that has always ended at once; and a wait on another queue must not take it up. */
static void a_spinning_kernel_blocks_no_call(void) {
    cl_kernel spin = new_kernel("kernel void k(global atomic_int *go) { while (!atomic_load(go)); }");
    atomic_int *go = clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, 4, 0);
    OK(clSetKernelArgSVMPointer(spin, 0, go));
    cl_command_queue other = new_queue(0);
    cl_mem large = new_buffer(8 << 20);
    for (int round = 0; round < 3; round++) {
        *go = 1;
        for (int i = 0; i < 200; i++) launch(queue, spin, 1, 1);
        OK(clFinish(queue));
        *go = 0;
        cl_event event = launch(queue, spin, 1, 1);
        OK(clEnqueueFillBuffer(other, large, &round, 4, 0, 8 << 20, NO_EVENTS));
        SAME(int_at(other, large, 1 << 20), round);
        TRUE(STATUS(event) > CL_COMPLETE);
        *go = 1;
        EVENTUALLY(STATUS(event) == CL_COMPLETE);
    }
}

/* Each work-group waits for all the others, so this ends only if they all run at once. */
static void every_compute_unit_works_whether_or_not_we_wait(void) {
    cl_uint units = ASK(cl_uint, clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS);
    cl_kernel meet = new_kernel("kernel void k(global atomic_uint *n) { atomic_fetch_add(n, 1);"
                                "  while (atomic_load(n) % get_num_groups(0)); }");
    for (int round = 0; round < 4; round++) {
        cl_mem count = new_buffer(4);
        SET(meet, 0, count);
        cl_event event = launch(queue, meet, units, 1);
        if (round % 2) EVENTUALLY(STATUS(event) == CL_COMPLETE);
        SAME(int_at(queue, count, 0), units);
    }
}

enum { THREADS = 4, ROUNDS = 300, ITEMS = 1 << 16 };
static cl_mem totals;

static void *add_in_turn(void *kernel) {
    for (int round = 0; round < ROUNDS; round++) {
        cl_event event = launch(queue, kernel, round % 3 ? 1 : ITEMS, 0);
        if (round % 7 == 0) OK(clWaitForEvents(1, &event));
        if (round % 11 == 0) OK(clFinish(queue));
        OK(clReleaseEvent(event));
    }
    return NULL;
}

static void threads_that_share_a_queue_never_overlap(void) {
    cl_kernel add = new_kernel("kernel void k(global int *p) { p[get_global_id(0)] += 1; }");
    totals = new_buffer(ITEMS * 4);
    SET(add, 0, totals);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], NULL, add_in_turn, CREATE(clCloneKernel, add)));
    for (int i = 0; i < THREADS; i++) OK(pthread_join(threads[i], NULL));
    SAME(int_at(queue, totals, 0), THREADS * ROUNDS);
    SAME(int_at(queue, totals, ITEMS - 1), THREADS * ROUNDS / 3);
}

struct native_args {
    int value;
    int *target;
};

static void store(void *args) {
    *((struct native_args *)args)->target = ((struct native_args *)args)->value;
}

static void a_native_kernel_gets_a_copy_of_its_arguments(void) {
    cl_mem buffer = new_buffer(4);
    cl_event gate = CREATE(clCreateUserEvent, context);
    struct native_args args = {42, NULL};
    const void *place = &args.target, *outside = &args + 1;
    OK(clEnqueueNativeKernel(queue, store, &args, sizeof args, 1, &buffer, &place, 1, &gate, NULL));
    SAME(clEnqueueNativeKernel(queue, store, &args, sizeof args, 1, &buffer, &outside, NO_EVENTS),
         CL_INVALID_VALUE);
    args.value = 0;
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    SAME(int_at(queue, buffer, 0), 42);
}

static void sub_devices(void) {
    cl_uint units = ASK(cl_uint, clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS), count;
    cl_device_partition_property singly[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    cl_device_partition_property greedy[] = {CL_DEVICE_PARTITION_BY_COUNTS, units, 1, 0, 0};
    cl_device_id *parts = calloc(units, sizeof *parts);
    cl_int split = clCreateSubDevices(device, singly, units, parts, &count);
    SAME(split, units > 1 ? CL_SUCCESS : CL_INVALID_VALUE);
    if (units == 1) return;
    SAME(count, units);
    SAME(clCreateSubDevices(device, greedy, 0, NULL, &count), CL_INVALID_DEVICE_PARTITION_COUNT);
    SAME(ASK(cl_device_id, clGetDeviceInfo, parts[0], CL_DEVICE_PARENT_DEVICE), device);

    context = CREATE(clCreateContext, NULL, 2, parts, NULL, NULL);
    REFUSED(CL_INVALID_DEVICE, clCreateCommandQueue, context, device, 0);
    device = parts[1];
    queue = new_queue(0);
    OK(clReleaseDevice(device));
    /* One compute unit loses no update. */
    cl_kernel count_up = new_kernel("kernel void k(volatile global int *n) {"
                                    "  for (int i = 0; i < 20000; i++) ++*n; barrier(0);"
                                    "  n[1] = get_group_id(0); }");
    cl_mem buffer = new_buffer(8);
    SET(count_up, 0, buffer);
    launch(queue, count_up, 500, 1);
    SAME(int_at(queue, buffer, 0), 500 * 20000);
}

static void device_queues_are_absent(void) {
    cl_queue_properties on_device[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_ON_DEVICE | OUT_OF_ORDER, 0};
    REFUSED(CL_INVALID_QUEUE_PROPERTIES, clCreateCommandQueueWithProperties, context, device,
            on_device);
    SAME(ASK(cl_ulong, clGetDeviceInfo, device, CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES), 0);
    SAME(clSetDefaultDeviceCommandQueue(context, device, queue), CL_INVALID_OPERATION);
}

CASES(CASE(a_user_event_holds_back_an_in_order_queue),
      CASE(out_of_order_queues_keep_only_the_order_asked_for),
      CASE(a_failure_reaches_dependents_and_spares_the_queue),
      CASE(callbacks_come_at_each_status_and_may_take_our_locks),
      CASE(profiling_times_lie_between_the_host_timers), CASE(a_spinning_kernel_blocks_no_call),
      CASE(every_compute_unit_works_whether_or_not_we_wait),
      CASE(threads_that_share_a_queue_never_overlap),
      CASE(a_native_kernel_gets_a_copy_of_its_arguments), CASE(sub_devices),
      CASE(device_queues_are_absent))
