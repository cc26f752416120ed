// Sorts each work-group's keys in local memory.
// global: 524288
// local: 256
// in: uint 1048576
// out: uint 1048576
kernel void run(global const uint *in, global uint *out) {
    local uint keys[512];
    uint id = get_local_id(0), first = get_group_id(0) * 512;
    keys[id] = in[first + id], keys[id + 256] = in[first + id + 256];
    for (uint size = 2; size <= 512; size *= 2)
        for (uint stride = size / 2; stride > 0; stride /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            uint at = 2 * id - (id & (stride - 1)), a = keys[at], b = keys[at + stride];
            if ((a > b) == ((id & (size / 2)) == 0)) keys[at] = b, keys[at + stride] = a;
        }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[first + id] = keys[id], out[first + id + 256] = keys[id + 256];
}
