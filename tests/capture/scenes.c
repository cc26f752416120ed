/* Applications to capture. Each checks its own results, and reads them so that a replay can. */
#include "../device/harness.h"

#include <signal.h>
#include <sys/stat.h>

enum { N = 1024 };

static const char *ADD = "kernel void k(global int *a, global const int *b) {"
                         "  size_t i = get_global_id(0); a[i] = a[i] * 3 + b[i]; }";

static int *counting(int from) {
    int *values = aligned_alloc(4096, 4 * N);
    for (int i = 0; i < N; i++) values[i] = from + i;
    return values;
}

static cl_mem buffer_of(cl_mem_flags flags, int *values) {
    return CREATE(clCreateBuffer, context, flags, 4 * N, values);
}

static void run(cl_kernel kernel, size_t items) {
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, NO_EVENTS));
}

static cl_kernel adding(cl_mem a, cl_mem b) {
    cl_kernel kernel = new_kernel(ADD);
    SET(kernel, 0, a);
    SET(kernel, 1, b);
    return kernel;
}

static void read_all(cl_mem buffer) {
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4 * N, counting(0), NO_EVENTS));
}

static void transfers(void) {
    cl_mem a = buffer_of(CL_MEM_COPY_HOST_PTR, counting(1)), b = new_buffer(4 * N);
    cl_mem half = CREATE(clCreateSubBuffer, a, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){2 * N, 2 * N});
    int *host = counting(500);
    OK(clEnqueueWriteBufferRect(queue, b, CL_FALSE, XYZ(8, 1, 0), XYZ(4, 2, 0), XYZ(16, 5, 1), 64, 0, 32, 0, host, NO_EVENTS));
    OK(clEnqueueCopyBuffer(queue, a, b, 40, 1000, 80, NO_EVENTS));
    OK(clEnqueueCopyBufferRect(queue, b, a, XYZ(0, 0, 0), XYZ(4, 1, 0), XYZ(24, 6, 1), 64, 0, 128, 0, NO_EVENTS));
    OK(clEnqueueFillBuffer(queue, b, &(int){7}, 4, 1600, 40, NO_EVENTS));
    SAME(clEnqueueFillBuffer(queue, b, &(int){9}, 4, 4, 4 * N, NO_EVENTS), CL_INVALID_VALUE);
    run(adding(half, b), N / 2);
    /* The write's data exists only once the read has run. */
    OK(clEnqueueReadBuffer(queue, a, CL_FALSE, 0, 4 * N, host, NO_EVENTS));
    OK(clEnqueueWriteBuffer(queue, b, CL_FALSE, 0, 4 * N, host, NO_EVENTS));
    SAME(int_at(queue, b, N / 2 + 400), 3 * (N / 2 + 401) + 7);
    read_all(b);
}

static void maps_and_host_pointers(void) {
    int *host = counting(0);
    cl_mem a = buffer_of(CL_MEM_USE_HOST_PTR, host), b = buffer_of(CL_MEM_ALLOC_HOST_PTR, NULL);
    cl_kernel kernel = adding(a, b);
    for (int round = 1; round <= 2; round++) {
        int *mapped = CREATE(clEnqueueMapBuffer, queue, b, CL_TRUE, CL_MAP_WRITE, 0, 4 * N, NO_EVENTS);
        for (int i = 0; i < N; i++) mapped[i] = round;
        OK(clEnqueueUnmapMemObject(queue, b, mapped, NO_EVENTS));
        host[5] = 100 * round;
        run(kernel, N);
        run(kernel, N);
        mapped = CREATE(clEnqueueMapBuffer, queue, a, CL_TRUE, CL_MAP_READ, 0, 4 * N, NO_EVENTS);
        SAME(mapped[5], 904 * round);
        OK(clEnqueueUnmapMemObject(queue, a, mapped, NO_EVENTS));
        OK(clFinish(queue));
    }
}

static void user_events(void) {
    cl_command_queue other = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem a = buffer_of(CL_MEM_COPY_HOST_PTR, counting(0)), b = new_buffer(4 * N);
    cl_event gate = CREATE(clCreateUserEvent, context), written, added;
    int *late = counting(0), *result = counting(0);
    OK(clEnqueueWriteBuffer(other, b, CL_FALSE, 0, 4 * N, late, 1, &gate, &written));
    OK(clEnqueueNDRangeKernel(other, adding(a, b), 1, NULL, XYZ(N, 1, 1), NULL, 1, &written, &added));
    OK(clEnqueueReadBuffer(other, a, CL_FALSE, 0, 4 * N, result, 1, &added, NULL));
    OK(clEnqueueFillBuffer(queue, a, &(int){10}, 4, 0, 4 * N, NO_EVENTS));
    OK(clFinish(queue));
    late[3] = 1000;
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(other));
    SAME(result[3], 1030);
}

static atomic_int has_called_back;

static void CL_CALLBACK launch_again(cl_event event, cl_int status, void *kernel) {
    (void)event, (void)status;
    run(kernel, N);
    has_called_back = 1;
}

static void calls_in_callbacks(void) {
    cl_mem a = buffer_of(CL_MEM_COPY_HOST_PTR, counting(0));
    cl_kernel kernel = adding(a, new_buffer(4 * N));
    cl_event first = launch(queue, kernel, N, 0);
    OK(clFinish(queue));
    OK(clSetEventCallback(first, CL_COMPLETE, launch_again, kernel));
    EVENTUALLY(has_called_back);
    SAME(int_at(queue, a, 2), 18);
}

static void images(void) {
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 12, .image_height = 8};
    cl_mem target = CREATE(clCreateImage, context, 0, &format, &desc, NULL), bytes = new_buffer(4 * N);
    desc.image_row_pitch = 64;
    cl_mem source = CREATE(clCreateImage, context, CL_MEM_COPY_HOST_PTR, &format, &desc, counting(77));
    cl_sampler sampler = CREATE(clCreateSampler, context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST);
    cl_kernel kernel = new_kernel("kernel void k(read_only image2d_t a, sampler_t s, write_only image2d_t b) {"
                                  "  int2 at = (int2)(get_global_id(0), get_global_id(1));"
                                  "  write_imagef(b, at, read_imagef(a, s, at + 1).yxzw); }");
    SET(kernel, 0, source);
    SET(kernel, 1, sampler);
    SET(kernel, 2, target);
    OK(clEnqueueFillImage(queue, source, (float[]){1, 0, 1, 0}, XYZ(2, 2, 0), XYZ(3, 2, 1), NO_EVENTS));
    OK(clEnqueueWriteImage(queue, source, CL_TRUE, XYZ(6, 5, 0), XYZ(2, 2, 1), 16, 0, counting(9), NO_EVENTS));
    OK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, XYZ(12, 8, 1), NULL, NO_EVENTS));
    OK(clEnqueueCopyImageToBuffer(queue, target, bytes, XYZ(1, 1, 0), XYZ(10, 7, 1), 16, NO_EVENTS));
    SAME(int_at(queue, bytes, 4), 0xffff00);
    read_all(bytes);
}

struct node {
    struct node *next;
    long value;
};

static void pointers_in_svm(void) {
    cl_svm_mem_flags fine = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER;
    struct node *head = clSVMAlloc(context, fine, 64, 0), *tail = clSVMAlloc(context, CL_MEM_READ_WRITE, 64, 0);
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, tail, 64, NO_EVENTS));
    memset(tail, 0, 64);
    tail[1].value = 20;
    OK(clEnqueueSVMUnmap(queue, tail, NO_EVENTS));
    cl_kernel kernel = new_kernel("typedef struct node { global struct node *next; long value; } node;"
                                  "kernel void k(global node *n) { n->next->value += n->value; }");
    OK(clSetKernelArgSVMPointer(kernel, 0, head + 1));
    OK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof tail, &tail));
    for (long value = 1; value <= 2; value++) {
        head[1] = (struct node){tail + 1, value};
        run(kernel, 1);
        OK(clFinish(queue));
    }
    struct node copies[2];
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, &copies[0], head + 1, sizeof *copies, NO_EVENTS));
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, &copies[1], tail + 1, sizeof *copies, NO_EVENTS));
    SAME(copies[1].value, 23);
}

/* Such buffers are reached through an argument, and through a pointer in another buffer. */
static void device_addresses(void) {
    enum { WITH_ADDRESS = 0x5000, ADDRESS = 0x5001, REACHABLE = 0x5002 };
    cl_int (*set_pointer)(cl_kernel, cl_uint, cl_ulong) =
        clGetExtensionFunctionAddressForPlatform(platform, "clSetKernelArgDevicePointerEXT");
    cl_mem_properties properties[] = {WITH_ADDRESS, CL_TRUE, 0};
    cl_kernel kernel = new_kernel("kernel void k(global int *a, global ulong *link) { *a += *(global int *)*link; }");
    for (int round = 0; round < 2; round++) {
        int *used = counting(100);
        cl_mem a = CREATE(clCreateBufferWithProperties, context, properties, CL_MEM_COPY_HOST_PTR, 4 * N, counting(0));
        cl_mem b = CREATE(clCreateBufferWithProperties, context, properties, CL_MEM_USE_HOST_PTR, 4 * N, used);
        cl_ulong link = ASK(cl_ulong, clGetMemObjectInfo, b, ADDRESS) + 4 * round;
        OK(set_pointer(kernel, 0, ASK(cl_ulong, clGetMemObjectInfo, a, ADDRESS) + 4 * 7));
        cl_mem links = CREATE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, sizeof link, &link);
        SET(kernel, 1, links);
        OK(clSetKernelExecInfo(kernel, REACHABLE, sizeof link, &link));
        run(kernel, 1);
        SAME(int_at(queue, a, 7), 107 + round);
        OK(clReleaseMemObject(a));
        OK(clReleaseMemObject(b));
    }
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    TRUE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* The headers are gone by the time of the replay, and the binary is for this device alone. */
static void headers_links_and_binaries(void) {
    mkdir("folder", 0700);
    write_file("folder/one.h", "#pragma once\n#include \"two.h\"\n/*\n#include \"two.h\"\n*/\nconstant int one = 1;");
    write_file("folder/two.h", "#ifndef TWO\n#define TWO 2\n#include \"one.h\"\n#endif\n");
    const char *options = "-I folder -D NAME=two.h", *name = "given.h";
    cl_program header = from_source("int triple(int x);");
    cl_program units[] = {
        from_source("int triple(int x) { return 3 * x; }"),
        from_source("#define TEXT_(x) #x\n#define TEXT(x) TEXT_(x)\n#include <one.h>\n#include TEXT(NAME)\n"
                    "#if 0\n#include \"one.h\"\n#endif\n#include \"given.h\"\n"
                    "kernel void k(global int *a) { a[0] = triple(one + TWO) + 100 * __LINE__; }"),
    };
    for (int i = 0; i < 2; i++) OK(clCompileProgram(units[i], 0, NULL, options, 1, &header, &name, NULL, NULL));
    cl_program linked = CREATE(clLinkProgram, context, 0, NULL, "", 2, units, NULL, NULL);
    size_t size = ASK(size_t, clGetProgramInfo, linked, CL_PROGRAM_BINARY_SIZES);
    const unsigned char *binary = malloc(size);
    OK(clGetProgramInfo(linked, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    OK(clReleaseProgram(linked));
    cl_program loaded = CREATE(clCreateProgramWithBinary, context, 1, &device, &size, &binary, NULL);
    OK(clBuildProgram(loaded, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel;
    OK(clCreateKernelsInProgram(loaded, 1, &kernel, NULL));
    cl_mem a = new_buffer(4);
    SET(kernel, 0, a);
    run(kernel, 1);
    SAME(int_at(queue, a, 0), 909);
    TRUE(!unlink("folder/one.h") && !unlink("folder/two.h"));
}

static void *work_alone(void *seed) {
    cl_command_queue own = new_queue(0);
    cl_mem b = buffer_of(CL_MEM_COPY_HOST_PTR, counting((int)(intptr_t)seed));
    cl_kernel kernel = adding(b, b);
    for (int round = 0; round < 25; round++) {
        cl_mem a = buffer_of(CL_MEM_COPY_HOST_PTR, counting(round));
        SET(kernel, 0, a);
        OK(clReleaseEvent(launch(own, kernel, N, 0)));
        SAME(int_at(own, a, 0), 3 * round + (intptr_t)seed);
        OK(clReleaseMemObject(a));
    }
    return NULL;
}

static void threads(void) {
    pthread_t all[4];
    for (intptr_t i = 0; i < 4; i++) pthread_create(&all[i], NULL, work_alone, (void *)i);
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
}

/* Runs the kernel in $SOURCE, with a number that counts its five launches. */
static void given_kernel(void) {
    float *values = malloc(4 * N);
    for (int i = 0; i < N; i++) values[i] = 1 + i / 64.0f;
    cl_mem a = CREATE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, 4 * N, values);
    cl_kernel kernel = new_kernel(getenv("SOURCE"));
    SET(kernel, 0, a);
    for (int number = 1; number <= 5; number++) {
        SET(kernel, 1, number);
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, XYZ(N / 8, 1, 1), XYZ(16, 1, 1), NO_EVENTS));
        if (getenv("DIES") && number == 3) raise(SIGKILL);
    }
    OK(clEnqueueReadBuffer(queue, a, CL_TRUE, 0, 4 * N, values, NO_EVENTS));
    FILE *file = fopen("result", "wb");
    TRUE(fwrite(values, 4, N, file) == N && fclose(file) == 0);
}

static void same_upload(void) {
    enum { SIZE = 1 << 20 };
    int *values = malloc(SIZE);
    for (int i = 0; i < SIZE / 4; i++) values[i] = 9 * i;
    cl_mem a = new_buffer(SIZE);
    for (int i = 0; i < 20; i++) OK(clEnqueueWriteBuffer(queue, a, CL_TRUE, 0, SIZE, values, NO_EVENTS));
    SAME(int_at(queue, a, 9), 81);
}

/* The first launch outlasts the capture's patience, and might write any allocation. */
static void write_beside_a_slow_launch(void) {
    cl_svm_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS;
    volatile int *flag = clSVMAlloc(context, flags, 4, 0);
    int *input = clSVMAlloc(context, flags, 4, 0);
    *flag = *input = 0;
    cl_mem out = new_buffer(4);
    /* A replay has nobody to set the flag, so there the launch must end by itself. */
    cl_kernel slow = new_kernel("kernel void k(volatile global int *flag, ulong address) {"
                                "  if ((ulong)flag == ~address) while (!*flag); }");
    OK(clSetKernelArgSVMPointer(slow, 0, (int *)flag));
    SET(slow, 1, (cl_ulong){~(cl_ulong)flag});
    OK(clSetKernelExecInfo(slow, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof input, &input));
    cl_kernel copy = new_kernel("kernel void k(global int *out, global int *in) { *out = *in; }");
    SET(copy, 0, out);
    OK(clSetKernelArgSVMPointer(copy, 1, input));
    run(slow, 1);
    *input = 11;
    *flag = 1;
    run(copy, 1);
    SAME(int_at(queue, out, 0), 11);
}

CASES(CASE(write_beside_a_slow_launch), CASE(transfers), CASE(maps_and_host_pointers), CASE(user_events), CASE(calls_in_callbacks), CASE(images),
      CASE(pointers_in_svm), CASE(device_addresses),
      CASE(headers_links_and_binaries), CASE(threads), CASE(given_kernel), CASE(same_upload))
