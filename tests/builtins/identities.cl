/* Compares built-ins with their definitions, written as plain loops. Each work-item reports the
   line of a check that failed, or 0. `values` holds a random number for each work-item. */
#define EXPECT(condition) (failed = (condition) ? failed : __LINE__)

#define COLLECTIVES(scope, T, first, own, end, least, greatest)                                    \
    {                                                                                              \
        T x = (T)(char)values[own], sum = 0, low = greatest, high = least;                         \
        T before[3], through[3];                                                                   \
        for (size_t j = first; j < end; j++) {                                                     \
            if (j == own) before[0] = sum, before[1] = low, before[2] = high;                      \
            T y = (T)(char)values[j];                                                              \
            sum += y, low = y < low ? y : low, high = y > high ? y : high;                         \
            if (j == own) through[0] = sum, through[1] = low, through[2] = high;                   \
        }                                                                                          \
        EXPECT(scope##_reduce_add(x) == sum);                                                      \
        EXPECT(scope##_reduce_min(x) == low);                                                      \
        EXPECT(scope##_reduce_max(x) == high);                                                     \
        EXPECT(scope##_scan_exclusive_add(x) == before[0]);                                        \
        EXPECT(scope##_scan_exclusive_min(x) == before[1]);                                        \
        EXPECT(scope##_scan_exclusive_max(x) == before[2]);                                        \
        EXPECT(scope##_scan_inclusive_add(x) == through[0]);                                       \
        EXPECT(scope##_scan_inclusive_min(x) == through[1]);                                       \
        EXPECT(scope##_scan_inclusive_max(x) == through[2]);                                       \
        EXPECT(scope##_broadcast(x, (uint)(end - first - 1)) == (T)(char)values[end - 1]);         \
        EXPECT(!scope##_any(x > 0) == !(high > 0));                                                \
        EXPECT(!scope##_all(x > 0) == !(low > 0));                                                 \
    }

int work_group_functions(global const ulong *values) {
    int failed = 0;
    size_t own = get_global_id(0), first = own - get_local_id(0), end = first + get_local_size(0);
    COLLECTIVES(work_group, int, first, own, end, INT_MIN, INT_MAX)
    COLLECTIVES(work_group, ulong, first, own, end, 0, ULONG_MAX)
    COLLECTIVES(work_group, float, first, own, end, -INFINITY, INFINITY)
    return failed;
}

int sub_group_functions(global const ulong *values) {
    int failed = 0;
    uint id = get_sub_group_local_id(), size = get_sub_group_size();
    size_t own = get_global_id(0), first = own - id, end = first + size;
    COLLECTIVES(sub_group, uchar, first, own, end, 0, UCHAR_MAX)
    COLLECTIVES(sub_group, int, first, own, end, INT_MIN, INT_MAX)
    COLLECTIVES(sub_group, half, first, own, end, -INFINITY, INFINITY)
    COLLECTIVES(sub_group, double, first, own, end, -INFINITY, INFINITY)
    ulong x = values[own];
    EXPECT(sub_group_shuffle(x, size - 1 - id) == values[end - 1 - id]);
#define FROM(source, call) EXPECT(((source) >= size) | (call == values[first + (source) % size]))
    FROM(id ^ 5, sub_group_shuffle_xor(x, 5));
    FROM(id - 2, sub_group_shuffle_up(x, 2));
    FROM(id + 2, sub_group_shuffle_down(x, 2));
    FROM((id + 3) % get_max_sub_group_size(), sub_group_rotate(x, 3));
    FROM(id / 4 * 4 + (id + 3) % 4, sub_group_clustered_rotate(x, -1, 4));
    return failed;
}

#define BIT_OPERATIONS(T)                                                                          \
    {                                                                                              \
        uint width = 8 * sizeof(T), count = z % (width + 1), at = (z >> 8) % (width - count + 1);  \
        u##T reversed = 0, field = 0, extended = 0, inserted = x;                                  \
        for (uint bit = 0; bit < width; bit++) {                                                   \
            reversed |= (x >> bit & 1) << (width - 1 - bit);                                       \
            if (count > 0) extended |= (x >> (at + min(bit, count - 1)) & 1) << bit;               \
            if (bit >= count) continue;                                                            \
            field |= (x >> (at + bit) & 1) << bit;                                                 \
            inserted = (inserted & ~(1ul << (at + bit))) | (y >> bit & 1) << (at + bit);           \
        }                                                                                          \
        EXPECT(bit_reverse((T)x) == (T)reversed);                                                  \
        EXPECT(bitfield_extract_unsigned((T)x, at, count) == field);                               \
        EXPECT(bitfield_extract_signed((u##T##3)x, at, count).z == (T)extended);                   \
        EXPECT(bitfield_insert((T##2)x, (T##2)y, at, count).y == (T)inserted);                     \
    }

#define DOT_PRODUCTS(A, B, Result, kind)                                                           \
    {                                                                                              \
        A a = as_##A((uint)x);                                                                     \
        B b = as_##B((uint)y);                                                                     \
        long sum = a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;                                  \
        Result start = (z << 31) + (short)(z >> 8), total = convert_##Result##_sat(sum + start);   \
        EXPECT(dot(a, b) == sum && dot_4x8packed_##kind(x, y) == sum);                             \
        EXPECT(dot_acc_sat(a, b, start) == total);                                                 \
        EXPECT(dot_acc_sat_4x8packed_##kind(x, y, start) == total);                                \
    }

int integer_functions(ulong x, ulong y, ulong z) {
    int failed = 0;
    BIT_OPERATIONS(char) BIT_OPERATIONS(short) BIT_OPERATIONS(int) BIT_OPERATIONS(long)
    DOT_PRODUCTS(uchar4, uchar4, uint, uu_uint) DOT_PRODUCTS(char4, char4, int, ss_int)
    DOT_PRODUCTS(uchar4, char4, int, us_int) DOT_PRODUCTS(char4, uchar4, int, su_int)
    return failed;
}

/* Values that programs rely on, though the error limits do not promise them. */
#define LANDMARKS(T, tiny, huge)                                                                   \
    {                                                                                              \
        T zero = opaque_zero, one = zero + 1;                                                      \
        EXPECT(cos(zero) == 1 && cosh(zero) == 1 && exp(zero) == 1 && erfc(zero) == 1);            \
        EXPECT(cospi(one) == -1 && sinpi(one / 2) == 1 && tgamma(one * 5) == 24);                  \
        EXPECT(exp2(one * 10) == 1024 && log2(one * 1024) == 10 && pow(one * 2, 10 * one) == 1024);\
        EXPECT(4 * atan(one) == (T)M_PI && acos(-one) == (T)M_PI && atan2pi(one, -one) == 0.75f);  \
        EXPECT(erf(one * 9) == 1 && tanh(one * 30) == 1 && cbrt(one * 27) == 3);                   \
        EXPECT(nextafter(zero, -one) < 0 && nextafter(nextafter(one, zero), 2 * one) == 1);        \
        T##2 side = (T##2)(3, -4) * one;                                                           \
        EXPECT(length(side * tiny) == 5 * tiny && length(side * huge) == 5 * huge);                \
        EXPECT(distance(normalize(side * huge), side / 5) < 1e-6f);                                \
        EXPECT(all(normalize(side * zero) == 0));                                                  \
        EXPECT(all(normalize((T##2)(one, -INFINITY)) == (T##2)(0, -1)));                           \
    }

int landmarks(int opaque_zero) {
    int failed = 0;
    LANDMARKS(float, 0x1p-140f, 0x1p100f)
    LANDMARKS(double, 0x1p-1060, 0x1p1000)
    return failed;
}

/* Programs cast these results to integers, where the least shortfall makes them wrong by 1. */
#define WHOLE_RESULTS(T, digits, last_power_of_ten, last_factorial)                                \
    {                                                                                              \
        T base = item % 59 + 2, power = base;                                                      \
        for (int n = 1; power < 1ul << digits; n++, power *= base) {                               \
            EXPECT(pow(base, (T)n) == power && powr(base, (T)n) == power);                         \
            EXPECT(pown(base, n) == power && rootn(power, n) == base);                             \
        }                                                                                          \
        int tens = item % (last_power_of_ten + 1), count = item % (last_factorial + 1);            \
        T decade = 1, factorial = 1;                                                               \
        for (int n = 0; n < tens; n++) decade *= 10;                                               \
        for (int n = 1; n <= count; n++) factorial *= n;                                           \
        EXPECT(log10(decade) == tens && exp10((T)tens) == decade);                                 \
        EXPECT(tgamma((T)count + 1) == factorial);                                                 \
        EXPECT(cbrt(base * base * base) == base && pow(base * base, (T)0.5f) == base);             \
        EXPECT(tanpi(base + 0.25f) == 1 && tanpi(base - 0.25f) == -1);                             \
    }

int whole_results(int item) {
    int failed = 0;
    WHOLE_RESULTS(float, FLT_MANT_DIG, 10, 13)
    WHOLE_RESULTS(double, DBL_MANT_DIG, 22, 22)
    return failed;
}

int copies_and_atomics(global const ulong *values, local ulong *copy, local atomic_float *sum) {
    int failed = 0;
    size_t id = get_local_id(0), size = get_local_size(0);
    if (id == 0) atomic_init(sum, 0);
    event_t event = async_work_group_copy(copy, values, size, 0);
    event = async_work_group_strided_copy(copy + size, values, size, 2, event);
    wait_group_events(1, &event);
    EXPECT(copy[id] == values[id] && copy[size + id] == values[2 * id]);
    barrier(CLK_LOCAL_MEM_FENCE);
    float seen = atomic_load_explicit(sum, memory_order_relaxed, memory_scope_work_group);
    while (!atomic_compare_exchange_weak(sum, &seen, seen + id)) continue;
    barrier(CLK_LOCAL_MEM_FENCE);
    EXPECT(atomic_load(sum) == size * (size - 1) / 2);
    const void *somewhere = id % 2 ? (const void *)copy : (const void *)values;
    EXPECT(!to_local(somewhere) == !(id % 2) && !to_global(somewhere) == id % 2);
    EXPECT(!to_private(somewhere) && to_private(&seen) == &seen);
    return failed;
}

kernel void test(global int *failed_line, global const ulong *values) {
    local ulong copy[256];
    local atomic_float sum;
    size_t i = get_global_id(0), n = get_global_size(0);
    int failed = max(work_group_functions(values), sub_group_functions(values));
    failed = max(failed, integer_functions(values[i], values[(i + 1) % n], values[(i + 2) % n]));
    failed = max(failed, max(landmarks(failed_line[i]), whole_results(i)));
    failed_line[i] = max(failed, copies_and_atomics(values, copy, &sum));
}
