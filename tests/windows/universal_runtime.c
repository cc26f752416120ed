/* Overruns, and then uses after freeing, a block from ucrtbase.dll, which MinGW does not link with. */
#include "../validation/harness.h"

#include <windows.h>

static void copy(void *host, size_t size)
{
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, host, NULL);
    if (buffer)
        clReleaseMemObject(buffer);
}

int main(void)
{
    HMODULE runtime = LoadLibraryA("ucrtbase.dll");
    void *(*resize)(void *, size_t) = (void *)GetProcAddress(runtime, "realloc");
    void (*release)(void *) = (void *)GetProcAddress(runtime, "free");
    void *block = resize(resize(NULL, 100), 200);
    if (!open_device())
        return 2;
    copy(block, 200);
    copy(block, 204);
    release(block);
    copy(block, 100);
    close_device();
    return 0;
}
