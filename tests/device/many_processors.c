/* Preloaded, makes the machine look as if it had 32 processors. */
#define _GNU_SOURCE
#include <sched.h>

int sched_getaffinity(pid_t thread, size_t size, cpu_set_t *set) {
    (void)thread;
    CPU_ZERO_S(size, set);
    for (int processor = 0; processor < 32; processor++) CPU_SET_S(processor, size, set);
    return 0;
}
