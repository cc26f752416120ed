/* A program that opens OpenCL.dll itself. It prints the DLL's exports, or loads and frees it often. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <psapi.h>

#define MUST(condition) ((condition) ? 0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1), 0))
#define CALL(name) ((__typeof__(name) *)(void *)GetProcAddress(loader, #name))

static void exports(void)
{
    char *base = (char *)LoadLibraryA("OpenCL.dll");
    IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    IMAGE_EXPORT_DIRECTORY *table =
        (void *)(base + headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXPORT].VirtualAddress);
    MUST(table->NumberOfFunctions == table->NumberOfNames);
    MUST(strcmp(base + table->Name, "OpenCL.dll") == 0);
    for (DWORD i = 0; i < table->NumberOfNames; i++)
        puts(base + ((DWORD *)(base + table->AddressOfNames))[i]);
}

static size_t heap_in_use(void)
{
    size_t total = 0;
    for (PROCESS_HEAP_ENTRY entry = {0}; HeapWalk(GetProcessHeap(), &entry);)
        total += entry.wFlags & PROCESS_HEAP_ENTRY_BUSY ? entry.cbData : 0;
    return total;
}

static void use(HMODULE loader)
{
    cl_platform_id platforms[2];
    cl_device_id device;
    cl_uint count = 0;
    MUST(CALL(clGetPlatformIDs)(2, platforms, &count) == CL_SUCCESS && count == 2);
    for (cl_uint i = 0; i < count; i++) {
        MUST(CALL(clGetDeviceIDs)(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
        cl_context context = CALL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
        MUST(CALL(clReleaseContext)(context) == CL_SUCCESS);
    }
}

/* With one vendor, called a.dll, beside the built-in device. */
static void rounds(void)
{
    /* Loading alone finds nothing, starts nothing and leaves the DLL free to go. */
    for (int round = 0; round < 20; round++) {
        HMODULE loader = LoadLibraryA("OpenCL.dll");
        MUST(loader && !GetModuleHandleA("a.dll") && !GetModuleHandleA("gdi32.dll"));
        MUST(GetFileAttributesA("local") == INVALID_FILE_ATTRIBUTES);
        MUST(FreeLibrary(loader) && !GetModuleHandleA("OpenCL.dll"));
    }
    size_t early = 0;
    for (int round = 0; round < 1000; round++) {
        HMODULE loader = LoadLibraryA("OpenCL.dll");
        use(loader);
        MUST(FreeLibrary(loader));
        early = round == 100 ? heap_in_use() : early;
    }
    MUST(GetModuleHandleA("a.dll") && early != 0 && heap_in_use() < early + 4096);
}

int main(int argc, char **argv)
{
    (argc > 1 && strcmp(argv[1], "exports") == 0 ? exports : rounds)();
    return 0;
}
