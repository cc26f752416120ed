// Dependent loads from a table, with 64-bit hashing for the keys.
// global: 1048576
// in: uint 65536
// out: uint 1048576
// int: 65536
kernel void run(global const uint *table, global uint *out, int n) {
    ulong key = get_global_id(0) * 0x9e3779b97f4a7c15;
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    int low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (table[middle] < (uint)(key >> 32)) low = middle + 1;
        else high = middle;
    }
    out[get_global_id(0)] = low;
}
