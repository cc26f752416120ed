// What Clang accepts beyond the specification.
typedef float quad __attribute__((vector_size(16)));
typedef short triple __attribute__((ext_vector_type(3)));
typedef union { int whole; float real; } either;

constant int ranged[2][4] = {[0 ... 1][1 ... 2] = 7, 8};

TEST(gnu_initializers) {
    CHECK(ranged[0][0] == 0 && ranged[0][1] == 7 && ranged[1][2] == 7 && ranged[1][3] == 8);
    struct { int a, b; } list[] = {[0 ... 2] = {b: 4}, {5}};
    CHECK(sizeof list == 32 && list[0].b == 4 && list[2].b == 4 && list[3].a == 5);
    CHECK(((either)1.0f).whole == 0x3f800000 && sizeof(quad) == 16 && sizeof(triple) == 8);
}

TEST(clang_builtins) {
    uint x = 0x11223344 + ZERO, copy[2];
    CHECK(__builtin_bswap32(x) == 0x44332211 && __builtin_bswap16(x) == 0x4433);
    CHECK(__builtin_popcount(x) == 10 && __builtin_clzl(x) == 35 && __builtin_sqrtf(9) == 3);
    __builtin_memset(copy, 1, sizeof copy);
    __builtin_memcpy(copy + 1, &x, 2);
    __builtin_prefetch(copy);
    CHECK(__builtin_expect(copy[1] == 0x01013344, 1) && __builtin_nontemporal_load(&x) == x);
    int2 pair = (int2)(1, 2);
    CHECK(__builtin_shufflevector(pair, -pair, 3, 0, 1).x == -2);
    CHECK(__builtin_convertvector(pair, float2).y == 2 && __builtin_astype(pair, long) >> 32 == 2);
    CHECK(__builtin_constant_p(3 * 4) && __builtin_choose_expr(0, 1, 2) == 2);
    CHECK(__SIZEOF_POINTER__ == 8 && __FLT_EPSILON__ == FLT_EPSILON);
    if (ZERO) __builtin_trap();
}

#define SUM(first, ...) (first __VA_OPT__(+ (__VA_ARGS__)))
#define DIGITS(...) 1 ## __VA_OPT__(2)
#define NOTHING

TEST(optional_macro_arguments) {
    CHECK(SUM(1) == 1 && SUM(1, 2) == 3 && SUM(1, NOTHING) == 1 && DIGITS() == 1 && DIGITS(x) == 12);
}
