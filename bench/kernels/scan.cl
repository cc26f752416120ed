// An inclusive prefix sum of each work-group, by doubling.
// global: 4194304
// local: 256
// in: uint 4194304 1000
// out: uint 4194304
kernel void run(global const uint *in, global uint *out) {
    local uint sums[256];
    uint id = get_local_id(0);
    sums[id] = in[get_global_id(0)];
    for (uint reach = 1; reach < get_local_size(0); reach *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint earlier = id >= reach ? sums[id - reach] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[id] += earlier;
    }
    out[get_global_id(0)] = sums[id];
}
