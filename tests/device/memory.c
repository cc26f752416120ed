/* Buffers, shared virtual memory and the lifetimes of objects. */
#include "harness.h"

#ifndef _WIN32
#include <sys/resource.h>
#endif

static unsigned char *noise(size_t size) {
    unsigned char *bytes = malloc(size);
    for (size_t i = 0; i < size; i++) bytes[i] = (unsigned char)(i * 2654435761u >> 13);
    return bytes;
}

static void expect_bytes(cl_mem buffer, const void *wanted, size_t size) {
    void *got = malloc(size);
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, got, NO_EVENTS));
    SAME(memcmp(got, wanted, size), 0);
    free(got);
}

/* From sizes that run inside the call to sizes that are split over the threads. */
static void copies_and_fills_of_every_size(void) {
    const size_t sizes[] = {384, 65536 + 384, 1 << 20, (9 << 20) + 640};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t size = sizes[i];
        unsigned char *model = noise(size), *pattern = noise(128);
        cl_mem from = CREATE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, size, model);
        cl_mem to = new_buffer(size);
        OK(clEnqueueCopyBuffer(queue, from, to, 3, 1, size - 5, NO_EVENTS));
        memmove(model + 1, model + 3, size - 5);
        model[0] = 0;
        memset(model + size - 4, 0, 4);
        expect_bytes(to, model, size);
        for (size_t length = 1; length <= 128; length *= 2) {
            OK(clEnqueueFillBuffer(queue, to, pattern, length, 128, size - 256, NO_EVENTS));
            for (size_t at = 128; at < size - 128; at++) model[at] = pattern[at % length];
            expect_bytes(to, model, size);
        }
        OK(clReleaseMemObject(from));
        OK(clReleaseMemObject(to));
    }
}

static void rectangles(void) {
    enum { ROW = 700, SLICE = ROW * 90, SIZE = SLICE * 20 };
    unsigned char *host = noise(SIZE), *model = calloc(1, SIZE), *packed = malloc(600 * 80 * 15);
    cl_mem a = new_buffer(SIZE), b = new_buffer(SIZE);
    size_t region[] = {600, 80, 15};
    OK(clEnqueueWriteBufferRect(queue, a, CL_FALSE, XYZ(1, 2, 3), XYZ(4, 5, 1), region, ROW, SLICE,
                                ROW, SLICE, host, NO_EVENTS));
    OK(clEnqueueCopyBufferRect(queue, a, b, XYZ(1, 2, 3), XYZ(9, 0, 2), region, ROW, SLICE, ROW,
                               SLICE, NO_EVENTS));
    OK(clEnqueueReadBufferRect(queue, b, CL_TRUE, XYZ(9, 0, 2), XYZ(0, 0, 0), region, ROW, SLICE, 0,
                               0, packed, NO_EVENTS));
    for (size_t z = 0; z < 15; z++)
        for (size_t y = 0; y < 80; y++) {
            unsigned char *row = host + 4 + (y + 5) * ROW + (z + 1) * SLICE;
            SAME(memcmp(packed + (z * 80 + y) * 600, row, 600), 0);
            memcpy(model + 9 + y * ROW + (z + 2) * SLICE, row, 600);
        }
    expect_bytes(b, model, SIZE);

    /* Interleaved rows do not overlap; one byte further they do. */
    OK(clEnqueueCopyBufferRect(queue, a, a, XYZ(0, 0, 0), XYZ(8, 0, 0), XYZ(8, 4, 1), 16, 0, 16, 0,
                               NO_EVENTS));
    SAME(clEnqueueCopyBufferRect(queue, a, a, XYZ(0, 0, 0), XYZ(9, 0, 0), XYZ(8, 4, 1), 16, 0, 16,
                                 0, NO_EVENTS),
         CL_MEM_COPY_OVERLAP);
    SAME(clEnqueueReadBufferRect(queue, a, CL_TRUE, XYZ(0, SIZE_MAX / 8, 0), XYZ(0, 0, 0),
                                 XYZ(16, 1, 1), 0, 0, 0, 0, packed, NO_EVENTS),
         CL_INVALID_VALUE);
}

static cl_mem part(cl_int code, cl_mem parent, cl_mem_flags flags, size_t origin, size_t size) {
    cl_buffer_region region = {origin, size};
    return CREATE_GIVES(code, clCreateSubBuffer, parent, flags, CL_BUFFER_CREATE_TYPE_REGION,
                        &region);
}

static void sub_buffers_and_maps(void) {
    static int host[256];
    cl_mem_flags flags = CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR;
    cl_mem whole = CREATE(clCreateBuffer, context, flags, sizeof host, host);
    cl_mem a = part(0, whole, CL_MEM_HOST_READ_ONLY, 128, 256), b = part(0, whole, 0, 256, 256);
    SAME(ASK(cl_mem_flags, clGetMemObjectInfo, a, CL_MEM_FLAGS), flags | CL_MEM_HOST_READ_ONLY);
    SAME(ASK(void *, clGetMemObjectInfo, a, CL_MEM_HOST_PTR), host + 32);
    part(CL_INVALID_VALUE, whole, CL_MEM_READ_WRITE, 0, 4);
    part(CL_INVALID_VALUE, whole, 0, 128, SIZE_MAX);
    part(CL_MISALIGNED_SUB_BUFFER_OFFSET, whole, 0, 4, 4);
    part(CL_INVALID_BUFFER_SIZE, whole, 0, 0, 0);
    part(CL_INVALID_MEM_OBJECT, a, 0, 0, 4);
    SAME(clEnqueueCopyBuffer(queue, a, b, 128, 0, 4, NO_EVENTS), CL_MEM_COPY_OVERLAP);
    REFUSED(CL_INVALID_OPERATION, clEnqueueMapBuffer, queue, a, 1, CL_MAP_WRITE, 0, 4, NO_EVENTS);

    int *mapped = CREATE(clEnqueueMapBuffer, queue, b, CL_TRUE, CL_MAP_WRITE, 8, 4, NO_EVENTS);
    SAME(mapped, host + 66);
    *mapped = 7;
    SAME(ASK(cl_uint, clGetMemObjectInfo, b, CL_MEM_MAP_COUNT), 1);
    OK(clEnqueueUnmapMemObject(queue, b, mapped, NO_EVENTS));
    SAME(clEnqueueUnmapMemObject(queue, b, mapped, NO_EVENTS), CL_INVALID_VALUE);
    OK(clEnqueueMigrateMemObjects(queue, 1, &a, CL_MIGRATE_MEM_OBJECT_HOST, NO_EVENTS));
    SAME(int_at(queue, a, 34), 7);
}

static char deaths[8];

static void mem_dies(cl_mem mem, void *letter) {
    TRUE(mem);
    strcat(deaths, letter);
}

static void context_dies(cl_context dead, void *letter) {
    SAME(dead, context);
    strcat(deaths, letter);
}

static void objects_outlive_their_last_release(void) {
    cl_mem whole = new_buffer(1024), inner = part(0, whole, 0, 0, 4);
    OK(clSetMemObjectDestructorCallback(whole, mem_dies, "c"));
    OK(clSetMemObjectDestructorCallback(whole, mem_dies, "b"));
    OK(clSetMemObjectDestructorCallback(inner, mem_dies, "a"));
    OK(clSetContextDestructorCallback(context, context_dies, "d"));
    SAME(ASK(cl_uint, clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT), 1);

    cl_event gate = CREATE(clCreateUserEvent, context);
    int value = 1;
    OK(clEnqueueReadBuffer(queue, inner, CL_FALSE, 0, 4, &value, 1, &gate, NULL));
    OK(clReleaseMemObject(whole));
    SAME(clReleaseMemObject(whole), CL_INVALID_MEM_OBJECT);
    OK(clReleaseMemObject(inner));
    OK(clReleaseContext(context));
    SAME(strlen(deaths), 0);

    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(queue));
    SAME(value, 0);
    SAME(strcmp(deaths, "abc"), 0);
    OK(clReleaseEvent(gate));
    OK(clReleaseCommandQueue(queue));
    EVENTUALLY(!strcmp(deaths, "abcd"));
}

static void wrong_arguments(void) {
    cl_mem buffer = new_buffer(16);
    char host[16];
    cl_context other = CREATE(clCreateContextFromType, NULL, CL_DEVICE_TYPE_ALL, NULL, NULL);
    cl_mem foreign = CREATE(clCreateBuffer, other, 0, 16, NULL);
    REFUSED(CL_INVALID_VALUE, clCreateBuffer, context, CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 4, 0);
    REFUSED(CL_INVALID_BUFFER_SIZE, clCreateBuffer, context, 0, 0, NULL);
    REFUSED(CL_INVALID_BUFFER_SIZE, clCreateBuffer, context, 0, SIZE_MAX, NULL);
    REFUSED(CL_INVALID_HOST_PTR, clCreateBuffer, context, 0, 4, host);
    REFUSED(CL_INVALID_HOST_PTR, clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, 4, NULL);
    REFUSED(CL_INVALID_PROPERTY, clCreateBufferWithProperties, context,
            ((cl_mem_properties[]){1, 1, 0}), 0, 4, NULL);
    REFUSED(CL_INVALID_CONTEXT, clCreateBuffer, (cl_context)queue, 0, 4, NULL);
    REFUSED(CL_INVALID_OPERATION, clCreatePipe, context, 0, 4, 4, NULL);
    SAME(clEnqueueReadBuffer(queue, buffer, 1, SIZE_MAX, 2, host, NO_EVENTS), CL_INVALID_VALUE);
    SAME(clEnqueueReadBuffer(queue, buffer, 1, 0, 4, NULL, NO_EVENTS), CL_INVALID_VALUE);
    SAME(clEnqueueReadBuffer(queue, NULL, 1, 0, 4, host, NO_EVENTS), CL_INVALID_MEM_OBJECT);
    SAME(clEnqueueReadBuffer(queue, foreign, 1, 0, 4, host, NO_EVENTS), CL_INVALID_CONTEXT);
    SAME(clEnqueueReadBuffer(queue, buffer, 1, 0, 4, host, 1, NULL, NULL),
         CL_INVALID_EVENT_WAIT_LIST);
    SAME(clEnqueueFillBuffer(queue, buffer, "abc", 3, 0, 3, NO_EVENTS), CL_INVALID_VALUE);
    SAME(clEnqueueFillBuffer(queue, buffer, "abc", 4, 2, 4, NO_EVENTS), CL_INVALID_VALUE);
    SAME(clGetMemObjectInfo(buffer, CL_MEM_SIZE, 1, host, NULL), CL_INVALID_VALUE);
}

static void an_allocation_that_cannot_be_met_is_an_error(void) {
    size_t largest = ASK(cl_ulong, clGetDeviceInfo, device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    cl_mem first = CREATE(clCreateBuffer, context, 0, largest, NULL);
    cl_mem second = CREATE(clCreateBuffer, context, 0, largest, NULL);
    REFUSED(CL_MEM_OBJECT_ALLOCATION_FAILURE, clCreateBuffer, context, 0, largest, NULL);
    OK(clReleaseMemObject(first));
    OK(clReleaseMemObject(second));

#ifndef _WIN32
    OK(setrlimit(RLIMIT_AS, &(struct rlimit){largest, largest}));
    REFUSED(CL_MEM_OBJECT_ALLOCATION_FAILURE, clCreateBuffer, context, 0, largest, NULL);
    SAME(clSVMAlloc(context, 0, largest, 0), NULL);
#endif
    SAME(int_at(queue, new_buffer(4), 0), 0);
}

static void shared_virtual_memory(void) {
    struct node {
        struct node *next;
        int value;
    } on_stack = {NULL, 100};
    struct node *coarse = clSVMAlloc(context, 0, sizeof *coarse, 4096);
    struct node *fine = clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER, 64, 0);
    SAME((uintptr_t)coarse % 4096, 0);
    SAME(clSVMAlloc(context, CL_MEM_SVM_ATOMICS, 64, 0), NULL);
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, coarse, &(struct node){&on_stack, 20}, 16, NO_EVENTS));
    *fine = (struct node){coarse, 3};

    cl_kernel kernel = new_kernel("struct n { global struct n *next; int value; };"
                                  "kernel void k(global struct n *first) {"
                                  "  for (global struct n *n = first->next; n; n = n->next)"
                                  "    first->value += n->value; }");
    OK(clSetKernelArgSVMPointer(kernel, 0, fine));
    OK(clEnqueueTask(queue, kernel, NO_EVENTS));
    OK(clEnqueueSVMMemFill(queue, &coarse->value, &(int){9}, 4, 4, NO_EVENTS));
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, coarse, 16, NO_EVENTS));
    SAME(fine->value, 123);
    SAME(coarse->value, 9);
    OK(clEnqueueSVMUnmap(queue, coarse, NO_EVENTS));
    SAME(clEnqueueSVMMemcpy(queue, CL_TRUE, fine, fine + 1, 32, NO_EVENTS), CL_MEM_COPY_OVERLAP);

    cl_mem buffer = CREATE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, 64, fine);
    TRUE(ASK(cl_bool, clGetMemObjectInfo, buffer, CL_MEM_USES_SVM_POINTER));
    OK(clReleaseMemObject(buffer));
    OK(clEnqueueSVMFree(queue, 2, (void *[]){coarse, fine}, NULL, NULL, NO_EVENTS));
    OK(clFinish(queue));
}

static void device_addresses(void) {
    enum { WITH_ADDRESS = 0x5000, ADDRESS = 0x5001 };
    cl_int (*set_pointer)(cl_kernel, cl_uint, cl_ulong) =
        clGetExtensionFunctionAddressForPlatform(platform, "clSetKernelArgDevicePointerEXT");
    cl_mem_properties properties[] = {WITH_ADDRESS, CL_TRUE, 0};
    cl_mem buffer = CREATE(clCreateBufferWithProperties, context, properties, 0, 256, NULL);
    cl_kernel kernel = new_kernel("kernel void k(global int *p) { p[1] = 5; }");
    OK(set_pointer(kernel, 0, ASK(cl_ulong, clGetMemObjectInfo, part(0, buffer, 0, 128, 8), ADDRESS)));
    OK(clEnqueueTask(queue, kernel, NO_EVENTS));
    SAME(int_at(queue, buffer, 33), 5);
    kernel = new_kernel("kernel void k(local int *p, ulong n) {}");
    for (int index = 0; index < 3; index++) SAME(set_pointer(kernel, index, 64), CL_INVALID_ARG_INDEX);
    SAME(clGetMemObjectInfo(new_buffer(4), ADDRESS, 0, NULL, NULL), CL_INVALID_OPERATION);
}

CASES(CASE(copies_and_fills_of_every_size), CASE(rectangles), CASE(sub_buffers_and_maps),
      CASE(objects_outlive_their_last_release), CASE(wrong_arguments),
      CASE(an_allocation_that_cannot_be_met_is_an_error), CASE(shared_virtual_memory),
      CASE(device_addresses))
