// Each work-item walks a row of its own, and accumulates in global memory.
// global: 2048
// in: float 4194304
// in: float 2048
// out: float 2048
// int: 2048
kernel void run(global const float *a, global const float *x, global float *y, int n) {
    int row = get_global_id(0);
    if (row < n)
        for (int k = 0; k < n; k++) y[row] += a[row * n + k] * x[k];
}
