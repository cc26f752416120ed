// The median of 15 by insertion: a private array with data-dependent indices.
// global: 262144
// in: uint 262160
// out: uint 262144
kernel void run(global const uint *in, global uint *out) {
    uint sorted[15];
    for (int n = 0; n < 15; n++) {
        uint key = in[get_global_id(0) + n];
        int at = n;
        for (; at > 0 && sorted[at - 1] > key; at--) sorted[at] = sorted[at - 1];
        sorted[at] = key;
    }
    out[get_global_id(0)] = sorted[7];
}
