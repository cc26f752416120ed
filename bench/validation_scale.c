/* Shows that validation's memory and time stay flat, on the first device of the first platform.
 *
 *   validation_scale launches [COUNT]   resident memory after each tenth of the launches
 *   validation_scale objects            the time of a call as live buffers go from 1,000 to 1,000,000
 */
#include "../tests/validation/harness.h"

#include <unistd.h>

static double now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static long resident_kib(void)
{
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    EXPECT(statm && fscanf(statm, "%*s %ld", &pages) == 1 && fclose(statm) == 0);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

static void launches(cl_kernel k, long count)
{
    size_t items = 1;
    for (long i = 1; i <= count; i++) {
        cl_event e;
        CK(clEnqueueNDRangeKernel(queue, k, 1, NULL, &items, &items, 0, NULL, &e));
        if (i % 1000 == 0)
            CK(clWaitForEvents(1, &e));
        CK(clReleaseEvent(e));
        if (i % (count / 10) == 0)
            printf("%9ld launches %8ld KiB\n", i, resident_kib());
    }
}

static void objects(cl_kernel k)
{
    enum { MOST = 1000000, CALLS = 20000 };
    cl_mem *live = malloc(MOST * sizeof *live);
    int count = 0;
    for (int goal = 1000; goal <= MOST; goal *= 10) {
        while (count < goal)
            live[count++] = NEW(clCreateBuffer(context, 0, 4, NULL, &err));
        double best[2] = {1e30, 1e30};
        for (int round = 0; round < 10; round++) {
            double start = now_ns();
            for (int i = 0; i < CALLS; i++) {
                if (round % 2)
                    CK(clReleaseMemObject(clCreateBuffer(context, 0, 4, NULL, NULL)));
                else
                    set_mem(k, 0, live[i % 1000 * (count / 1000)]);
            }
            double each = (now_ns() - start) / CALLS;
            if (each < best[round % 2])
                best[round % 2] = each;
        }
        printf("%8d objects: set_kernel_arg %6.1f ns, create_release_buffer %6.1f ns\n", count,
               best[0], best[1]);
    }
    while (count)
        CK(clReleaseMemObject(live[--count]));
    free(live);
}

int main(int argc, char **argv)
{
    long count = argc > 2 ? atol(argv[2]) : 10000000;
    if (argc < 2 || count < 10 || (strcmp(argv[1], "launches") && strcmp(argv[1], "objects")))
        return fprintf(stderr, "usage: %s launches [COUNT] | objects\n", argv[0]), 2;
    if (!open_device())
        return 2;
    cl_kernel k = make_increment();
    cl_mem m = make_buffer(context);
    set_mem(k, 0, m);
    if (strcmp(argv[1], "objects"))
        launches(k, count);
    else
        objects(k);
    CK(clReleaseKernel(k));
    CK(clReleaseMemObject(m));
    close_device();
    return failures != 0;
}
