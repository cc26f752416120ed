/* Prints the first platform's name and its own arguments, and exits with the status that the first
 * of those gives. With OPEN it opens OpenCL.dll by name; with DECOY it is another OpenCL.dll. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#ifdef DECOY
cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *total) {
    (void)room, (void)platforms, (void)total;
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_uint name, size_t size, void *value, size_t *used) {
    (void)platform, (void)name, (void)used;
    snprintf(value, size, "Decoy");
    return CL_SUCCESS;
}
#else
#ifdef OPEN
#define FIND(name) ((__typeof__(name) *)(void *)GetProcAddress(LoadLibraryA("OpenCL.dll"), #name))
#else
#define FIND(name) name
#endif

int main(int argc, char **argv) {
    cl_platform_id platform = NULL;
    char name[64] = "";
    FIND(clGetPlatformIDs)(1, &platform, NULL);
    FIND(clGetPlatformInfo)(platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
    printf("%s\n", name);
    for (int index = 2; index < argc; index++) printf("[%s]\n", argv[index]);
    return argc > 1 ? atoi(argv[1]) : 0;
}
#endif
