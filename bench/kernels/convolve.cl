// A filter of run-time size, with a bounds test for each tap and ids split from one dimension.
// global: 1048576
// in: float 1048576
// in: float 81
// out: float 1048576
// int: 1024
// int: 4
kernel void run(global const float *in, constant float *taps, global float *out, int n, int radius) {
    int id = get_global_id(0), x = id % n, y = id / n;
    float sum = 0;
    for (int v = -radius; v <= radius; v++)
        for (int u = -radius; u <= radius; u++)
            if (x + u >= 0 && x + u < n && y + v >= 0 && y + v < n)
                sum += in[(y + v) * n + x + u] * taps[(v + radius) * (2 * radius + 1) + u + radius];
    out[id] = sum;
}
