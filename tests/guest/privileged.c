/* Runs a kernel on the built-in device, and prints whether it is privileged. Makes the file MARK if
 * the compiler finds planted.h. */
#include "../validation/harness.h"

#include <sys/auxv.h>

#ifdef PRETEND
/* Says what the kernel says of a set-user-ID program, for a user who cannot make one. */
unsigned long __getauxval(unsigned long);

unsigned long getauxval(unsigned long key)
{
    return key == AT_SECURE ? 1 : __getauxval(key);
}
#endif

int main(void)
{
    printf("%lu", getauxval(AT_SECURE));
    cl_platform_id platforms[16];
    cl_uint count = 0;
    if (clGetPlatformIDs(16, platforms, &count) != CL_SUCCESS)
        return printf(" and no platform"), 0;
    CK(clGetDeviceIDs(platforms[count - 1], CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    queue = make_queue(context = make_context());

    cl_kernel k = make_increment();
    cl_mem m = make_buffer(context);
    set_mem(k, 0, m);
    launch(queue, k, N);
    EXPECT(peek(m, 1) == 2);

    const char *source = "#include \"planted.h\"";
    cl_program p = NEW(clCreateProgramWithSource(context, 1, &source, NULL, &err));
    if (clBuildProgram(p, 0, NULL, "", NULL, NULL) == CL_SUCCESS)
        fclose(fopen("MARK", "w"));
    return failures;
}
