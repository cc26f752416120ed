/* Overruns that only guard zones can see, and all that could show the zones.
 *
 * The case `save` writes program.bin. Once that is there, the others load it, so nothing can read
 * their source. Each case's note is the text that its finding must have. */
#include "harness.h"

#include "../device/extensions.h"

static const char SOURCE[] =
    "kernel void first(global int *a, int at) { a[at] = -1; }\n"
    "kernel void second(global int *a, int at) { a[at] = -2; }\n"
    "kernel void copy(global int *to, global int *from) { to[get_global_id(0)] = from[get_global_id(0)]; }\n"
    "kernel void take(global int *to, global const int *from) { to[get_global_id(0)] = from[get_global_id(0)]; }\n"
    "kernel void follow(ulong address, int at) { ((global int *)address)[at] = -3; }\n";

static cl_kernel first, second, copy, take, follow;

static void make_kernels(void)
{
    static unsigned char bytes[1 << 22];
    FILE *file = fopen("program.bin", "rb");
    cl_program program;
    if (file) {
        size_t size = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        program = NEW(clCreateProgramWithBinary(context, 1, &device, &size, &(const unsigned char *){bytes}, NULL, &err));
        CK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    } else
        program = make_program(context, SOURCE, "");
    first = NEW(clCreateKernel(program, "first", &err));
    second = NEW(clCreateKernel(program, "second", &err));
    copy = NEW(clCreateKernel(program, "copy", &err));
    take = NEW(clCreateKernel(program, "take", &err));
    follow = NEW(clCreateKernel(program, "follow", &err));
    CK(clReleaseProgram(program));
}

static void save(bool bad)
{
    (void)bad;
    cl_program program = make_program(context, SOURCE, "-cl-kernel-arg-info");
    size_t size = 0;
    CK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *bytes = malloc(size);
    CK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL));
    FILE *file = fopen("program.bin", "wb");
    EXPECT(fwrite(bytes, 1, size, file) == size && !fclose(file));
    free(bytes);
}

static cl_mem plain(cl_mem_flags flags)
{
    make_kernels();
    return NEW(clCreateBuffer(context, flags, BYTES, NULL, &err));
}

/* Writes one element of what the kernel's first argument is, if `m` is NULL. */
static cl_event poke_after(cl_command_queue q, cl_kernel k, cl_mem m, int at, cl_event before)
{
    cl_event event = NULL;
    if (m)
        set_mem(k, 0, m);
    set_int(k, 1, at);
    CK(clEnqueueTask(q, k, !!before, before ? &before : NULL, &event));
    return event;
}

static void poke(cl_kernel k, cl_mem m, int at)
{
    CK(clReleaseEvent(poke_after(queue, k, m, at, NULL)));
}

static int last(bool bad)
{
    return bad ? N : N - 1;
}

static void after_the_end(bool bad)
{
    cl_mem m = plain(0);
    poke(first, m, last(bad));
    EXPECT(bad || peek(m, N - 1) == -1);
}

static void before_the_start(bool bad)
{
    make_kernels();
    cl_mem m = make_buffer(context);
    poke(first, m, bad ? -3 : 0);
    EXPECT(peek(m, 1) == 1 && peek(m, N - 1) == N - 1);
}

/* A GPU's driver moves a buffer between the host and the device for each of these. */
static void after_a_write_and_a_map(bool bad)
{
    cl_mem m = plain(CL_MEM_ALLOC_HOST_PTR);
    poke(first, m, 0);
    CK(clEnqueueWriteBuffer(queue, m, CL_TRUE, 0, BYTES, make_ints(N), 0, NULL, NULL));
    unmap(m, NEW(clEnqueueMapBuffer(queue, m, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, &err)));
    CK(clEnqueueMigrateMemObjects(queue, 1, &m, CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL));
    poke(second, m, last(bad));
    EXPECT(peek(m, 1) == 1);
}

static void migrate(cl_command_queue q, cl_mem m, cl_mem_migration_flags flags)
{
    CK(clEnqueueMigrateMemObjects(q, 1, &m, flags, 0, NULL, NULL));
    CK(clFinish(q));
}

/* Each buffer is first used by something other than a kernel that writes it. */
static void after_other_first_uses(bool bad)
{
    cl_mem written = plain(0), moved = make_buffer(context), only_read = make_buffer(context);
    CK(clEnqueueWriteBuffer(queue, written, CL_TRUE, 0, BYTES, make_ints(N), 0, NULL, NULL));
    migrate(queue, written, CL_MIGRATE_MEM_OBJECT_HOST);
    migrate(make_out_of_order_queue(), moved, CL_MIGRATE_MEM_OBJECT_HOST);
    set_mem(take, 0, written);
    set_mem(take, 1, only_read);
    launch(queue, take, N);
    migrate(queue, only_read, CL_MIGRATE_MEM_OBJECT_HOST);
    poke(second, moved, last(bad));
    EXPECT(peek(written, 1) == 1 && peek(moved, 2) == 2 && peek(only_read, 3) == 3);
}

/* The zones are inspected only behind the migration. */
static void before_a_migration(bool bad)
{
    cl_mem m = plain(0);
    for (int i = 0; i < 1000; i++)
        poke(first, m, 0);
    migrate(queue, m, CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED);
    for (int i = 0; i < 1000; i++)
        poke(first, m, i == 999 ? last(bad) : 0);
    migrate(queue, m, CL_MIGRATE_MEM_OBJECT_HOST);
    EXPECT(peek(m, 0) == -1);
}

static void odd_size_out_of_the_hosts_reach(bool bad)
{
    make_kernels();
    poke(first, NEW(clCreateBuffer(context, CL_MEM_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS, 11, NULL, &err)), bad ? 2 : 1);
}

static void through_a_sub_buffer(bool bad)
{
    cl_mem m = plain(CL_MEM_ALLOC_HOST_PTR);
    cl_buffer_region half = {BYTES / 2, BYTES / 2};
    cl_mem part = NEW(clCreateSubBuffer(m, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, &err));
    CK(clReleaseMemObject(m));
    poke(first, part, last(bad) - N / 2);
}

static void from_one_zone_to_another(bool bad)
{
    make_kernels();
    set_mem(copy, 0, make_buffer(context));
    set_mem(copy, 1, make_buffer(context));
    launch(queue, copy, bad ? N + GROUP : N);
}

/* After each launch has ceased to get an inspection of its own. */
static void once_among_many(bool bad)
{
    cl_mem m = plain(0);
    poke(second, m, 0);
    for (int i = 0; i < 300; i++)
        poke(i == 280 ? second : first, m, i == 280 ? last(bad) : 0);
}

static void last_of_many_and_only_waited_for(bool bad)
{
    cl_mem m = plain(0);
    for (int i = 0; i < 280; i++)
        poke(first, m, 0);
    cl_event end = poke_after(queue, first, m, last(bad), NULL);
    CK(clWaitForEvents(1, &end));
    exit(failures);
}

/* The host cannot look at these zones, so their copy is enqueued behind the event that it waits for. */
static void last_of_many_and_only_polled(bool bad)
{
    make_kernels();
    CK(clSetKernelArgSVMPointer(first, 0, make_svm()));
    for (int i = 0; i < 1000; i++)
        poke(first, NULL, 0);
    cl_event end = poke_after(queue, first, NULL, last(bad), NULL);
    CK(clFlush(queue));
    for (cl_int status = 1; status; sleep_ms(!!status))
        CK(clGetEventInfo(end, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    exit(failures);
}

/* An isolated vendor can give the first launch's handle to the marker. */
static void after_an_event_was_released_early(bool bad)
{
    cl_mem m = plain(0);
    cl_command_queue other = make_queue(context);
    cl_event gate = make_gate(), marker;
    CK(clReleaseEvent(poke_after(queue, first, m, 0, gate)));
    CK(clEnqueueMarkerWithWaitList(other, 0, NULL, &marker));
    poke_after(other, second, make_buffer(context), last(bad), marker);
    CK(clFinish(other));
    open_gate(gate);
}

/* A shadow launch finds the read, and a sample may leave the write to the zones. */
static void write_after_a_bad_read(bool bad)
{
    cl_kernel k = make_kernel(context, "kernel void k(global int *a, int at, int from) { a[at] = a[from] + 1; }", "");
    cl_mem m = make_buffer(context);
    set_int(k, 2, N);
    poke(k, m, 0);
    set_int(k, 2, 0);
    poke(k, m, last(bad));
}

static void released_before_it_runs(bool bad)
{
    cl_mem m = plain(0);
    cl_event gate = make_gate();
    poke_after(queue, first, m, last(bad), gate);
    CK(clReleaseMemObject(m));
    CK(clReleaseKernel(first));
    open_gate(gate);
}

static void in_a_chain_out_of_order(bool bad)
{
    cl_mem m = plain(0);
    cl_command_queue q = make_out_of_order_queue();
    cl_event gate = make_gate(), event = gate;
    for (int i = 0; i < 9; i++)
        event = poke_after(q, i == 4 ? second : first, m, i == 4 ? last(bad) : 0, event);
    /* Nothing of ours may hold this behind the gate. */
    cl_event unhindered = poke_after(q, first, make_buffer(context), 0, NULL);
    CK(clWaitForEvents(1, &unhindered));
    open_gate(gate);
    CK(clFinish(q));
}

/* The buffer's first launch is held back, behind another, until a later one in another queue has ended. */
static void overtaken_in_another_queue(bool bad)
{
    cl_mem m = plain(0);
    cl_event gate = make_gate();
    poke_after(queue, first, make_buffer(context), 0, gate);
    poke(first, m, 0);
    cl_event overtaking = poke_after(make_queue(context), second, m, last(bad), NULL);
    CK(clWaitForEvents(1, &overtaking));
    open_gate(gate);
    EXPECT(peek(m, 0) == -1);
}

static void *poke_own_buffer(void *k)
{
    cl_mem m = make_buffer(context);
    for (int i = 0; i < 40; i++) {
        cl_event event = poke_after(queue, *(cl_kernel *)k, m, k == &second && i == 30 ? N : 0, NULL);
        CK(i % 8 ? CL_SUCCESS : clWaitForEvents(1, &event));
        CK(clReleaseEvent(event));
    }
    CK(clReleaseMemObject(m));
    return NULL;
}

static void on_one_of_two_threads(bool bad)
{
    make_kernels();
    cl_kernel harmless = second;
    run_pair(poke_own_buffer, &first, bad ? &second : &harmless);
}

static void inside_coarse_svm(bool bad)
{
    make_kernels();
    cl_int *p = make_svm();
    CK(clSetKernelArgSVMPointer(first, 0, p + 6));
    poke(first, NULL, last(bad) - 6);
    CK(clEnqueueSVMFree(queue, 1, (void **)&p, NULL, NULL, 0, NULL, NULL));
}

static void in_listed_fine_svm(bool bad)
{
    make_kernels();
    cl_int *p = clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES, 128);
    cl_device_svm_capabilities svm = 0;
    CK(clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL));
    if (!(svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER))
        exit(77);
    EXPECT(p && (size_t)p % 128 == 0);
    CK(clSetKernelArg(follow, 0, sizeof(cl_ulong), &(cl_ulong){(size_t)p}));
    CK(clSetKernelExecInfo(follow, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof p, &p));
    poke(follow, NULL, bad ? -1 : 0);
    CK(clFinish(queue));
    EXPECT(bad || p[0] == -3);
    clSVMFree(context, p);
}

static void in_usm(bool bad)
{
    make_kernels();
    find_extensions(device);
    if (!device_alloc)
        exit(77);
    cl_int *p = NEW(device_alloc(context, device, NULL, BYTES, 0, &err)), *base = NULL;
    size_t size = 0;
    cl_uint type = 0;
    CK(usm_info(context, p + 9, CL_MEM_ALLOC_BASE_PTR_INTEL, sizeof base, &base, NULL));
    CK(usm_info(context, p + 9, CL_MEM_ALLOC_SIZE_INTEL, sizeof size, &size, NULL));
    CK(usm_info(context, p - 1, CL_MEM_ALLOC_TYPE_INTEL, sizeof type, &type, NULL));
    EXPECT(base == p && size == BYTES && type == CL_MEM_TYPE_UNKNOWN_INTEL);
    CK(set_usm(first, 0, p));
    poke(first, NULL, last(bad));
    CK(blocking_free(context, p));
}

static void in_an_updated_command_buffer(bool bad)
{
    cl_mem m = plain(0), small = NEW(clCreateBuffer(context, 0, bad ? BYTES - 4 : BYTES, NULL, &err));
    char name[256];
    CK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    /* Others have older revisions. */
    if (!strstr(name, "Cloison"))
        exit(77);
    find_extensions(device);
    command_buffer commands = NEW(create_commands(1, &queue, (cl_ulong[]){BUFFER_FLAGS, MUTABLE, 0}, &err));
    recorded handle;
    set_mem(first, 0, m);
    set_int(first, 1, N - 1);
    CK(record_launch(INTO(commands), first, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL, &handle));
    CK(finalize(commands));
    CK(replay(0, NULL, commands, 0, NULL, NULL));
    CK(clFinish(queue));
    CK(update_buffer(commands, handle, 0, small));
    CK(replay(0, NULL, commands, 0, NULL, NULL));
}

/* What follows prints all that an application can learn, to be compared with a run without zones. */

static void show(const char *name, cl_mem m, cl_mem parent)
{
    printf("%s:", name);
    for (cl_uint query = CL_MEM_TYPE; query <= CL_MEM_PROPERTIES; query++) {
        size_t value[2] = {0}, size = 0;
        cl_int status = clGetMemObjectInfo(m, query, sizeof value, value, &size);
        if (query == CL_MEM_CONTEXT || query == CL_MEM_ASSOCIATED_MEMOBJECT)
            value[0] = value[0] == (query == CL_MEM_CONTEXT ? (size_t)context : (size_t)parent);
        /* PoCL 3 tells of memory of its own. */
        if (query != CL_MEM_HOST_PTR)
            printf(" %x=%d,%zu,%zx", query, status, size, value[0]);
    }
    puts("");
}

static void show_part(cl_mem m, cl_mem_flags flags, size_t origin, size_t size)
{
    cl_mem part = clCreateSubBuffer(m, flags, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){origin, size}, &err);
    printf("part %zu+%zu: %d\n", origin, size, err);
    if (!part)
        return;
    show("part", part, m);
    show("its parent", m, NULL);
    clCreateSubBuffer(part, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 4}, &err);
    printf("its part: %d\n", err);
    CK(clReleaseMemObject(part));
}

static atomic_int destroyed;

static void CL_CALLBACK on_destroyed(cl_mem m, void *expected)
{
    destroyed = destroyed * 10 + (m == *(cl_mem *)expected ? ((size_t *)expected)[1] : 9);
}

static void queries(void)
{
    cl_int *ints = make_ints(N);
    cl_mem_flags all[] = {0, CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY | CL_MEM_HOST_READ_ONLY, CL_MEM_COPY_HOST_PTR,
                          CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        cl_mem m = NEW(clCreateBuffer(context, all[i], BYTES, all[i] & CL_MEM_COPY_HOST_PTR ? ints : NULL, &err));
        show("buffer", m, NULL);
        printf("read: %d, past the end: %d\n", clEnqueueWriteBuffer(queue, m, CL_TRUE, 0, 4, ints, 0, NULL, NULL),
               clEnqueueFillBuffer(queue, m, ints, 4, BYTES, 4, 0, NULL, NULL));
        CK(clReleaseMemObject(m));
        m = NEW(clCreateBuffer(context, all[i], BYTES, all[i] & CL_MEM_COPY_HOST_PTR ? ints : NULL, &err));
        show_part(m, 0, BYTES / 2, 8);
        show_part(m, CL_MEM_READ_ONLY, 0, BYTES);
        show_part(m, 0, BYTES / 2, BYTES / 2 + 1);
        show_part(m, 0, 4, 4);
        CK(clReleaseMemObject(m));
    }
    show("with properties", NEW(clCreateBufferWithProperties(context, &(cl_mem_properties){0}, 0, 8, NULL, &err)), NULL);
    free(ints);
}

static void maps_and_images(void)
{
    cl_mem m = make_buffer(context);
    cl_int *p = NEW(clEnqueueMapBuffer(queue, m, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 8, 8, 0, NULL, NULL, &err));
    cl_uint maps = 0;
    CK(clGetMemObjectInfo(m, CL_MEM_MAP_COUNT, sizeof maps, &maps, NULL));
    printf("mapped %d, %u times\n", p[1], maps);
    p[1] = 77;
    unmap(m, p);

    cl_mem other = make_buffer(context);
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = N / 4, .buffer = other};
    cl_mem image = NEW(clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_SIGNED_INT32}, &desc, NULL, &err));
    show("image", image, other);
    CK(clEnqueueCopyBuffer(queue, m, other, 0, 16, 16, 0, NULL, NULL));
    cl_int pixel[4];
    CK(clEnqueueReadImage(queue, image, CL_TRUE, (size_t[]){1, 0, 0}, (size_t[]){1, 1, 1}, 0, 0, pixel, 0, NULL, NULL));
    printf("pixel %d %d\n", pixel[0], pixel[3]);
}

static void events_and_destructors(void)
{
    cl_command_queue q = NEW(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &err));
    cl_mem m = make_buffer(context);
    cl_mem part = NEW(clCreateSubBuffer(m, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 8}, &err));
    static size_t marks[2][2];
    for (size_t i = 0; i < 2; i++) {
        marks[i][0] = (size_t)(i ? m : part), marks[i][1] = i + 1;
        CK(clSetMemObjectDestructorCallback(i ? m : part, on_destroyed, marks[i]));
    }
    CK(clReleaseMemObject(m));
    cl_event event = poke_after(q, first, part, 1, NULL);
    CK(clWaitForEvents(1, &event));
    cl_command_type type;
    cl_ulong start = 0, end = 0;
    CK(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    CK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    printf("event %x, timed %d, destroyed %d\n", type, start && start <= end, destroyed);
    CK(clReleaseEvent(event));
    CK(clReleaseKernel(first));
    CK(clReleaseMemObject(part));
    CK(clReleaseCommandQueue(q));
    while (destroyed < 10)
        sleep_ms(1);
    printf("destroyed %d\n", destroyed);
}

static void appearances(bool bad)
{
    (void)bad;
    make_kernels();
    queries();
    maps_and_images();
    events_and_destructors();
    cl_ulong most = 0;
    CK(clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof most, &most, NULL));
    cl_mem largest = NEW(clCreateBuffer(context, 0, most, NULL, &err));
    poke(second, largest, 5);
    printf("largest %d\n", peek(largest, 5));
}

static void CL_CALLBACK on_context_destroyed(cl_context c, void *flag)
{
    (void)c;
    *(atomic_bool *)flag = true;
}

static void nothing_outlives_a_context(bool bad)
{
    (void)bad;
    static atomic_bool is_destroyed;
    cl_context own = make_context();
    CK(clSetContextDestructorCallback(own, on_context_destroyed, &is_destroyed));
    cl_kernel k = make_kernel(own, "kernel void k(global int *a, int at) { a[at] = 1; }", "");
    cl_mem m = make_buffer(own);
    for (int i = 0; i < 3; i++) {
        cl_command_queue q = make_queue(own);
        CK(clReleaseEvent(poke_after(q, k, m, i, NULL)));
        CK(clFinish(q));
        CK(clReleaseCommandQueue(q));
    }
    CK(clReleaseKernel(k));
    CK(clReleaseMemObject(m));
    CK(clReleaseContext(own));
    await_flag(&is_destroyed);
}

#define AFTER "changes offsets 1024 to 1027 of argument 'a', which has 1024 bytes"

int main(int argc, char **argv)
{
    static const struct misuse_case cases[] = {
        RULE(save, "-"),
        RULE(appearances, "-"),
        RULE(nothing_outlives_a_context, "-"),
        RULE(write_after_a_bad_read, "-"),
        RULE(after_the_end, "'first', a write " AFTER),
        RULE(before_the_start, "changes offsets -12 to -9 of argument 'a'"),
        RULE(after_a_write_and_a_map, "'second', a write " AFTER),
        RULE(after_other_first_uses, "'second', a write " AFTER),
        RULE(before_a_migration, "'first', a write " AFTER),
        RULE(odd_size_out_of_the_hosts_reach, "changes offset 11 of argument 'a', which has 11 bytes"),
        RULE(through_a_sub_buffer, "changes offsets 512 to 515 of argument 'a', which has 512 bytes"),
        RULE(from_one_zone_to_another, "'copy', a write changes offsets 1024 to 1087 of argument 'to'"),
        RULE(once_among_many, "'second', a write " AFTER),
        RULE(last_of_many_and_only_waited_for, "'first', a write " AFTER),
        RULE(last_of_many_and_only_polled, "'first', a write " AFTER),
        RULE(after_an_event_was_released_early, "'second', a write " AFTER),
        RULE(released_before_it_runs, "'first', a write " AFTER),
        RULE(in_a_chain_out_of_order, "'second', a write " AFTER),
        RULE(overtaken_in_another_queue, "'second', a write " AFTER),
        RULE(on_one_of_two_threads, "'second', a write " AFTER),
        RULE(inside_coarse_svm, "changes offsets 1000 to 1003 of argument 'a', which has 1000 bytes"),
        RULE(in_listed_fine_svm, "changes offsets -4 to -1 of an allocation that is listed"),
        RULE(in_usm, "'first', a write " AFTER),
        RULE(in_an_updated_command_buffer, "changes offsets 1020 to 1023 of argument 'a'"),
    };
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
