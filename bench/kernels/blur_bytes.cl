// A 3 x 3 filter over RGBA bytes, clamped at the edges.
// global: 2048 1024
// in: uint 2097152
// out: uint 2097152
// int: 2048
// int: 1024
kernel void run(global const uchar4 *in, global uchar4 *out, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    int4 sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) {
            int at = clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1);
            sum += convert_int4(in[at]) * ((2 - dx * dx) * (2 - dy * dy));
        }
    out[y * width + x] = convert_uchar4_sat(sum >> 4);
}
