/* Prints the single-precision GFLOPS of one core on independent FMA chains. Build with -march=native. */
#include <stdio.h>
#include <time.h>

#ifdef __AVX512F__
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif
enum { CHAINS = 12, STEPS = 10000000 };
typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(void) {
    static volatile float factor = 0.5f, sink;
    double best = 1e30;
    for (int round = 0; round < 10; round++) {
        vector chain[CHAINS], by = (vector){0} + factor;
        for (int i = 0; i < CHAINS; i++) chain[i] = by + (float)i;
        double start = now();
        for (int step = 0; step < STEPS; step++)
#pragma GCC unroll 12
            for (int i = 0; i < CHAINS; i++) chain[i] = chain[i] * by + by;
        if (now() - start < best) best = now() - start;
        for (int i = 1; i < CHAINS; i++) chain[0] += chain[i];
        for (int lane = 0; lane < LANES; lane++) sink += chain[0][lane];
    }
    printf("%.1f\n", 2e-9 * LANES * CHAINS * STEPS / best);
    return 0;
}
