#pragma OPENCL EXTENSION cl_khr_fp16 : enable

// Each case is evaluated by the compiler and again by the program.
#define CASES(X)                                                    \
    X(int, -7 / 2, -3)                                              \
    X(int, -7 % 2, -1)                                              \
    X(uint, -7 / 2u, 2147483644u)                                   \
    X(int, -1 < 1u, 0)                                              \
    X(int, -1L < 1u, 1)                                             \
    X(int, -16 >> 2, -4)                                            \
    X(uint, 0x80000000 >> 31, 1)                                    \
    X(int, 1 << 33, 2)                                              \
    X(long, 1L << 33, 8589934592)                                   \
    X(int, (char)1 << 9, 512)                                       \
    X(int, (uchar)200 + (uchar)100, 300)                            \
    X(char, (char)200, -56)                                         \
    X(int, ~(ushort)1, -2)                                          \
    X(int, !5 + !0 + (2 && 0.5f) + (0 || 0.0), 2)                   \
    X(int, (bool)0.25f + (bool)256, 2)                              \
    X(int, (int)-2.9f, -2)                                          \
    X(ulong, (ulong)1e19, 10000000000000000000UL)                   \
    X(float, (float)16777217, 16777216.0f)                          \
    X(float, (float)0x8000008000000001UL, 0x1.000002p63f)           \
    X(float, 0.1f + 0.2f, 0x1.333334p-2f)                           \
    X(double, 0.1f + 0.2, 0x1.3333334ccccccdp-2)                    \
    X(float, (half)2049, 2048.0f)                                   \
    X(float, (half)0x1.0020000000001p0, 0x1.004p0f)                 \
    X(float, (half)(1.0h / 3.0h), 0x1.554p-2f)                      \
    X(int, 'a' + '\n' + '\x7f' + '\377', 233)                       \
    X(int, 010 + 0x10 + 0b10, 26)                                   \
    X(int, 1 ? 2 : 3 ? 4 : 5, 2)                                    \
    X(uint, as_uint(-0.0f), 0x80000000)                             \
    X(uint, as_uint(0x1.8p-149f), 2)                                \
    X(uint, as_uint(1.00000005960464477539062500001f), 0x3f800001)  \
    X(ulong, as_ulong(0x1.fffffffffffff8p0), 0x4000000000000000)    \
    X(int, NAN == NAN || NAN < 1 || !(NAN != NAN), 0)

TEST(constants_match_run_time) {
#define X(type, expression, expected)            \
    {                                            \
        static constant type early = expression; \
        type late = expression;                  \
        CHECK(early == expected);                \
        CHECK(late == expected);                 \
    }
    CASES(X)
}

TEST(types_of_literals) {
    CHECK(IS_TYPE(2147483647, int) && IS_TYPE(2147483648, long) && IS_TYPE(0x80000000, uint));
    CHECK(IS_TYPE(4294967296u, ulong) && IS_TYPE(0xffffffffffffffff, ulong) && IS_TYPE(1l, long));
    CHECK(IS_TYPE(1.0, double) && IS_TYPE(1.f, float) && IS_TYPE(1e1h, half) && IS_TYPE('a', int));
    CHECK(IS_TYPE(1.0h + 1, half) && IS_TYPE(1.0h + 1.f, float) && IS_TYPE(1u + 1L, long));
    CHECK(IS_TYPE(-(uchar)1, int) && IS_TYPE(sizeof 1, size_t) && IS_TYPE(1 << 1L, int));
    CHECK(IS_TYPE(INT_MIN, int) && IS_TYPE(M_PI, double) && IS_TYPE(M_PI_F, float));
    CHECK(M_PI_F == 0x1.921fb6p1f && FLT_EPSILON == 0x1p-23f && CLK_FLOAT == 0x10de);
}

int bump(int *counter) { return ++*counter; }

TEST(assignment_and_order) {
    int n = ZERO;
    uchar small = 250;
    small += 10;
    CHECK(small == 4);
    small /= -2;
    CHECK(small == 254);
    n += 2.7f;
    CHECK(n == 2);
    CHECK(n++ == 2 && n-- == 3 && --n == 1);
    CHECK(!(0 && bump(&n)) && (1 || bump(&n)) && n == 1);
    CHECK((bump(&n) ?: 9) == 2 && (ZERO ?: 9) == 9 && n == 2);
    int cells[4] = {0};
    cells[bump(&n)] += 5;
    CHECK(n == 3 && cells[3] == 5);
    bool flag = false, *in_memory = &flag;
    *in_memory += 2;
    CHECK(flag == 1);
    half h = 1;
    h++;
    CHECK(-h == -2 && (n = 7, n + 1) == 8);
}

TEST(contraction_follows_the_pragma) {
    float a = 0x1.000002p0f + ZERO, b = 0x1.000004p0f;
    {
#pragma OPENCL FP_CONTRACT OFF
        CHECK(a * a - b == 0);
    }
    CHECK(a * a - b == 0x1p-46f);
    CHECK(b - a * a == -0x1p-46f);
    b -= a * a;
    CHECK(b == -0x1p-46f);
}
