// Bilinear sampling of an image along rotated rows.
// global: 1024 1024
// image: 1024 1024
// out: float 4194304
kernel void run(read_only image2d_t in, global float4 *out) {
    const sampler_t linear = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
    int x = get_global_id(0), y = get_global_id(1);
    float2 from = (float2)(0.96f * x + 0.28f * y - 120, 0.96f * y - 0.28f * x + 160);
    out[y * 1024 + x] = read_imagef(in, linear, from);
}
