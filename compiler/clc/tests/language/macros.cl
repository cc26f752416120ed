bool same(constant char *a, constant char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

#define QUOTE(...) #__VA_ARGS__
#define TEXT(...) QUOTE(__VA_ARGS__)
#define EXPANDS(expected, ...) CHECK(same(TEXT(__VA_ARGS__), expected))

#define EMPTY
#define SELF SELF + 1
#define PING PONG
#define PONG PING
#define CALL(f) f(1)
#define INC(x) x + 1
#define ALIAS INC
#define JOIN(a, b) a##b
#define JOIN3(a, b, c) a ## b ## c
#define LATE(a, b) JOIN(a, b)
#define TEN 10
#define TAIL(x) x TAIL
#define LOG(format, ...) print(format, ##__VA_ARGS__)
#define NAMED(rest...) [rest]
#define NEVER_USED(a) a ## + ## .
#define DIRECTORY /opt/some-lib/1.2e+x

TEST(expansion) {
    EXPANDS("SELF + 1 PING", SELF PING);
    EXPANDS("1 + 1 2 + 1 INC", CALL(INC) ALIAS(2) INC);
    EXPANDS("3 + 1 + 1", INC(INC(3)));
    EXPANDS("TEN1 101 10", JOIN(TEN, 1) LATE(TEN, 1) JOIN(T, EN));
    EXPANDS("ac b [] <<=", JOIN3(a, , c) JOIN3(, b, ) [JOIN3(, , )] JOIN3(<, <, =));
    EXPANDS("1 TAIL(2)", TAIL(1)(2));
    EXPANDS("print(a) print(a,b, c) [1, 2]", LOG(a) LOG(a,b, c) NAMED(1, 2));
    EXPANDS("/opt/some-lib/1.2e+x/file.h", DIRECTORY/file.h);
    EXPANDS("a b \"q\\n\" '\\''", a   EMPTY/* gap */b "q\n" '\'');
    CHECK(INC(
#if TEN > 5
        1
#else
        2
#endif
    ) == 2);
}

TEST(conditions) {
    int seen = 0;
#if defined TEN && defined(EMPTY) && !defined(MISSING) && MISSING == 0 && (0 && 1 / 0 || 'a' == 97)
    seen |= 1;
#endif
#if -1 < 0u
    never read /* nor is this:
#else
    */ it's /* not a comment
#elif 0xffffffff + 1 > 0 && -1 >> 1 == -1 && (1 ? -1 : 0) < 0
    seen |= 2;
#elif 1 / 0
#else
#error not reached
#endif
#if defined(cl_khr_fp64) && defined(FLT_MAX) && __OPENCL_C_VERSION__ == CL_VERSION_3_0
    seen |= 4;
#endif
#if __has_include("check.h") && !__has_include(<absent.h>) && __has_attribute(packed)
    seen |= 8;
#endif
#undef M_PI
#ifndef M_PI
    se\
en |= 16;
#endif
#pragma push_macro("TEN")
#undef TEN
#pragma pop_macro("TEN")
    _Pragma("unknown to all") CHECK(seen == 31 && TEN == 10);
#line 500 "renamed.cl"
    CHECK(__LINE__ == 500 && same(__FILE__, "renamed.cl"));
}
