/* Checks every conversion, in every rounding mode, against arithmetic in long double. */
#include <math.h>

#include "kernel.h"

typedef long double Real;

typedef struct {
    const char *name;
    size_t size;
    int is_signed;
    int digits, max_exponent; /* Zero for an integer. */
} Type;

static const Type types[] = {
    {"char", 1, 1, 0, 0},     {"uchar", 1, 0, 0, 0},      {"short", 2, 1, 0, 0},
    {"ushort", 2, 0, 0, 0},   {"int", 4, 1, 0, 0},        {"uint", 4, 0, 0, 0},
    {"long", 8, 1, 0, 0},     {"ulong", 8, 0, 0, 0},      {"half", 2, 1, 11, 15},
    {"float", 4, 1, 24, 127}, {"double", 8, 1, 53, 1023},
};
static Real (*const roundings[])(Real) = {rintl, truncl, ceill, floorl};
static const char *const suffixes[] = {"_rte", "_rtz", "_rtp", "_rtn"};

enum { SAMPLES = 4096 };

static Real get(const Type *type, const void *array, size_t i) {
    if (type->digits == 11) return (float)((const _Float16 *)array)[i];
    if (type->digits == 24) return ((const float *)array)[i];
    if (type->digits == 53) return ((const double *)array)[i];
    uint64_t bits = 0, unused = 64 - 8 * type->size;
    memcpy(&bits, (const char *)array + i * type->size, type->size);
    return type->is_signed ? (Real)((int64_t)(bits << unused) >> unused) : (Real)bits;
}

/* Runs of equal bits make ties, limits and their neighbours likely. */
static uint64_t patchy_bits(size_t size) {
    uint64_t bits = random_bits() % 4 ? 0 : random_bits();
    for (int runs = random_bits() % 5; runs > 0; runs--)
        bits ^= ~0ull << random_bits() % (8 * size);
    return bits;
}

static void fill(const Type *type, void *array) {
    for (size_t i = 0; i < SAMPLES; i++) {
        uint64_t bits = patchy_bits(type->size);
        if (type->digits > 11 && i % 4) {
            /* Most floats get an exponent that matters to the narrower types. */
            uint64_t exponent = type->max_exponent - 28 + random_bits() % 96;
            uint64_t field = (2ull * type->max_exponent + 1) << (type->digits - 1);
            bits = (bits & ~field) | exponent << (type->digits - 1);
        }
        memcpy((char *)array + i * type->size, &bits, type->size);
    }
}

static Real expected(const Type *to, Real x, Real (*rounding)(Real)) {
    if (!to->digits) {
        Real span = ldexpl(1, 8 * to->size), least = to->is_signed ? -span / 2 : 0;
        return isnan(x) ? 0 : fminl(fmaxl(rounding(x), least), least + span - 1) + 0;
    }
    if (!isfinite(x) || x == 0) return x;
    Real step = ldexpl(1, fmax(ilogbl(x), 1 - to->max_exponent) + 1 - to->digits);
    Real largest = ldexpl(2 - ldexpl(1, 1 - to->digits), to->max_exponent);
    Real rounded = rounding(x / step) * step;
    int rounds_inward = rounding(copysignl(0.75L, x)) == 0;
    return fabsl(rounded) <= largest ? rounded : copysignl(rounds_inward ? largest : INFINITY, x);
}

static int check(const Type *from, const Type *to, int width) {
    static uint64_t inputs[SAMPLES], outputs[4 * SAMPLES];
    char lanes[12] = "";
    if (width > 1) snprintf(lanes, sizeof lanes, "%d", width);
    cl_kernel kernel =
        build_kernel("#define CONVERT(mode) convert_%s%s%s##mode(in[i])\n"
                     "kernel void test(global %s%s *out, global %s%s *in) {\n"
                     "    size_t i = get_global_id(0), n = get_global_size(0);\n"
                     "    out[i] = CONVERT(_rte), out[i + n] = CONVERT(_rtz);\n"
                     "    out[i + 2 * n] = CONVERT(_rtp), out[i + 3 * n] = CONVERT(_rtn);\n"
                     "}",
                     to->name, lanes, to->digits ? "" : "_sat", to->name, lanes, from->name, lanes);
    fill(from, inputs);
    Array arrays[] = {{outputs, sizeof outputs}, {inputs, sizeof inputs}};
    run_kernel(kernel, SAMPLES / width, 0, arrays, 2);
    CHECK(clReleaseKernel(kernel));
    for (size_t i = 0; i < 4 * SAMPLES; i++) {
        Real x = get(from, inputs, i % SAMPLES), got = get(to, outputs, i);
        Real wanted = expected(to, x, roundings[i / SAMPLES]);
        if (isnan(wanted) ? isnan(got) : got == wanted && !signbit(got) == !signbit(wanted))
            continue;
        fprintf(stderr, "%s%s %La to %s%s gives %La, not %La\n", from->name, lanes, x, to->name,
                suffixes[i / SAMPLES], got, wanted);
        return 1;
    }
    return 0;
}

int main(void) {
    int failures = 0;
    open_device();
    for (size_t from = 0; from < COUNT_OF(types); from++)
        for (size_t to = 0; to < COUNT_OF(types); to++)
            failures += check(&types[from], &types[to], 1) + check(&types[from], &types[to], 4);
    return failures > 0;
}
