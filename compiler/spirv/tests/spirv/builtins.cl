#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef struct Node { global struct Node* next; int value; } Node;
typedef struct __attribute__((packed)) { char c; int i; } Packed;

global Node tail = { 0, 5 };
global Node head = { &tail, 4 };
constant Packed packed[2] = { { 1, 2 }, { 3, 4 } };
global atomic_int shared[8];
global atomic_float level;
global atomic_flag flag;

Packed changed(Packed p) { p.i += p.c; return p; }

#define INT(x) *next++ = (x)
#define FLOAT(x) INT(as_uint((float)(x)))

kernel void k(global uint* out) {
    int id = get_global_id(0), i = id * 0x1234567 - 0x5000000, whole;
    uint u = i;
    float x = id * 0.37f - 1.5f, part;
    float4 v = (float4)(x, 2, -x, 0.25f);
    global uint* next = out + id * 100;
    local int tile[16];

    INT(head.next->value + changed(packed[id & 1]).i);
    INT(get_work_dim() + get_global_linear_id() + get_enqueued_local_size(0) + get_num_sub_groups());
    INT(get_sub_group_id() + get_sub_group_size() * 10 + get_global_offset(id));

    INT(max(i, 3)); INT(max(u, 3u)); INT(abs(i)); INT(abs_diff(u, 9u)); INT(clamp(i, -5, 5));
    INT(mad_sat(i, i, 1)); INT(mul_hi(u, u)); INT(upsample((short)i, (ushort)id)); INT(mul24(id, -3));
    INT(popcount(i) + clz(i) + ctz(i)); INT(rotate(u, 7u)); INT(hadd((char)i, (char)-9));
    FLOAT(sin(x)); FLOAT(native_exp(x)); FLOAT(pown(x, id)); FLOAT(ldexp(v, id).z); FLOAT(fmod(x, 0.4f));
    FLOAT(frexp(x, &whole)); INT(whole); FLOAT(sincos(x, &part)); FLOAT(part); FLOAT(cbrt((double)x));
    FLOAT(clamp(x, 0.0f, 1.0f)); FLOAT(max(x, 0.5f)); FLOAT(mix(v, -v, 0.3f).x); FLOAT(length(v));
    FLOAT(cross(v, v.wzyx).y); FLOAT(dot((float2)(id, 2), (float2)(3, id))); INT(isnan(nan(u)));
    INT(isless(v, -v).x + isinf(1 / (x + 1.5f)) + signbit(x) + any(v > 1) + isnormal((double2)x).y);
    FLOAT(select(v, -v, (int4)i).x); FLOAT(shuffle2(v, -v, (uint2)(id, 1)).x); FLOAT(v[id & 3]);
    INT(convert_uchar_sat(i)); INT(convert_int_sat(u)); INT(convert_ushort_sat_rtp(x * 99));
    FLOAT(convert_float_rtz(i)); FLOAT((half)x * (half)1.1f); INT(as_ushort((half)(x * 1.0000001)));
    vstore3(v.xyz, 0, (global float*)next); next += 3; INT(vload2(0, next - 2).y);
    vstore_half2_rtn(v.xy, 0, (global half*)next++); FLOAT(vload_half(0, (global half*)(next - 1)));

    INT(atomic_fetch_add(&shared[0], id)); INT(atomic_fetch_min(&shared[1], i));
    INT(atomic_fetch_max((global atomic_uint*)&shared[2], u)); INT(atomic_dec((global int*)&shared[3]));
    INT(atomic_cmpxchg((global int*)&shared[4], id, id + 2)); FLOAT(atomic_exchange(&level, x));
    INT(atomic_flag_test_and_set(&flag));
    if (id & 1) atomic_flag_clear(&flag);
    mem_fence(CLK_GLOBAL_MEM_FENCE);

    int* any_space = id % 3 == 0 ? (int*)tile : id % 3 == 1 ? (int*)&whole : (int*)out;
    INT(!to_local(any_space) + 2 * !to_global(any_space) + 4 * !to_private(any_space));
    INT(get_fence(any_space));
    INT(work_group_reduce_min(i)); INT(work_group_scan_exclusive_max(u)); INT(work_group_any(id == 3));
    FLOAT(work_group_broadcast(x, 2)); INT(sub_group_scan_inclusive_add(id)); INT(sub_group_all(id < 9));
    INT(sub_group_shuffle_xor(i, 1)); INT(sub_group_broadcast(i, 1));

    barrier(CLK_GLOBAL_MEM_FENCE);
    event_t event = async_work_group_strided_copy(tile, (global int*)out, 10, 100, 0);
    wait_group_events(1, &event);
    INT(tile[9 - id]);
    printf("%d %v2hlf %ld\n", id, v.xy, (long)i);
}
