/* A layer that gives the vendor under it the fault named by FAULT. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static cl_icd_dispatch next, table;
static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;

static int is(const char *fault)
{
    return !strcmp(getenv("FAULT"), fault);
}

static void lock_both(pthread_mutex_t *a, pthread_mutex_t *b)
{
    pthread_mutex_lock(a);
    pthread_mutex_lock(b);
    pthread_mutex_unlock(b);
    pthread_mutex_unlock(a);
}

static cl_mem create_buffer(cl_context c, cl_mem_flags flags, size_t size, void *host, cl_int *err)
{
    static cl_mem previous;
    lock_both(&outer, &inner);
    if (is("null_buffer"))
        return *err = CL_SUCCESS, NULL;
    if (is("same_buffer") && previous)
        return *err = next.clRetainMemObject(previous), previous;
    return previous = next.clCreateBuffer(c, flags, size, host, is("no_errcode") ? NULL : err);
}

static cl_int flush(cl_command_queue q)
{
    if (is("bad_unlock"))
        pthread_mutex_unlock(&outer);
    if (is("lock_order"))
        lock_both(&inner, &outer);
    return is("odd_status") ? 7 : next.clFlush(q);
}

/* What NVIDIA's driver does badly ends the program: using a sub-buffer before its parent, and
 * migrating one to the host. */
static cl_mem written[64], second_argument;
static size_t written_count;

static cl_mem use(cl_mem m)
{
    cl_mem parent = NULL;
    next.clGetMemObjectInfo(m, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL);
    for (size_t index = 0; index < written_count; index++)
        if (written[index] == parent)
            return parent;
    if (parent)
        abort();
    return NULL;
}

static cl_int write_buffer(cl_command_queue q, cl_mem m, cl_bool blocking, size_t offset, size_t size,
                           const void *host, cl_uint count, const cl_event *list, cl_event *event)
{
    use(m);
    written[written_count++] = m;
    return next.clEnqueueWriteBuffer(q, m, blocking, offset, size, host, count, list, event);
}

static cl_int migrate(cl_command_queue q, cl_uint mem_count, const cl_mem *mems, cl_mem_migration_flags flags,
                      cl_uint count, const cl_event *list, cl_event *event)
{
    if (use(mems[0]) && flags & CL_MIGRATE_MEM_OBJECT_HOST)
        abort();
    return next.clEnqueueMigrateMemObjects(q, mem_count, mems, flags, count, list, event);
}

/* A read that does not block ends the program unless it goes to mapped memory, since NVIDIA's driver can
 * deadlock on it. That driver also refuses a rectangle whose last row is cut short. */
static char *pinned_start, *pinned_end;

static void *map_pinned(cl_command_queue q, cl_mem m, cl_bool blocking, cl_map_flags flags, size_t offset,
                        size_t size, cl_uint count, const cl_event *list, cl_event *event, cl_int *err)
{
    pinned_start = next.clEnqueueMapBuffer(q, m, blocking, flags, offset, size, count, list, event, err);
    pinned_end = pinned_start + size;
    return pinned_start;
}

static cl_int read_pinned(cl_command_queue q, cl_mem m, cl_bool blocking, size_t offset, size_t size,
                          void *host, cl_uint count, const cl_event *list, cl_event *event)
{
    if (!blocking && ((char *)host < pinned_start || (char *)host + size > pinned_end))
        abort();
    return next.clEnqueueReadBuffer(q, m, blocking, offset, size, host, count, list, event);
}

static cl_int refuse(void)
{
    return CL_INVALID_VALUE;
}

/* No fault: NVIDIA shows the default access among a buffer's flags. */
static cl_int mem_info(cl_mem m, cl_mem_info name, size_t size, void *value, size_t *size_ret)
{
    cl_int status = next.clGetMemObjectInfo(m, name, size, value, size_ret);
    if (value && name == CL_MEM_FLAGS && !(*(cl_mem_flags *)value & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY)))
        *(cl_mem_flags *)value |= CL_MEM_READ_WRITE;
    return status;
}

static cl_int set_argument(cl_kernel k, cl_uint index, size_t size, const void *value)
{
    if (index == 1 && size == sizeof(cl_mem))
        second_argument = *(const cl_mem *)value;
    return next.clSetKernelArg(k, index, size, value);
}

static cl_int launch(cl_command_queue q, cl_kernel k, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count, const cl_event *list,
                     cl_event *event)
{
    if (second_argument)
        use(second_argument);
    if (is("no_resources") && local)
        return CL_OUT_OF_RESOURCES;
    if (is("small_groups") && local)
        return CL_INVALID_WORK_GROUP_SIZE;
    return next.clEnqueueNDRangeKernel(q, k, dimensions, offset, global, local, count, list, event);
}

static cl_int marker(cl_command_queue q, cl_uint count, const cl_event *list, cl_event *event)
{
    return next.clEnqueueMarkerWithWaitList(q, count, list, is("no_event") ? NULL : event);
}

static cl_int event_info(cl_event e, cl_event_info name, size_t size, void *value, size_t *size_ret)
{
    cl_int status = next.clGetEventInfo(e, name, size, value, size_ret);
    if (is("early_return") && name == CL_EVENT_COMMAND_EXECUTION_STATUS)
        *(cl_int *)value = CL_RUNNING;
    if (is("overrun") && size_ret)
        *size_ret = 2 * size;
    return status;
}

static cl_int set_callback(cl_event e, cl_int status, void (*notify)(cl_event, cl_int, void *), void *data)
{
    if (is("callback_twice"))
        notify(e, status, data);
    notify(e, status, data);
    return CL_SUCCESS;
}

/* No fault: as on a GPU, a mapping is a copy, which is gone after the unmap. One at a time. */
static void *mapped;
static size_t mapped_size;

static void *map_copy(cl_command_queue q, cl_mem m, cl_bool blocking, cl_map_flags flags, size_t offset,
                      size_t size, cl_uint count, const cl_event *list, cl_event *event, cl_int *err)
{
    mapped = next.clEnqueueMapBuffer(q, m, blocking, flags, offset, size, count, list, event, err);
    mapped_size = size;
    return memcpy(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), mapped, size);
}

static cl_int unmap_copy(cl_command_queue q, cl_mem m, void *copy, cl_uint count, const cl_event *list,
                         cl_event *event)
{
    memcpy(mapped, copy, mapped_size);
    munmap(copy, mapped_size);
    return next.clEnqueueUnmapMemObject(q, m, mapped, count, list, event);
}

/* No fault: pipes, which are buffers underneath, and an extension function of sixteen parameters. */
static cl_mem create_pipe(cl_context c, cl_mem_flags flags, cl_uint size, cl_uint count,
                          const cl_pipe_properties *properties, cl_int *err)
{
    (void)flags, (void)properties;
    return next.clCreateBuffer(c, 0, size * count, NULL, err);
}

static cl_int pipe_info(cl_mem m, cl_pipe_info name, size_t size, void *value, size_t *size_ret)
{
    (void)name;
    return next.clGetMemObjectInfo(m, CL_MEM_TYPE, size, value, size_ret);
}

static long digits(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j, int k, int l,
                   int m, int n, int o, long p)
{
    long number = 0, all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p};
    for (int index = 0; index < 16; index++)
        number = 16 * number + all[index];
    return number;
}

static void *look_up(cl_platform_id platform, const char *name)
{
    if (!strcmp(name, "clEnqueueDigitsEXT"))
        return digits;
    return next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret)
{
    cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION || (value && size < sizeof version))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, &version, sizeof version);
    if (size_ret)
        *size_ret = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_ret,
                   const cl_icd_dispatch **table_ret)
{
    cl_uint own = sizeof table / sizeof(void *);
    *count_ret = count < own ? count : own;
    memcpy(&next, target, *count_ret * sizeof(void *));
    table.clCreateBuffer = create_buffer;
    table.clFlush = flush;
    table.clEnqueueNDRangeKernel = launch;
    table.clEnqueueMarkerWithWaitList = marker;
    table.clGetEventInfo = event_info;
    table.clSetEventCallback = set_callback;
    table.clCreatePipe = create_pipe;
    table.clGetPipeInfo = pipe_info;
    table.clGetExtensionFunctionAddressForPlatform = look_up;
    if (is("parents_first")) {
        table.clEnqueueWriteBuffer = write_buffer;
        table.clEnqueueMigrateMemObjects = migrate;
        table.clSetKernelArg = set_argument;
    }
    if (is("pinned_reads")) {
        table.clEnqueueMapBuffer = map_pinned;
        table.clEnqueueReadBuffer = read_pinned;
        table.clEnqueueReadBufferRect = (void *)refuse;
    }
    if (is("shown_access"))
        table.clGetMemObjectInfo = mem_info;
    if (is("copied_maps"))
        table.clEnqueueMapBuffer = map_copy, table.clEnqueueUnmapMemObject = unmap_copy;
    *table_ret = &table;
    return CL_SUCCESS;
}
