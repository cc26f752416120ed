// Hand-vectorised float16 arithmetic: a polynomial, then a dot product along the row.
// global: 16384
// in: float 4194304
// out: float 16384
kernel void run(global const float16 *in, global float *out) {
    float16 sum = 0;
    for (int k = 0; k < 16; k++) {
        float16 x = in[get_global_id(0) * 16 + k], p = 0.5f;
        for (int term = 1; term < 24; term++) p = mad(p, x, 1.0f / term);
        sum += p * x;
    }
    float4 quarter = sum.lo.lo + sum.lo.hi + sum.hi.lo + sum.hi.hi;
    out[get_global_id(0)] = dot(quarter, 1);
}
