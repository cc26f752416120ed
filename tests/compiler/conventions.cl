/* What differs most between processors and systems: calls to the runtime with vectors live across
 * them, a frame of many pages, constants, `char` and `long`, subnormals, barriers and atomics.
 * For 256 work-items in groups of 64; the results are the same everywhere. */
constant float table[8] = {0.5f, -1.25f, 3e-39f, 7, 1e30f, -0.0f, 9.75f, 1e-3f};

kernel void k(global uint *out) {
    local uint shared[64];
    uint id = get_global_id(0), lane = get_local_id(0);
    global atomic_uint *total = (global atomic_uint *)&out[256];

    volatile uint pages[20000];
    for (int i = 0; i < 20000; i += 499) pages[i] = i ^ id;

    float16 wide = table[id % 8] * (float16)(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16);
    double2 pair = (double2)(id, 1) / 3;
    if (id == 3) printf("%d %ld %.3f %v2hlf %s\n", (char)(id + 250), -1L << 40, pair.x, wide.s01, "text");
    uint *anywhere = id % 2 ? (uint *)&shared[lane] : (uint *)&out[id];
    uint hash = (to_local(anywhere) != NULL) + sizeof(long);

    uint16 bits = as_uint16(fma(wide, wide, 1e-40f) + rint(wide) + sin(wide));
    uint8 half_bits = bits.lo * 31 + bits.hi;
    uint4 quarter = rotate(half_bits.lo, (uint4)7) ^ half_bits.hi;
    hash += quarter.x * 3 + quarter.y * 5 + quarter.z * 7 + quarter.w + as_uint2(pair.x).x;
    hash += as_uint(table[id % 8] * 0.25f) + ((char)hash < 0) + pages[499 * (id % 40)];

    shared[lane] = hash;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[id] = hash ^ shared[63 - lane] / (lane + 1) ^ mul_hi((ulong)hash << 30, 0x123456789abUL);
    atomic_fetch_add_explicit(total, hash, memory_order_acq_rel);
    atomic_max(&out[257], hash);
    for (uint seen = 0, was; (was = atomic_cmpxchg(&out[258], seen, seen + id)) != seen;) seen = was;
}
