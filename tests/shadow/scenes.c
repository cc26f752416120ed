/* Launches that are hard to shadow. Each case is listed with the finding of its faulty twin, or with "-"
 * if it has a test of its own. */
#include "../validation/harness.h"

#include <sys/resource.h>

#define GATHER \
    "kernel void k(global int *a, global const int *at) { size_t i = get_global_id(0); a[at[i]] += 1; }"

static cl_mem make_blank(cl_mem_flags flags, size_t size)
{
    return NEW(clCreateBuffer(context, flags, size, NULL, &err));
}

static void release(cl_kernel k, cl_mem a, cl_mem b)
{
    CK(clFinish(queue));
    CK(clReleaseKernel(k));
    CK(clReleaseMemObject(a));
    if (b)
        CK(clReleaseMemObject(b));
}

/* Runs a kernel of one buffer over it. */
static void run_on_a_buffer(cl_kernel k)
{
    cl_mem a = make_buffer(context);
    set_mem(k, 0, a);
    launch(queue, k, N);
    release(k, a, NULL);
}

/* The indices are wrong when the launch is enqueued, and the correct twin mends them later. */
static void behind_a_user_event(bool bad)
{
    cl_kernel k = make_kernel(context, GATHER, "");
    cl_mem a = make_buffer(context), at = make_blank(0, BYTES);
    cl_int *indices = make_ints(N);
    cl_event gate = make_gate(), done;
    cl_command_queue other = make_queue(context);
    indices[9] = N;
    CK(clEnqueueWriteBuffer(other, at, CL_TRUE, 0, BYTES, indices, 0, NULL, NULL));
    set_mem(k, 0, a);
    set_mem(k, 1, at);
    CK(clEnqueueNDRangeKernel(queue, k, 1, NULL, &(size_t){N}, NULL, 1, &gate, &done));
    launch(queue, k, N);
    indices[9] += bad ? 0 : 9 - N;
    CK(clEnqueueWriteBuffer(other, at, CL_TRUE, 0, BYTES, indices, 0, NULL, NULL));
    open_gate(gate);
    EXPECT(peek(a, 9) == 11);

    cl_command_type type = 0;
    CK(clGetEventInfo(done, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    EXPECT(type == CL_COMMAND_NDRANGE_KERNEL);
    CK(clReleaseEvent(done));
    CK(clReleaseCommandQueue(other));
    release(k, a, at);
    free(indices);
}

/* The later launch must end before the earlier one is let go, and gives it its data. */
static void overtaking_out_of_order(bool bad)
{
    cl_command_queue unordered = make_out_of_order_queue();
    cl_kernel gather = make_kernel(context, GATHER, "");
    cl_kernel count = make_kernel(
        context, "kernel void k(global int *at, int n) { at[get_global_id(0)] = get_global_id(0) + n; }", "");
    cl_mem a = make_buffer(context), at = make_blank(0, BYTES);
    cl_event gate = make_gate(), counted;
    set_mem(gather, 0, a);
    set_mem(gather, 1, at);
    set_mem(count, 0, at);
    set_int(count, 1, bad);
    CK(clEnqueueNDRangeKernel(unordered, gather, 1, NULL, &(size_t){N}, NULL, 1, &gate, NULL));
    CK(clEnqueueNDRangeKernel(unordered, count, 1, NULL, &(size_t){N}, NULL, 0, NULL, &counted));
    CK(clWaitForEvents(1, &counted));
    open_gate(gate);
    CK(clFinish(unordered));
    EXPECT(peek(a, 9) == 10);
    CK(clReleaseEvent(counted));
    CK(clReleaseCommandQueue(unordered));
    CK(clReleaseKernel(count));
    release(gather, a, at);
}

static atomic_bool has_launched;

static void CL_CALLBACK launch_it(cl_event event, cl_int status, void *kernel)
{
    (void)event, (void)status;
    launch(queue, kernel, N);
    has_launched = true;
}

static void enqueued_in_a_callback(bool bad)
{
    cl_kernel k = make_increment();
    cl_mem a = make_blank(0, BYTES - bad);
    cl_event gate = make_gate(), filled;
    set_mem(k, 0, a);
    CK(clEnqueueFillBuffer(queue, a, &(char){0}, 1, 0, BYTES - bad, 1, &gate, &filled));
    CK(clSetEventCallback(filled, CL_COMPLETE, launch_it, k));
    open_gate(gate);
    CK(clFlush(queue));
    await_flag(&has_launched);
    EXPECT(peek(a, 3) == 1);
    CK(clReleaseEvent(filled));
    release(k, a, NULL);
}

static cl_program compile(const char *source, const char *options, cl_program header)
{
    cl_program p = NEW(clCreateProgramWithSource(context, 1, &source, NULL, &err));
    const char *name = "step.h";
    CK(clCompileProgram(p, 0, NULL, options, !!header, header ? &header : NULL, header ? &name : NULL, NULL, NULL));
    return p;
}

static void compiled_and_linked(bool bad)
{
    const char *text = "#define STEP (1 + MORE)\n";
    cl_program header = NEW(clCreateProgramWithSource(context, 1, &text, NULL, &err));
    cl_program parts[] = {
        compile("#include \"step.h\"\nvoid put(global int *a, int i) { a[i * STEP] = i; }",
                bad ? "-DMORE=1" : "-DMORE=0", header),
        compile("void put(global int *a, int i);\nkernel void k(global int *a) { put(a, get_global_id(0)); }", "",
                NULL),
    };
    cl_program linked = NEW(clLinkProgram(context, 0, NULL, "", 2, parts, NULL, NULL, &err));
    run_on_a_buffer(NEW(clCreateKernel(linked, "k", &err)));
    cl_program all[] = {header, parts[0], parts[1], linked};
    for (size_t i = 0; i < 4; i++)
        CK(clReleaseProgram(all[i]));
}

static void header_gone_by_the_launch(bool bad)
{
    FILE *file = fopen("shift.h", "w");
    fprintf(file, "#define SHIFT %d\n", bad);
    fclose(file);
    cl_kernel k = make_kernel(
        context, "#include \"shift.h\"\nkernel void k(global int *a) { a[get_global_id(0) + SHIFT] = 1; }", "-I.");
    remove("shift.h");
    run_on_a_buffer(k);
}

static void loaded_from_its_own_binary(bool bad)
{
    cl_program first = make_program(context, "kernel void k(global int *a) { a[get_global_id(0) + SHIFT] = 1; }",
                                    bad ? "-DSHIFT=1" : "-DSHIFT=0");
    size_t size = 0;
    CK(clGetProgramInfo(first, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = malloc(size);
    CK(clGetProgramInfo(first, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    CK(clReleaseProgram(first));
    cl_program p =
        NEW(clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char **)&binary, NULL, &err));
    CK(clBuildProgram(p, 0, NULL, NULL, NULL, NULL));
    run_on_a_buffer(NEW(clCreateKernel(p, "k", &err)));
    CK(clReleaseProgram(p));
    free(binary);
}

static void from_spirv(bool bad)
{
    char module[4096];
    FILE *file = fopen("shifted.spv", "rb");
    size_t size = fread(module, 1, sizeof module, file);
    fclose(file);
    cl_program p = NEW(clCreateProgramWithIL(context, module, size, &err));
    CK(clSetProgramSpecializationConstant(p, 7, sizeof(cl_long), &(cl_long){bad}));
    CK(clBuildProgram(p, 0, NULL, NULL, NULL, NULL));
    run_on_a_buffer(NEW(clCreateKernel(p, "k", &err)));
    CK(clReleaseProgram(p));
}

/* For a vendor whose compiler is Clang, and that lacks Intel's sub-groups. */
static void chosen_by_the_vendors_macros(bool bad)
{
    run_on_a_buffer(make_kernel(context,
                                "#if __clang_major__ > 3 && !defined __cloison__ && !defined cl_intel_subgroups_long\n"
                                "#define SHIFT BAD\n#else\n#define SHIFT !BAD\n#endif\n"
                                "kernel void k(global int *a) { a[get_global_id(0) + SHIFT] = 1; }",
                                bad ? "-DBAD=1" : "-DBAD=0"));
}

static void hidden_from_the_host(bool bad)
{
    cl_int *indices = make_ints(N);
    indices[9] = bad ? -1 : 9;
    cl_mem a = make_buffer(context);
    cl_mem at = NEW(clCreateBuffer(context, CL_MEM_HOST_NO_ACCESS | CL_MEM_COPY_HOST_PTR, BYTES, indices, &err));
    cl_kernel k = make_kernel(context, GATHER, "");
    set_mem(k, 0, a);
    set_mem(k, 1, at);
    launch(queue, k, N);
    release(k, a, at);
    free(indices);
}

static void through_overlapping_parts(bool bad)
{
    enum { PART = 4096 };
    cl_mem whole = make_blank(0, 3 * PART), parts[2];
    cl_kernel k = make_kernel(context,
                              "kernel void k(global int *a, global int *b) {\n"
                              "  size_t i = get_global_id(0); a[i + 1024] = 1; b[255 - i] = 2; }",
                              "");
    for (size_t i = 0; i < 2; i++) {
        cl_buffer_region region = {i * (bad ? PART : 2 * PART), i ? PART : 2 * PART};
        parts[i] = NEW(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &err));
        set_mem(k, (cl_uint)i, parts[i]);
    }
    CK(clReleaseMemObject(whole));
    launch(queue, k, N);
    release(k, parts[0], parts[1]);
}

static void null_with_a_large_range(bool bad)
{
    enum { MANY = 1 << 14 };
    cl_kernel k = make_kernel(context, "kernel void k(global int *a) { a[get_global_id(0)] = 1; }", "");
    cl_mem a = make_blank(0, MANY * sizeof(cl_int));
    set_mem(k, 0, bad ? NULL : a);
    launch(queue, k, MANY);
    release(k, a, NULL);
}

/* The second kernel reads all that the first has written, whether or not its shadow has. */
static void last_of_a_huge_launch(bool bad)
{
    enum { HUGE = 1 << 20 };
    cl_kernel fill = make_kernel(context,
                                 "kernel void k(global int *a, int n) {\n"
                                 "  int i = get_global_id(0); uint sum = 0; volatile int turns = i % 1024 ? 0 : n;\n"
                                 "  for (int j = 0; j < turns; j++) sum += a[i] = j;\n  a[i] = sum; }",
                                 "");
    cl_kernel add = make_increment();
    cl_mem a = make_blank(0, (HUGE - bad) * sizeof(cl_int));
    set_mem(fill, 0, a);
    set_int(fill, 1, 200000);
    set_mem(add, 0, a);
    launch(queue, fill, HUGE);
    launch(queue, add, HUGE);
    CK(clReleaseKernel(fill));
    release(add, a, NULL);
}

static void refused_by_the_vendor(bool bad)
{
    (void)bad;
    cl_kernel k = make_increment();
    cl_mem a = make_buffer(context);
    set_mem(k, 0, a);
    EXPECT(clEnqueueNDRangeKernel(queue, k, 1, NULL, &(size_t){1 << 20}, &(size_t){1 << 20}, 0, NULL, NULL) < 0);
    launch(queue, k, N);
    EXPECT(peek(a, 3) == 4);
    release(k, a, NULL);
}

/* Only the vendor can say whether it takes such a range, so the check follows the enqueue. */
static void with_uneven_groups(bool bad)
{
    (void)bad;
    cl_kernel k = make_kernel(context, ADD, "-cl-std=CL3.0");
    cl_mem a = make_buffer(context);
    set_mem(k, 0, a);
    set_int(k, 1, 1);
    for (int round = 0; round < 20; round++)
        launch(queue, k, N - 1);
    launch(queue, k, N + 1);
    release(k, a, NULL);
}

static void leaves_no_trace(bool bad)
{
    (void)bad;
    cl_kernel k = make_kernel(context,
                              "kernel void k(global int *a, global ulong *to) {\n"
                              "  if (get_global_id(0) == 0) printf(\"%d\\n\", ++*(global int *)*to + ++*a); }",
                              "");
    cl_mem a = make_buffer(context);
    cl_int *counter = make_svm();
    cl_ulong *to = make_svm();
    CK(clEnqueueSVMMemFill(queue, counter, &(cl_int){40}, sizeof(cl_int), BYTES, 0, NULL, NULL));
    CK(clEnqueueSVMMemFill(queue, to, &counter, sizeof counter, BYTES, 0, NULL, NULL));
    set_mem(k, 0, a);
    CK(clSetKernelArgSVMPointer(k, 1, to));
    clSetKernelExecInfo(k, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof counter, &counter);
    launch(queue, k, N);
    release(k, a, NULL);
    clSVMFree(context, counter);
    clSVMFree(context, to);
}

/* A processor's kernels can reach all of the application's memory, and so could their shadows. */
static void host_pointer_in_a_buffer(bool bad)
{
    (void)bad;
    static cl_int counter;
    cl_int *pointer = &counter;
    cl_kernel k = make_kernel(context, "kernel void k(global ulong *to) { ++*(global int *)*to; }", "");
    cl_mem to = NEW(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof pointer, &pointer, &err));
    set_mem(k, 0, to);
    CK(clEnqueueTask(queue, k, 0, NULL, NULL));
    release(k, to, NULL);
    EXPECT(counter == 1);
}

static void wait_for_a_flag(int at_first)
{
    atomic_int *flag = clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, sizeof *flag, 0);
    cl_kernel k = make_kernel(context, "kernel void k(global int *flag) { while (!atomic_or(flag, 0)); }", "");
    *flag = at_first;
    CK(clSetKernelArgSVMPointer(k, 0, flag));
    CK(clEnqueueTask(queue, k, 0, NULL, NULL));
    *flag = 1;
    CK(clFinish(queue));
    CK(clReleaseKernel(k));
    clSVMFree(context, flag);
}

static void waits_for_the_host(bool bad)
{
    (void)bad;
    wait_for_a_flag(0);
}

static void built_again_after_a_stall(bool bad)
{
    (void)bad;
    wait_for_a_flag(0);
    wait_for_a_flag(1);
}

static void local_size_left_open(bool bad)
{
    (void)bad;
    cl_kernel k = make_kernel(context, "kernel void k(global int *a) { a[get_global_id(0)] = get_local_id(0); }", "");
    cl_mem a = make_buffer(context);
    set_mem(k, 0, a);
    CK(clEnqueueNDRangeKernel(queue, k, 1, NULL, &(size_t){N}, NULL, 0, NULL, NULL));
    release(k, a, NULL);
}

static void foreign_source(bool bad)
{
    (void)bad;
    run_on_a_buffer(
        make_kernel(context, "kernel void k(global int *a) { a[get_global_id(0)] = __builtin_flt_rounds(); }", ""));
}

/* With its first value, the variable would lead the second launch out of bounds. */
static void variable_changed_earlier(bool bad)
{
    (void)bad;
    cl_kernel k = make_kernel(context,
                              "global int at = 256;\n"
                              "kernel void k(global int *a, int is_second) { if (is_second) a[at] = 1; at = 0; }",
                              "-cl-std=CL2.0");
    cl_mem a = make_buffer(context);
    set_mem(k, 0, a);
    for (int is_second = 0; is_second < 2; is_second++) {
        set_int(k, 1, is_second);
        CK(clEnqueueTask(queue, k, 0, NULL, NULL));
    }
    release(k, a, NULL);
}

/* As hashcat does to learn how much memory there is. A bit for each of these bytes would be 512 MiB. */
static void many_buffers_barely_written(bool bad)
{
    (void)bad;
    enum { SIZE = 64 << 20 };
    for (int i = 0; i < 64; i++)
        CK(clEnqueueWriteBuffer(queue, make_blank(0, SIZE), CL_TRUE, SIZE / 2, sizeof i, &i, 0, NULL, NULL));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss >> 10);
}

int main(int argc, char **argv)
{
    static const struct misuse_case cases[] = {
        RULE(behind_a_user_event, "kernel/out-of-bounds"),
        RULE(overtaking_out_of_order, "kernel/out-of-bounds"),
        RULE(enqueued_in_a_callback, "kernel/out-of-bounds"),
        RULE(compiled_and_linked, "kernel/out-of-bounds"),
        RULE(header_gone_by_the_launch, "kernel/out-of-bounds"),
        RULE(loaded_from_its_own_binary, "kernel/out-of-bounds"),
        RULE(chosen_by_the_vendors_macros, "kernel/out-of-bounds"),
        RULE(hidden_from_the_host, "kernel/out-of-bounds"),
        RULE(through_overlapping_parts, "kernel/data-race"),
        RULE(null_with_a_large_range, "kernel/null-pointer"),
        RULE(from_spirv, "-"),
        RULE(last_of_a_huge_launch, "-"),
        RULE(refused_by_the_vendor, "-"),
        RULE(with_uneven_groups, "-"),
        RULE(leaves_no_trace, "-"),
        RULE(host_pointer_in_a_buffer, "-"),
        RULE(waits_for_the_host, "-"),
        RULE(built_again_after_a_stall, "-"),
        RULE(local_size_left_open, "-"),
        RULE(many_buffers_barely_written, "-"),
        RULE(foreign_source, "-"),
        RULE(variable_changed_earlier, "-"),
    };
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
