// Clang's functions for overflow, carries and atomic operations.

// Every pair of edge values of two narrow types, against the same sum in a `long`.
#define AGREES(operation, operator, A, B, R)                                          \
    for (int i = 0; i < 7; i++) for (int j = 0; j < 7; j++) {                         \
        A a = edges[i]; B b = edges[j]; R result;                                     \
        long exact = (long)a operator (long)b;                                        \
        CHECK(__builtin_##operation##_overflow(a, b, &result) == (exact != (R)exact)); \
        CHECK(result == (R)exact);                                                    \
    }

TEST(narrow_overflow) {
    int edges[] = {ZERO, 1, -1, 127, -128, INT_MAX, INT_MIN};
    AGREES(add, +, int, int, int) AGREES(add, +, uint, char, uint) AGREES(add, +, uint, uint, char)
    AGREES(sub, -, int, int, int) AGREES(sub, -, uint, uint, uint) AGREES(sub, -, short, uint, int)
    AGREES(mul, *, int, int, int) AGREES(mul, *, uint, int, uint) AGREES(mul, *, uchar, char, short)
    uint most = UINT_MAX + ZERO, word;
    int small;
    long big;
    ulong huge;
    CHECK(__builtin_mul_overflow(most, most, &small) && small == 1);
    CHECK(__builtin_mul_overflow(most, most, &big) && !__builtin_mul_overflow(most, most, &huge));
    CHECK(__builtin_sub_overflow(0u, most, &huge) && !__builtin_sub_overflow(0u, most, &big));
    CHECK(__builtin_usub_overflow(0, 1, &word) && word == most && !__builtin_smul_overflow(-1, 2, &small));
}

TEST(wide_overflow) {
    long least = LONG_MIN + ZERO, big;
    ulong most = ULONG_MAX + ZERO, huge;
    CHECK(__builtin_add_overflow(least, -1, &big) && big == LONG_MAX);
    CHECK(!__builtin_add_overflow(most, least, &big) && big == LONG_MAX);
    CHECK(__builtin_uaddl_overflow(most, 2, &huge) && huge == 1);
    CHECK(__builtin_sub_overflow(0, least, &big) && !__builtin_sub_overflow(0, least, &huge));
    CHECK(__builtin_sub_overflow(least, most, &big) && !__builtin_sub_overflow(most - 1, most, &big));
    CHECK(__builtin_mul_overflow(least, -1, &big) && !__builtin_mul_overflow(least, -1, &huge));
    CHECK(__builtin_mul_overflow(most, most, &big) && __builtin_mul_overflow(most, -1, &big));
    CHECK(!__builtin_mul_overflow(1UL << 63, -1, &big) && big == least);
    CHECK(__builtin_umull_overflow(1UL << 32, 1UL << 32, &huge) && huge == 0);
}

TEST(carries) {
    ulong a[2] = {ULONG_MAX + ZERO, 5}, carry = 0, *next = a;
    ulong low = __builtin_addcl(*next++, 1, carry, &carry);
    CHECK(low == 0 && carry == 1 && __builtin_addcl(*next, 1, carry, &carry) == 7 && !carry);
    uchar borrow;
    CHECK(__builtin_subcb(3, 3, 1, &borrow) == 255 && borrow == 1 && next == a + 1);
    CHECK(__builtin_addcb(255, 255, 1, &borrow) == 255 && borrow == 1);
}

TEST(bit_positions) {
    char sized[__builtin_ffs(8) + __builtin_ffsl(0) + __builtin_parity(7)];
    CHECK(sizeof sized == 5 && __builtin_ffs(ZERO) == 0 && __builtin_ffs(INT_MIN + ZERO) == 32);
    CHECK(__builtin_ffsl(LONG_MIN + ZERO) == 64 && __builtin_parityl(ZERO + (3L << 40)) == 0);
}

TEST(sync_functions) {
    local int word;
    word = 5;
    CHECK(__sync_fetch_and_add(&word, 2) == 5 && __sync_sub_and_fetch(&word, 10) == -3);
    CHECK(__sync_val_compare_and_swap(&word, 0, 1) == -3 && __sync_bool_compare_and_swap(&word, -3, 6));
    CHECK(__sync_xor_and_fetch(&word, 3) == 5 && __sync_lock_test_and_set(&word, 9) == 5);
    __sync_synchronize();
    __sync_lock_release(&word);
    CHECK(word == 0 && __sync_fetch_and_or(&report[2], 0) == 0);
}

TEST(gnu_atomics) {
    ulong wide = 1, expected = 2;
    int list[2] = {-1, 3}, *cursor = list, order = __ATOMIC_RELAXED;
    CHECK(__atomic_add_fetch(&wide, -2, order++) == ULONG_MAX && order == 1);
    CHECK(__atomic_fetch_min(&wide, 7, __ATOMIC_SEQ_CST) == ULONG_MAX && wide == 7);
    CHECK(__atomic_fetch_min(list, 7, __ATOMIC_ACQ_REL) == -1 && list[0] == -1);
    CHECK(!__atomic_compare_exchange_n(&wide, &expected, 9, 0, 5, 5) && expected == 7 && wide == 7);
    CHECK(__atomic_compare_exchange_n(&wide, &expected, 9, 0, 5, 5) && expected == 7 && wide == 9);
    __atomic_store_n(&cursor, list + 1, __ATOMIC_RELEASE);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    CHECK(*__atomic_load_n(&cursor, __ATOMIC_ACQUIRE) == 3);
    CHECK(__atomic_sub_fetch(&cursor, sizeof(int), __ATOMIC_SEQ_CST) == list);
}

float __attribute__((overloadable)) cbrt(float x) { return __builtin_cbrtf(x) + 1; }

TEST(a_builtin_is_not_the_programs_function) {
    CHECK(fabs(cbrt(8.0f) - 3) < 0.01f);
}
