// Packed RGB bytes to grey, one byte at a time.
// global: 8388608
// in: uint 6291456
// out: uint 2097152
// int: 8388608
kernel void run(global const uchar *rgb, global uchar *grey, int n) {
    int i = get_global_id(0);
    if (i < n) grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2] + 128) >> 8;
}
