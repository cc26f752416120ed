/* Bugs inside kernels that only the device can judge: sub-buffers, SVM, images, access flags, and
 * what the host has written. */
#include "harness.h"

#include "../device/extensions.h"

/* Runs `body` for N work-items; `a` is `memory`, or else `svm`, and `out` is a sound buffer. */
static void run(const char *type, const char *body, cl_mem memory, void *svm)
{
    char source[512];
    snprintf(source, sizeof source,
             "kernel void k(%s a, global int *out) { int i = get_global_id(0);\n%s }", type, body);
    cl_kernel k = make_kernel(context, source, svm ? "-cl-std=CL2.0" : "");
    cl_mem out = make_buffer(context);
    if (svm)
        CK(clSetKernelArgSVMPointer(k, 0, svm));
    else
        set_mem(k, 0, memory);
    set_mem(k, 1, out);
    launch(queue, k, N);
    cl_int results[N];
    CK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof results, results, 0, NULL, NULL));
    CK(clReleaseKernel(k));
    CK(clReleaseMemObject(out));
}

static void run_and_release(const char *body, cl_mem memory)
{
    run("global int *", body, memory, NULL);
    if (memory)
        CK(clReleaseMemObject(memory));
}

static cl_mem make_blank(cl_mem_flags flags)
{
    return NEW(clCreateBuffer(context, flags, BYTES, NULL, &err));
}

static cl_mem make_half(cl_mem whole, size_t index)
{
    cl_buffer_region half = {index * BYTES / 2, BYTES / 2};
    return NEW(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, &err));
}

static void past_a_sub_buffer(bool bad)
{
    cl_mem whole = make_buffer(context);
    run_and_release(bad ? "a[i] = 7;" : "if (i < 128) a[i] = 7;", make_half(whole, 0));
    EXPECT(peek(whole, 127) == 7 && peek(whole, 128) == 128);
    CK(clReleaseMemObject(whole));
}

static void before_an_svm_allocation(bool bad)
{
    cl_int *svm = make_svm();
    run("global int *", bad ? "a[i - 9] = 1;" : "a[i - 8] = 1;", NULL, svm + 8);
    clSVMFree(context, svm);
}

static void past_svm_that_is_reached_through_svm(bool bad)
{
    cl_int *root = make_svm(), *leaf = make_svm();
    CK(clEnqueueSVMMemFill(queue, root, &leaf, sizeof leaf, sizeof leaf, 0, NULL, NULL));
    run("global int *global *", bad ? "a[0][i + 1] = 1;" : "a[0][i] = 1;", NULL, root);
    clSVMFree(context, root);
    clSVMFree(context, leaf);
}

static void through_a_pointer_to_freed_svm(bool bad)
{
    cl_int *root = make_svm(), *leaf = make_svm();
    CK(clEnqueueSVMMemFill(queue, root, &leaf, sizeof leaf, sizeof leaf, 0, NULL, NULL));
    CK(clFinish(queue));
    /* Another allocation would take the freed one's place. */
    clSVMFree(context, bad ? leaf : make_svm());
    cl_int *other = make_svm();
    run("global int *global *", "a[0][i] = 1;", NULL, root);
    clSVMFree(context, root);
    clSVMFree(context, other);
    clSVMFree(context, bad ? NULL : leaf);
}

static void null_argument(bool bad)
{
    run_and_release(bad ? "out[i] = a[i];" : "out[i] = a ? a[i] : 0;", NULL);
}

static void misaligned_vector(bool bad)
{
    run_and_release(bad ? "out[i] = ((global int4 *)(a + 1))->x;" : "out[i] = vload4(0, a + 1).x;",
                    make_buffer(context));
}

static void read_only_written(bool bad)
{
    run_and_release("a[i] = 1;", make_blank(bad ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE));
}

static void write_only_read(bool bad)
{
    cl_mem a = make_blank(CL_MEM_WRITE_ONLY);
    run("global int *", bad ? "out[i] = a[i];" : "a[i] = out[i];", a, NULL);
    EXPECT(bad || peek(a, 9) == 9);
    CK(clReleaseMemObject(a));
}

static void outside_an_image(bool bad)
{
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = bad ? 15 : 16};
    cl_mem image = NEW(clCreateImage(context, 0, &format, &shape, NULL, &err));
    run("write_only image2d_t", "write_imageui(a, (int2)(i % 16, i / 16), (uint4)i);", image, NULL);
    CK(clReleaseMemObject(image));
}

static void sampled_without_an_address_mode(bool bad)
{
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
    cl_int *pixels = make_ints(N);
    cl_mem image = NEW(clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, pixels, &err));
    char body[256];
    snprintf(body, sizeof body,
             "const sampler_t none = CLK_ADDRESS_NONE | CLK_NORMALIZED_COORDS_TRUE, s = %s;"
             "out[i] = read_imageui(a, none, (float2)(i / 256.0f)).x + read_imageui(a, s, (int2)(i, 0)).x;",
             bad ? "CLK_ADDRESS_NONE" : "CLK_ADDRESS_CLAMP");
    run("read_only image2d_t", body, image, NULL);
    CK(clReleaseMemObject(image));
    free(pixels);
}

static void past_what_was_mapped(bool bad)
{
    cl_mem blank = make_blank(0);
    size_t size = bad ? BYTES - 4 : BYTES;
    void *mapped = NEW(clEnqueueMapBuffer(queue, blank, CL_TRUE, CL_MAP_WRITE, 0, size, 0, NULL, NULL, &err));
    memset(mapped, 0, size);
    unmap(blank, mapped);
    run_and_release("out[i] = a[i];", blank);
}

static void race_between_groups(bool bad)
{
    run_and_release(bad ? "if (get_local_id(0) == 0) a[0] += 1;" : "atomic_inc(a);",
                    make_buffer(context));
}

static void buffer_partly_written(bool bad)
{
    cl_mem blank = make_blank(0), source = make_buffer(context), second = make_half(blank, 1);
    cl_int *ints = make_ints(N), zero = 0;
    size_t origin[3] = {0, 0, 0}, rows[3] = {64, 2, 1};
    CK(clEnqueueWriteBuffer(queue, blank, CL_TRUE, 0, 256, ints, 0, NULL, NULL));
    CK(clEnqueueFillBuffer(queue, blank, &zero, 4, 256, 128, 0, NULL, NULL));
    CK(clEnqueueCopyBuffer(queue, source, blank, 0, 384, 128, 0, NULL, NULL));
    CK(clEnqueueWriteBufferRect(queue, second, CL_TRUE, origin, origin, rows, bad ? 68 : 64, 0, 0,
                                0, ints, 0, NULL, NULL));
    cl_int *rest =
        NEW(clEnqueueMapBuffer(queue, blank, CL_TRUE, CL_MAP_WRITE, 640, 384, 0, NULL, NULL, &err));
    memset(rest, 0, 384);
    unmap(blank, rest);
    CK(clReleaseMemObject(second));
    run_and_release("out[i] = a[i];", blank);
    CK(clReleaseMemObject(source));
    free(ints);
}

static void left_unwritten_by_a_kernel(bool bad)
{
    cl_mem blank = make_blank(0);
    run("global int *", bad ? "if (i != 77) a[i] = 1;" : "a[i] = 1;", blank, NULL);
    run_and_release("if (a[i]) out[i] = 1;", blank);
}

static void gap_copied_to_another_buffer(bool bad)
{
    cl_mem first = make_blank(0), second = make_blank(0);
    run("global int *", "if (i != 77) a[i] = 1;", first, NULL);
    CK(clEnqueueCopyBuffer(queue, first, second, 4, 0, BYTES - 4, 0, NULL, NULL));
    run_and_release(bad ? "if (i < 255) out[i] = a[i];" : "if (i < 255 && i != 76) out[i] = a[i];", second);
    CK(clReleaseMemObject(first));
}

static void divided_by_zero(bool bad)
{
    run_and_release(bad ? "out[i] = 9 / a[i];" : "out[i] = a[i] ? 9 / a[i] : 0;",
                    make_buffer(context));
}

/* The pointer comes inside a structure, as a SYCL kernel's do. */
static void past_unified_shared_memory(bool bad)
{
    find_extensions(device);
    cl_int *p = NEW(device_alloc(context, device, NULL, bad ? BYTES - 4 : BYTES, 0, &err));
    const char *source = "struct s { global int *p; }; kernel void k(struct s s) { s.p[get_global_id(0)] = 1; }";
    cl_kernel k = make_kernel(context, source, "-cl-std=CL2.0");
    CK(clSetKernelArg(k, 0, sizeof p, &p));
    CK(clSetKernelExecInfo(k, CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL, sizeof(cl_bool), &(cl_bool){CL_TRUE}));
    launch(queue, k, N);
    CK(blocking_free(context, p));
    CK(clReleaseKernel(k));
}

static void past_a_buffer_after_an_update(bool bad)
{
    find_extensions(device);
    cl_kernel k = make_increment();
    cl_mem m = make_buffer(context);
    command_buffer commands = NEW(create_commands(1, &queue, (cl_ulong[]){BUFFER_FLAGS, MUTABLE, 0}, &err));
    recorded handle;
    set_mem(k, 0, m);
    CK(record_launch(INTO(commands), k, 1, NULL, &(size_t){N / 2}, NULL, 0, NULL, NULL, &handle));
    CK(finalize(commands));
    CK(replay(0, NULL, commands, 0, NULL, NULL));
    CK(update_one(commands, (struct change){handle, .global = &(size_t){N + bad}}));
    CK(replay(0, NULL, commands, 0, NULL, NULL));
    CK(clFinish(queue));
    CK(release_commands(commands));
    CK(clReleaseKernel(k));
    CK(clReleaseMemObject(m));
}

/* The vendor's own verdict does not matter. */
static void zero_length_array(bool bad)
{
    const char *source = "struct S { int n, a[SIZE]; };\nkernel void k(global struct S *s) {}";
    cl_program p = NEW(clCreateProgramWithSource(context, 1, &source, NULL, &err));
    clBuildProgram(p, 1, &device, bad ? "-w -DSIZE=0" : "-DSIZE=1", NULL, NULL);
    CK(clReleaseProgram(p));
}

static const struct misuse_case cases[] = {
    RULE(past_a_sub_buffer, "kernel/out-of-bounds"),
    RULE(before_an_svm_allocation, "kernel/out-of-bounds"),
    RULE(past_svm_that_is_reached_through_svm, "kernel/out-of-bounds"),
    RULE(through_a_pointer_to_freed_svm, "kernel/out-of-bounds"),
    RULE(past_unified_shared_memory, "kernel/out-of-bounds"),
    RULE(past_a_buffer_after_an_update, "kernel/out-of-bounds"),
    RULE(null_argument, "kernel/null-pointer"),
    RULE(misaligned_vector, "kernel/misaligned"),
    RULE(read_only_written, "kernel/read-only"),
    RULE(write_only_read, "kernel/write-only"),
    RULE(outside_an_image, "kernel/image-out-of-bounds"),
    RULE(sampled_without_an_address_mode, "kernel/image-out-of-bounds"),
    RULE(past_what_was_mapped, "kernel/possibly-uninitialised"),
    RULE(race_between_groups, "kernel/data-race"),
    RULE(buffer_partly_written, "kernel/possibly-uninitialised"),
    RULE(left_unwritten_by_a_kernel, "kernel/possibly-uninitialised"),
    RULE(gap_copied_to_another_buffer, "kernel/possibly-uninitialised"),
    RULE(divided_by_zero, "kernel/division-by-zero"),
    RULE(zero_length_array, "param/forbidden-source"),
};

int main(int argc, char **argv)
{
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
