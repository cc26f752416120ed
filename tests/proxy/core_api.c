/*
 * Checks the results of the core API on one device. A vendor must pass it isolated as in process.
 *
 *   core_api [PLATFORM [CHECK]]
 *
 * PLATFORM is a part of a platform's name. Prints a line for each check, and "all passed".
 */
#include "check.h"

#ifdef _WIN32
#define aligned_alloc(alignment, size) _aligned_malloc(size, alignment)
#define aligned_free _aligned_free
#else
#define aligned_free free
#endif

enum { N = 1024, BYTES = N * sizeof(unsigned) };

static const char source[] =
    "kernel void add(global uint *p, uint n) { p[get_global_id(0)] += n; }\n"
    "kernel void say(int n) { printf(\"kernel says %d\\n\", n); }\n"
    "kernel void follow(global ulong *p) { *(global uint *)p[0] += 5; }\n"
    "#ifdef __IMAGE_SUPPORT__\n"
    "kernel void pick(read_only image2d_t i, sampler_t s, global uint *p)\n"
    "{ p[0] = read_imageui(i, s, (int2)(3, 2)).x; }\n"
    "#endif\n";

static cl_program program;
static bool absent; /* set by a check whose feature the device lacks */

static cl_mem buffer_of(size_t count, unsigned seed)
{
    unsigned *words = fill(malloc(count * 4), count, seed);
    cl_mem buffer = MADE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, count * 4, words);
    free(words);
    return buffer;
}

/* Checks a buffer's contents, and releases it. */
static void expect(cl_mem buffer, size_t count, unsigned seed)
{
    unsigned *words = malloc(count * 4);
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, count * 4, words, NO_EVENTS));
    TRUE(holds(words, count, seed));
    free(words);
    OK(clReleaseMemObject(buffer));
}

static void add(cl_mem buffer, size_t count, unsigned n)
{
    cl_kernel kernel = MADE(clCreateKernel, program, "add");
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    OK(clSetKernelArg(kernel, 1, sizeof n, &n));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, NO_EVENTS));
    OK(clReleaseKernel(kernel));
}

static void queries(void)
{
    cl_mem buffer = buffer_of(N, 0);
    cl_kernel kernel = MADE(clCreateKernel, program, "add");
    EQUAL(INFO(void *, clGetDeviceInfo, device, CL_DEVICE_PLATFORM), platform);
    EQUAL(INFO(void *, clGetContextInfo, context, CL_CONTEXT_DEVICES), device);
    EQUAL(INFO(void *, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT), context);
    EQUAL(INFO(void *, clGetMemObjectInfo, buffer, CL_MEM_CONTEXT), context);
    EQUAL(INFO(void *, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM), program);
    OK(clRetainMemObject(buffer));
    EQUAL(INFO(cl_uint, clGetMemObjectInfo, buffer, CL_MEM_REFERENCE_COUNT), 2);
    OK(clReleaseMemObject(buffer));

    cl_context_properties properties[3];
    OK(clGetContextInfo(context, CL_CONTEXT_PROPERTIES, sizeof properties, properties, NULL));
    EQUAL(properties[1], platform);
    cl_context other = MADE(clCreateContextFromType, properties, CL_DEVICE_TYPE_ALL, NULL, NULL);
    cl_device_id devices[64];
    OK(clGetContextInfo(other, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL));
    EQUAL(devices[0], device);
    OK(clReleaseContext(other));
    char small[1];
    EQUAL(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof small, small, NULL), CL_INVALID_VALUE);
    OK(clReleaseKernel(kernel));
    OK(clReleaseMemObject(buffer));
}

static void transfers(void)
{
    for (size_t count = 1; count < 6000000; count = count * 13 + 2) {
        unsigned *words = fill(malloc(count * 4), count, 7);
        cl_mem from = MADE(clCreateBuffer, context, 0, count * 4, NULL), to = buffer_of(count, 0);
        OK(clEnqueueWriteBuffer(queue, from, CL_TRUE, 0, count * 4, words, NO_EVENTS));
        OK(clEnqueueCopyBuffer(queue, from, to, 0, 0, count * 4, NO_EVENTS));
        EQUAL(clEnqueueReadBuffer(queue, to, CL_TRUE, 4, count * 4, words, NO_EVENTS),
              CL_INVALID_VALUE);
        expect(to, count, 7);
        unsigned nine = 9;
        OK(clEnqueueFillBuffer(queue, from, &nine, 4, 0, count * 4, NO_EVENTS));
        OK(clEnqueueReadBuffer(queue, from, CL_FALSE, 0, count * 4, words, NO_EVENTS));
        OK(clFinish(queue));
        TRUE(words[0] == 9 && words[count - 1] == 9);
        OK(clReleaseMemObject(from));
        free(words);
    }
}

static void rectangles(void)
{
    unsigned host[4][8][16], before[4][8][16];
    cl_mem buffer = buffer_of(N, 0);
    size_t in_buffer[] = {8, 1, 1}, in_host[] = {4, 2, 1}, region[] = {20, 3, 2};
    memset(host, 0xEE, sizeof host);
    OK(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, in_buffer, in_host, region, 128, 1024, 64,
                               512, host, NO_EVENTS));
    for (size_t i = 0; i < 512; i++) {
        size_t x = i % 16 - 1, y = i / 16 % 8 - 2, z = i / 128 - 1;
        bool inside = x < 5 && y < 3 && z < 2;
        EQUAL(host[i / 128][i / 16 % 8][i % 16],
              inside ? pattern(0, (z + 1) * 256 + (y + 1) * 32 + x + 2) : 0xEEEEEEEE);
    }
    memcpy(before, host, sizeof host);
    cl_mem copy = buffer_of(N, 1);
    OK(clEnqueueWriteBufferRect(queue, copy, CL_TRUE, in_buffer, in_host, region, 0, 0, 64, 512,
                                host, NO_EVENTS));
    memset(host, 0xEE, sizeof host);
    OK(clEnqueueReadBufferRect(queue, copy, CL_TRUE, in_buffer, in_host, region, 0, 0, 64, 512,
                               host, NO_EVENTS));
    OK(memcmp(before, host, sizeof host));
    OK(clReleaseMemObject(buffer));
    OK(clReleaseMemObject(copy));
}

static void maps(void)
{
    const cl_mem_flags kinds[] = {0, CL_MEM_ALLOC_HOST_PTR, CL_MEM_USE_HOST_PTR,
                                  CL_MEM_COPY_HOST_PTR};
    for (size_t i = 0; i < 8; i++) {
        size_t count = i < 4 ? N : N * N;
        cl_mem_flags flags = CL_MEM_READ_WRITE | kinds[i % 4];
        unsigned *own = aligned_alloc(4096, count * 4), *used = i % 4 == 2 ? own : NULL;
        cl_mem buffer = MADE(clCreateBuffer, context, flags, count * 4,
                             i % 4 >= 2 ? fill(own, count, 1) : NULL);
        EQUAL(INFO(cl_mem_flags, clGetMemObjectInfo, buffer, CL_MEM_FLAGS), flags);
        EQUAL(INFO(void *, clGetMemObjectInfo, buffer, CL_MEM_HOST_PTR), used);

        unsigned *view =
            MADE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, count * 4, NO_EVENTS);
        TRUE((!used || view == used) && (i % 4 < 2 || holds(view, count, 1)));
        OK(clEnqueueUnmapMemObject(queue, buffer, fill(view, count, 2), NO_EVENTS));
        add(buffer, count, 3);

        cl_buffer_region part = {2048, 1024};
        cl_mem sub = MADE(clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &part);
        EQUAL(INFO(void *, clGetMemObjectInfo, sub, CL_MEM_ASSOCIATED_MEMOBJECT), buffer);
        view = MADE(clEnqueueMapBuffer, queue, sub, CL_FALSE, CL_MAP_READ, 64, 512, NO_EVENTS);
        OK(clFinish(queue));
        TRUE((!used || view == used + 528) && holds(view, 128, pattern(5, 528)));
        OK(clEnqueueUnmapMemObject(queue, sub, view, NO_EVENTS));
        OK(clReleaseMemObject(sub));
        expect(buffer, count, 5);
        OK(clFinish(queue));
        aligned_free(own);
    }
}

/* Data that does not exist yet when its command is enqueued. */
static void late_data(void)
{
    unsigned words[N] = {0};
    cl_mem from = buffer_of(N, 3), to = buffer_of(N, 0);
    add(from, N, 1);
    OK(clEnqueueReadBuffer(queue, from, CL_FALSE, 0, BYTES, words, NO_EVENTS));
    OK(clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, BYTES, words, NO_EVENTS));
    expect(to, N, 4);
    TRUE(holds(words, N, 4));

    cl_event ready = MADE(clCreateUserEvent, context);
    unsigned *view =
        MADE(clEnqueueMapBuffer, queue, from, CL_TRUE, CL_MAP_WRITE, 0, BYTES, NO_EVENTS);
    OK(clEnqueueUnmapMemObject(queue, from, view, 1, &ready, NULL));
    fill(view, N, 8);
    OK(clSetUserEventStatus(ready, CL_COMPLETE));
    expect(from, N, 8);
    OK(clReleaseEvent(ready));
}

/* Long transfers take other paths. Later commands must not overtake them. */
static void long_transfers(void)
{
    size_t count = 3 << 20;
    unsigned *sent = malloc(count * 4), *got = malloc(count * 4);
    cl_mem buffer = buffer_of(count, 0);
    for (cl_bool blocking = 0; blocking <= 1; blocking++) {
        cl_event read;
        add(buffer, count, 100);
        OK(clEnqueueWriteBuffer(queue, buffer, blocking, 0, count * 4, fill(sent, count, blocking),
                                NO_EVENTS));
        add(buffer, count, 2);
        OK(clEnqueueReadBuffer(queue, buffer, blocking, 4096, count * 4 - 4096, got, 0, NULL,
                               &read));
        TRUE(!blocking || status_of(read) == CL_COMPLETE);
        add(buffer, count, 4);
        OK(clFinish(queue));
        TRUE(holds(got, count - 1024, pattern(blocking + 2, 1024)));
        EQUAL(INFO(cl_uint, clGetEventInfo, read, CL_EVENT_COMMAND_TYPE), CL_COMMAND_READ_BUFFER);
        cl_ulong start = INFO(cl_ulong, clGetEventProfilingInfo, read, CL_PROFILING_COMMAND_START);
        cl_ulong end = INFO(cl_ulong, clGetEventProfilingInfo, read, CL_PROFILING_COMMAND_END);
        TRUE(start + 10000 < end ||
             !INFO(size_t, clGetDeviceInfo, device, CL_DEVICE_PROFILING_TIMER_RESOLUTION));
        OK(clReleaseEvent(read));
    }
    expect(buffer, count, 7);
    free(sent);
    free(got);
}

static atomic_int calls;

static void CL_CALLBACK on_read(cl_event event UNUSED, cl_int status, void *words)
{
    TRUE(status == CL_COMPLETE && holds(words, N, 6));
    calls++;
}

static void *complete_later(void *event)
{
    usleep(20000);
    OK(clSetUserEventStatus(event, CL_COMPLETE));
    return NULL;
}

static void events(void)
{
    unsigned words[N] = {0};
    cl_mem buffer = buffer_of(N, 6);
    cl_event user = MADE(clCreateUserEvent, context), read, marker;
    OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, words, 1, &user, &read));
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
    OK(clSetEventCallback(read, CL_COMPLETE, on_read, words));
    OK(clSetEventCallback(marker, CL_COMPLETE, on_read, words));
    TRUE(status_of(read) > CL_COMPLETE);

    pthread_t thread;
    OK(pthread_create(&thread, NULL, complete_later, user));
    OK(clWaitForEvents(1, &marker));
    TRUE(holds(words, N, 6));
    SOON(calls == 2);
    OK(pthread_join(thread, NULL));
    EQUAL(INFO(void *, clGetEventInfo, read, CL_EVENT_COMMAND_QUEUE), queue);
    EQUAL(INFO(cl_uint, clGetEventInfo, read, CL_EVENT_COMMAND_TYPE), CL_COMMAND_READ_BUFFER);
    cl_ulong queued = INFO(cl_ulong, clGetEventProfilingInfo, read, CL_PROFILING_COMMAND_QUEUED);
    TRUE(queued < INFO(cl_ulong, clGetEventProfilingInfo, read, CL_PROFILING_COMMAND_END));
    OK(clReleaseEvent(read));

    memset(words, 0, BYTES);
    OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, words, 0, NULL, &read));
    OK(clFlush(queue));
    SOON(status_of(read) == CL_COMPLETE);
    TRUE(holds(words, N, 6));
    OK(clReleaseEvent(read) | clReleaseEvent(marker) | clReleaseEvent(user));
    OK(clReleaseMemObject(buffer));
}

static void CL_CALLBACK on_destroyed(cl_mem buffer UNUSED, void *turn)
{
    EQUAL(calls++, (size_t)turn);
}

static void destructors(void)
{
    cl_mem buffer = buffer_of(N * N, 0);
    OK(clSetMemObjectDestructorCallback(buffer, on_destroyed, (void *)1));
    OK(clSetMemObjectDestructorCallback(buffer, on_destroyed, (void *)0));
    EQUAL(calls, 0);
    OK(clReleaseMemObject(buffer));
    SOON(calls == 2);
}

/* A launch that repeats a good one must still be refused when it is bad. */
static void launches(void)
{
    cl_mem buffer = buffer_of(N, 0);
    cl_kernel kernel = MADE(clCreateKernel, program, "add");
    size_t count = N, huge = (size_t)1 << 24;
    EQUAL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, NO_EVENTS),
          CL_INVALID_KERNEL_ARGS);
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    for (unsigned n = 1; n <= 10000; n++) {
        cl_event event;
        OK(clSetKernelArg(kernel, 1, sizeof n, &n));
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, &event));
        if (n % 2500 == 0)
            OK(clWaitForEvents(1, &event));
        OK(clReleaseEvent(event));
    }
    EQUAL(clSetKernelArg(kernel, 1, 2, &count), CL_INVALID_ARG_SIZE);
    EQUAL(clSetKernelArg(kernel, 2, 4, &count), CL_INVALID_ARG_INDEX);
    TRUE(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &huge, &huge, NO_EVENTS) < 0);
    OK(clReleaseKernel(kernel));
    expect(buffer, N, 50005000);
}

static void CL_CALLBACK on_built(cl_program built UNUSED, void *user UNUSED) { calls++; }

static void programs(void)
{
    size_t size = INFO(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    unsigned char *binary = malloc(size);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_int status = 1;
    cl_program again = MADE(clCreateProgramWithBinary, context, 1, &device, &size,
                            (const unsigned char **)&binary, &status);
    OK(status);
    OK(clBuildProgram(again, 0, NULL, NULL, on_built, NULL));
    SOON(calls == 1);
    cl_kernel kernels[8];
    cl_uint count;
    OK(clCreateKernelsInProgram(again, 8, kernels, &count));
    TRUE(count >= 3);
    while (count--)
        OK(clReleaseKernel(kernels[count]));
    free(binary);

    const char *name = "seven.h", *header = "#define SEVEN 7\n", *bad = "kernel void k() { oops; }";
    const char *text = "#include \"seven.h\"\nkernel void add(global uint *p, uint n) { "
                       "p[get_global_id(0)] += SEVEN; }";
    cl_program included = MADE(clCreateProgramWithSource, context, 1, &header, NULL);
    cl_program object = MADE(clCreateProgramWithSource, context, 1, &text, NULL), whole = program;
    OK(clCompileProgram(object, 0, NULL, "", 1, &included, &name, NULL, NULL));
    program = MADE(clLinkProgram, context, 0, NULL, "", 1, &object, NULL, NULL);
    cl_mem buffer = buffer_of(N, 0);
    add(buffer, N, 0);
    expect(buffer, N, 7);
    OK(clReleaseProgram(program));
    program = whole;

    static char log[1 << 16];
    cl_program broken = MADE(clCreateProgramWithSource, context, 1, &bad, NULL);
    EQUAL(clBuildProgram(broken, 0, NULL, "", NULL, NULL), CL_BUILD_PROGRAM_FAILURE);
    OK(clGetProgramBuildInfo(broken, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
    TRUE(strstr(log, "oops"));
    OK(clReleaseProgram(again) | clReleaseProgram(included) | clReleaseProgram(object) |
       clReleaseProgram(broken));
}

/* It goes to where standard output is now, not where it was at the start. */
static void kernel_printf(void)
{
    char text[64] = "";
    int n = 42, saved = dup(1);
    size_t one = 1;
    FILE *file = tmpfile();
    cl_kernel kernel = MADE(clCreateKernel, program, "say");
    OK(clSetKernelArg(kernel, 0, sizeof n, &n));
    dup2(fileno(file), 1);
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, NO_EVENTS));
    OK(clFinish(queue));
    fflush(stdout);
    dup2(saved, 1);
    rewind(file);
    TRUE(fread(text, 1, sizeof text - 1, file) > 0);
    OK(strcmp(text, "kernel says 42\n"));
    OK(clReleaseKernel(kernel));
}

static void images(void)
{
    if ((absent = !INFO(cl_bool, clGetDeviceInfo, device, CL_DEVICE_IMAGE_SUPPORT)))
        return;
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    for (int use = 0; use <= 1; use++) {
        static _Alignas(4096) unsigned own[8][64];
        unsigned got[3][7] = {{0}};
        cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                              .image_width = 10,
                              .image_height = 8,
                              .image_row_pitch = sizeof *own};
        cl_mem_flags flags = use ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR;
        cl_mem image = MADE(clCreateImage, context, flags, &format, &desc, fill(*own, 8 * 64, 0));
        size_t origin[] = {2, 1, 0}, region[] = {5, 3, 1}, pitch, one = 1;
        OK(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, sizeof *got, 0, got,
                              NO_EVENTS));
        TRUE(holds(got[2], 5, pattern(0, 3 * 64 + 2)) && got[1][5] == 0);

        got[1][1] = 77;
        OK(clEnqueueWriteImage(queue, image, CL_TRUE, origin, region, sizeof *got, 0, got,
                               NO_EVENTS));
        unsigned *view = MADE(clEnqueueMapImage, queue, image, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                              origin, region, &pitch, NULL, NO_EVENTS);
        TRUE(!use || (view == &own[1][2] && pitch == sizeof *own));
        EQUAL(view[pitch / 4 + 1]++, 77);
        OK(clEnqueueUnmapMemObject(queue, image, view, NO_EVENTS));

        cl_sampler sampler =
            MADE(clCreateSampler, context, CL_FALSE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST);
        cl_kernel kernel = MADE(clCreateKernel, program, "pick");
        cl_mem result = buffer_of(1, 0);
        OK(clSetKernelArg(kernel, 0, sizeof image, &image));
        OK(clSetKernelArg(kernel, 1, sizeof sampler, &sampler));
        OK(clSetKernelArg(kernel, 2, sizeof result, &result));
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, NO_EVENTS));
        expect(result, 1, 78);
        OK(clReleaseKernel(kernel) | clReleaseSampler(sampler) | clReleaseMemObject(image));
    }
}

/* The kernel follows a pointer that the application stored. */
static void shared_virtual_memory(void)
{
    cl_device_svm_capabilities svm = 0;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
    if ((absent = !svm))
        return;
    unsigned *data = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0), words[N];
    unsigned **link = clSVMAlloc(context, CL_MEM_READ_WRITE, sizeof *link, 0);
    TRUE(data && link);
    OK(clEnqueueSVMMemcpy(queue, CL_FALSE, data, fill(words, N, 1), BYTES, NO_EVENTS));
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, link, sizeof *link, NO_EVENTS));
    *link = data + 9;
    OK(clEnqueueSVMUnmap(queue, link, NO_EVENTS));

    size_t one = 1;
    cl_kernel kernel = MADE(clCreateKernel, program, "follow");
    OK(clSetKernelArgSVMPointer(kernel, 0, link));
    OK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof data, &data));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, NO_EVENTS));
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, data, BYTES, NO_EVENTS));
    TRUE(holds(data, 9, 1) && data[9] == pattern(6, 9));
    OK(clEnqueueSVMUnmap(queue, data, NO_EVENTS));
    OK(clEnqueueSVMMemFill(queue, data, &(unsigned){3}, 4, BYTES, NO_EVENTS));
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, words, data, BYTES, NO_EVENTS));
    TRUE(words[0] == 3 && words[N - 1] == 3);
    OK(clEnqueueSVMFree(queue, 1, (void **)&data, NULL, NULL, NO_EVENTS));
    OK(clFinish(queue));
    clSVMFree(context, link);
    OK(clReleaseKernel(kernel));
}

static void *work(void *argument)
{
    unsigned seed = (unsigned)(size_t)argument, one = 1, words[N];
    size_t count = N;
    cl_command_queue own = MADE(clCreateCommandQueue, context, device, 0);
    cl_kernel kernel = MADE(clCreateKernel, program, "add");
    for (unsigned round = 0; round < 100; round++) {
        cl_mem buffer = buffer_of(N, seed + round);
        OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        OK(clSetKernelArg(kernel, 1, sizeof one, &one));
        OK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &count, NULL, NO_EVENTS));
        OK(clEnqueueReadBuffer(own, buffer, round % 2, 0, BYTES, words, NO_EVENTS));
        OK(clReleaseMemObject(buffer));
        OK(clFinish(own));
        TRUE(holds(words, N, seed + round + 1));
    }
    OK(clReleaseKernel(kernel) | clReleaseCommandQueue(own));
    return NULL;
}

static void threads(void)
{
    pthread_t all[8];
    for (size_t i = 0; i < 8; i++)
        OK(pthread_create(&all[i], NULL, work, (void *)(i * 1000)));
    for (size_t i = 0; i < 8; i++)
        OK(pthread_join(all[i], NULL));
}

#define CHECK(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} checks[] = {
    CHECK(queries),   CHECK(transfers),      CHECK(rectangles),  CHECK(maps),
    CHECK(late_data), CHECK(events),         CHECK(destructors), CHECK(launches),
    CHECK(programs),  CHECK(kernel_printf),  CHECK(images),      CHECK(shared_virtual_memory),
    CHECK(threads),   CHECK(long_transfers),
};

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    open_device(argc > 1 ? argv[1] : "");
    program = build(source);
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
        if (argc > 2 && strcmp(argv[2], checks[i].name) != 0)
            continue;
        calls = absent = 0;
        checks[i].run();
        printf("%s: %s\n", checks[i].name, absent ? "the device lacks it" : "ok");
    }
    OK(clReleaseProgram(program) | clReleaseCommandQueue(queue) | clReleaseContext(context));
    puts("all passed");
    return 0;
}
