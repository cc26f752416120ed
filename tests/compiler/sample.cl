// The source of the stored binaries. A work-group of 4 gives 15, 28, 43 and 42.
constant uint primes[] = {2, 3, 5, 7};
constant uint *constant last = &primes[3];

static uint mixed(uint4 lanes) { return (uint)sqrt((float)(lanes.x * lanes.y)) + popcount(lanes.z); }

kernel void k(global uint *out) {
    local uint exchanged[4];
    size_t id = get_local_id(0);
    exchanged[id] = primes[id] * *last;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint turn = 0; turn < id; turn++) atomic_add(&out[id], mixed((uint4)(4, 9, 1, 0)));
    out[id] += id == 3 ? exchanged[1] : exchanged[id] + (id == 0) - 6 * (id == 2);
    if (id == 0) printf("%v2d\n", (int2)(1, 2));
}
