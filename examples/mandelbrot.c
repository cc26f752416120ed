/* Draws the Mandelbrot set on every OpenCL device, and checks each picture against the host's.
 *
 *   cc mandelbrot.c -lOpenCL && ./a.out
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WIDTH = 1248, HEIGHT = 1024, COLUMNS = 78, ROWS = 23, MOST = 16 };

/* One text serves as C and as OpenCL C. Fixed point makes every device give the same bits. */
#define BOTH(...)                                                                                  \
    __VA_ARGS__                                                                                    \
    static const char *const shared_source = #__VA_ARGS__;

BOTH(static int escape_time(int column, int row) {
    int real = column * 10 - 8900, imaginary = row * 9 - 4608;
    int x = 0, y = 0, steps = 0;
    while (steps < 255 && x * x + y * y <= 4 << 24) {
        int next = (x * x - y * y) / 4096 + real;
        y = x * y / 2048 + imaginary;
        x = next;
        steps++;
    }
    return steps;
})

static const char *const kernel_source =
    "kernel void draw(global uchar *picture) {"
    "    int column = get_global_id(0), row = get_global_id(1);"
    "    picture[row * get_global_size(0) + column] = escape_time(column, row);"
    "}";

static unsigned char expected[HEIGHT][WIDTH], picture[HEIGHT][WIDTH];

static double milliseconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with error %d\n", what, status);
        exit(1);
    }
}

/* Fills `picture`, and prints how long that took. */
static void draw(cl_device_id device)
{
    cl_int status;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "clCreateCommandQueue");
    cl_mem buffer = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof picture, NULL, &status);
    check(status, "clCreateBuffer");

    double started = milliseconds();
    const char *sources[] = {shared_source, kernel_source};
    cl_program program = clCreateProgramWithSource(context, 2, sources, NULL, &status);
    check(status, "clCreateProgramWithSource");
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "clBuildProgram");
    cl_kernel kernel = clCreateKernel(program, "draw", &status);
    check(status, "clCreateKernel");
    check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer), "clSetKernelArg");
    size_t size[] = {WIDTH, HEIGHT};
    check(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, size, NULL, 0, NULL, NULL), "the launch");
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof picture, picture, 0, NULL, NULL),
          "clEnqueueReadBuffer");
    printf("built and ran in %.0f ms, ", milliseconds() - started);

    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

static void show(void)
{
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < COLUMNS; column++) {
            int steps = picture[(2 * row + 1) * HEIGHT / (2 * ROWS)][column * WIDTH / COLUMNS];
            putchar(steps == 255 ? '@' : " .:-=+*#"[steps < 24 ? steps / 3 : 7]);
        }
        putchar('\n');
    }
}

int main(void)
{
    for (int row = 0; row < HEIGHT; row++)
        for (int column = 0; column < WIDTH; column++)
            expected[row][column] = escape_time(column, row);

    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0, right = 0, wrong = 0;
    check(clGetPlatformIDs(MOST, platforms, &platform_count), "clGetPlatformIDs");
    for (cl_uint p = 0; p < platform_count && p < MOST; p++) {
        cl_device_id devices[MOST];
        cl_uint device_count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST, devices, &device_count);
        for (cl_uint d = 0; d < device_count && d < MOST; d++) {
            char platform[256] = "?", device[256] = "?";
            clGetPlatformInfo(platforms[p], CL_PLATFORM_NAME, sizeof platform, platform, NULL);
            clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof device, device, NULL);
            printf("%s, %s: ", platform, device);
            memset(picture, 0, sizeof picture);
            draw(devices[d]);
            int same = memcmp(picture, expected, sizeof picture) == 0;
            printf(same ? "all %d pixels right\n" : "WRONG among %d pixels\n", WIDTH * HEIGHT);
            right += same;
            wrong += !same;
        }
    }
    if (right + wrong == 0)
        return fputs("no device was found\n", stderr), 1;
    show();
    return wrong != 0;
}
