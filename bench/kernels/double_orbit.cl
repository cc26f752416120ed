// Double precision: a chain of divisions, square roots and a sine.
// global: 131072
// in: float 131072
// out: float 131072
kernel void run(global const float *in, global float *out) {
    size_t i = get_global_id(0);
    double x = 1 + in[i], y = 0, vx = 0, vy = 0.9, dt = 0.01;
    for (int step = 0; step < 32; step++) {
        double r2 = x * x + y * y, pull = dt / (r2 * sqrt(r2));
        vx -= x * pull, vy -= y * pull;
        x += vx * dt, y += vy * dt;
    }
    out[i] = sin(x) + exp(y);
}
