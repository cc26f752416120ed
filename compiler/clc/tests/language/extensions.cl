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

int old_style(first, rest, scale) float scale; int first, *rest; { return (first + *rest) * scale; }
typedef int unary(int);
typedef int unary(int);
unary twice;
int twice(int x) { return 2 * x; }
[[clang::overloadable, nodiscard]] int kind_of([[maybe_unused]] int x) { return 1; }
[[clang::overloadable]] int __cdecl kind_of(float *_Nullable x) { return 2; }
struct [[gnu::packed]] message { char kind; int length; short rest[2]; };
typedef uint narrow __attribute__((mode(QI)));
constant __auto_type deduced = 2.5f;

TEST(rare_declarations) {
    int caf\u00e9 [[gnu::aligned(32)]] = 3, sparse[] = {[2] 7};
    CHECK(old_style(1, &café, 2.5f) == 10 && twice(4) == 8 && __alignof__(café) == 32);
    CHECK(kind_of(1) == 1 && kind_of((float *)0) == 2 && sparse[2] == 7 && (narrow)257 == 1);
    char bytes[9] = {[7] = 5};
    CHECK(sizeof(struct message) == 9 && ((struct message *)bytes)->rest[1] == 5);
    {
        __auto_type café = caf\U000000e9 + 0.5f;
        const __auto_type pointer = &café;
        __typeof_unqual__(pointer) other;
        other = pointer;
        CHECK(*other == 3.5f && IS_TYPE(deduced, float) && _Generic(int, int: 1, default: 0));
    }
    if (sizeof(enum { ONCE = 1 })) CHECK(ONCE);
    enum { ONCE };
    CHECK(L'\xff' == 255 && L'é' == 0xe9 && '\E' == 27 && IS_TYPE(1.0f16, half) && !ONCE);
}

#define FIRST_ODD(list) ({ __label__ found; int i = 0; for (;; i++) if (list[i] & 1) goto found; found: i; })

TEST(rare_statements) {
    int list[] = {2, 3, 5}, count = 0;
    CHECK(FIRST_ODD(list) + FIRST_ODD((list + 1)) == 1);
    __asm__ volatile("" : "+r"(list[count++]) : : "memory");
    switch (count) {
        case 1: count++; [[fallthrough]];
        default: count++;
    }
    CHECK(count == 3);
}

TEST(aliased_builtins) {
    uint x = 0x80000003 + ZERO;
    char sized[__builtin_popcount(7) + __builtin_clz(1) + __builtin_ctzl(8)];
    CHECK(sizeof sized == 37 && __builtin_bitreverse32(x) == 0xc0000001);
    CHECK(__builtin_rotateleft32(x, 1) == 7 && __builtin_rotateright8(x, 1) == 0x81);
    CHECK(__builtin_abs(ZERO - 2) - 3 < 0 && __builtin_ldexpf(3, 2) == 12 && __builtin_isnan(NAN));
    CHECK(*__builtin_addressof(x) == x && __INCLUDE_LEVEL__ == 0 && __UINT16_MAX__ == 65535);
#if !__has_c_attribute(gnu::packed) || __is_identifier(int) || __has_warning("-Wall")
    CHECK(0);
#endif
}
