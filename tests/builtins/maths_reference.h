/* What each maths function should give, in long double, and the specification's error limits. */
#pragma once
#include <limits.h>
#include <math.h>

typedef long double Real;
#define PI 3.14159265358979323846264338327950288L

static Real is_odd(Real whole) { return fmodl(whole, 2) != 0; }

static Real sin_pi(Real x) {
    Real whole = rintl(x), sine = sinl(PI * (x - whole));
    return sine == 0 ? copysignl(0, x) : is_odd(whole) ? -sine : sine;
}

static Real cos_pi(Real x) {
    Real whole = rintl(x), cosine = sinl(PI * (0.5L - fabsl(x - whole)));
    return cosine != 0 && is_odd(whole) ? -cosine : cosine;
}

static Real root_n(Real x, int n) {
    if (n == 0 || (x < 0 && n % 2 == 0)) return NAN;
    Real root = powl(fabsl(x), 1.0L / n);
    return n % 2 ? copysignl(root, x) : root;
}

static Real pow_r(Real x, Real y) {
    int is_indefinite = ((x == 0 || isinf(x)) && y == 0) || (x == 1 && isinf(y));
    return x < 0 || isnan(x) || isnan(y) || is_indefinite ? NAN : powl(fabsl(x), y);
}

static Real quotient_bits(Real x, Real y) {
    Real rest = fmodl(fabsl(x), 128 * fabsl(y));
    Real bits = fmodl(rintl((rest - remainderl(rest, fabsl(y))) / fabsl(y)), 128);
    return isnan(bits) || bits == 0 ? 0 : !signbit(x) == !signbit(y) ? bits : -bits;
}

static Real gamma_sign(Real x) {
    return x <= 0 && x == floorl(x) ? 0 : x < 0 && is_odd(floorl(x)) ? -1 : 1;
}

static Real fraction(Real x) { return frexpl(x, &(int){0}); }

/* X(name, call, reference, ULP limit, ULP limit for half). A call may write `t` or `k`, and one
   ULP below 1 is `gap`. A limit of 0.5 asks for correct rounding. */
#define MATHS_FUNCTIONS(X)                                                                         \
    X(acos, "acos(x)", acosl(x), 4, 2)                                                             \
    X(acosh, "acosh(x)", acoshl(x), 4, 2)                                                          \
    X(acospi, "acospi(x)", acosl(x) / PI, 5, 2)                                                    \
    X(asin, "asin(x)", asinl(x), 4, 2)                                                             \
    X(asinh, "asinh(x)", asinhl(x), 4, 2)                                                          \
    X(asinpi, "asinpi(x)", asinl(x) / PI, 5, 2)                                                    \
    X(atan, "atan(x)", atanl(x), 5, 2)                                                             \
    X(atan2, "atan2(x, y)", atan2l(x, y), 6, 2)                                                    \
    X(atan2pi, "atan2pi(x, y)", atan2l(x, y) / PI, 6, 2)                                           \
    X(atanh, "atanh(x)", atanhl(x), 5, 2)                                                          \
    X(atanpi, "atanpi(x)", atanl(x) / PI, 5, 2)                                                    \
    X(cbrt, "cbrt(x)", cbrtl(x), 2, 2)                                                             \
    X(ceil, "ceil(x)", ceill(x), 0, 0)                                                             \
    X(copysign, "copysign(x, y)", copysignl(x, y), 0, 0)                                           \
    X(cos, "cos(x)", cosl(x), 4, 2)                                                                \
    X(cosh, "cosh(x)", coshl(x), 4, 2)                                                             \
    X(cospi, "cospi(x)", cos_pi(x), 4, 2)                                                          \
    X(erf, "erf(x)", erfl(x), 16, 4)                                                               \
    X(erfc, "erfc(x)", erfcl(x), 16, 4)                                                            \
    X(exp, "exp(x)", expl(x), 3, 2)                                                                \
    X(exp10, "exp10(x)", powl(10, x), 3, 2)                                                        \
    X(exp2, "exp2(x)", exp2l(x), 3, 2)                                                             \
    X(expm1, "expm1(x)", expm1l(x), 3, 2)                                                          \
    X(fabs, "fabs(x)", fabsl(x), 0, 0)                                                             \
    X(fdim, "fdim(x, y)", fdiml(x, y), 0.5, 0.5)                                                   \
    X(floor, "floor(x)", floorl(x), 0, 0)                                                          \
    X(fma, "fma(x, y, -x)", fmal(x, y, -x), 0.5, 0.5)                                              \
    X(fmax, "fmax(x, y) + 0", fmaxl(x, y) + 0, 0, 0)                                               \
    X(fmin, "fmin(x, y) + 0", fminl(x, y) + 0, 0, 0)                                               \
    X(fmod, "fmod(x, y)", fmodl(x, y), 0, 0)                                                       \
    X(fract, "fract(x, &t)",                                                                       \
      isnan(x)             ? x                                                                     \
      : isinf(x) || x == 0 ? copysignl(0, x)                                                       \
                           : fminl(x - floorl(x), 1 - gap),                                        \
      0.5, 0.5)                                                                                    \
    X(fract_whole, "(fract(x, &t), t)", floorl(x), 0, 0)                                           \
    X(frexp, "frexp(x, &k)", fraction(x), 0, 0)                                                    \
    X(frexp_exponent, "(frexp(x, &k), real(k))", isfinite(x) && x != 0 ? logbl(x) + 1 : 0, 0, 0)   \
    X(hypot, "hypot(x, y)", hypotl(x, y), 4, 2)                                                    \
    X(ilogb, "real(ilogb(x))", x == 0 ? INT_MIN : isfinite(x) ? ilogbl(x) : INT_MAX, 0.5, 0.5)     \
    X(ldexp, "ldexp(x, n)", ldexpl(x, n), 0.5, 0.5)                                                \
    X(lgamma, "lgamma(fabs(x))", lgammal(fabsl(x)), 16, 4)                                         \
    X(lgamma_negative, "fabs(lgamma(x)) + 16", fabsl(lgammal(x)) + 16, 16, 4)                      \
    X(lgamma_sign, "(lgamma_r(x, &k), real(k))", gamma_sign(x), 0, 0)                              \
    X(log, "log(x)", logl(x), 3, 2)                                                                \
    X(log10, "log10(x)", log10l(x), 3, 2)                                                          \
    X(log1p, "log1p(x)", log1pl(x), 2, 2)                                                          \
    X(log2, "log2(x)", log2l(x), 3, 2)                                                             \
    X(logb, "logb(x)", logbl(x), 0, 0)                                                             \
    X(maxmag, "maxmag(x, y) + 0",                                                                  \
      (fabsl(x) > fabsl(y)   ? x                                                                   \
       : fabsl(y) > fabsl(x) ? y                                                                   \
                             : fmaxl(x, y)) +                                                      \
          0,                                                                                       \
      0, 0)                                                                                        \
    X(minmag, "minmag(x, y) + 0",                                                                  \
      (fabsl(x) < fabsl(y)   ? x                                                                   \
       : fabsl(y) < fabsl(x) ? y                                                                   \
                             : fminl(x, y)) +                                                      \
          0,                                                                                       \
      0, 0)                                                                                        \
    X(modf, "modf(x, &t)", modfl(x, &(Real){0}), 0, 0)                                             \
    X(modf_whole, "(modf(x, &t), t)", truncl(x), 0, 0)                                             \
    X(pow, "pow(x, y)", powl(x, y), 16, 4)                                                         \
    X(pown, "pown(x, n)", powl(x, n), 16, 4)                                                       \
    X(powr, "powr(x, y)", pow_r(x, y), 16, 4)                                                      \
    X(remainder, "remainder(x, y)", remainderl(x, y), 0, 0)                                        \
    X(remquo, "(remquo(x, y, &k), real(k))", quotient_bits(x, y), 0, 0)                            \
    X(rint, "rint(x)", rintl(x), 0, 0)                                                             \
    X(rootn, "rootn(x, n)", root_n(x, n), 16, 4)                                                   \
    X(round, "round(x)", roundl(x), 0, 0)                                                          \
    X(rsqrt, "rsqrt(x)", 1 / sqrtl(x), 2, 1)                                                       \
    X(sin, "sin(x)", sinl(x), 4, 2)                                                                \
    X(sincos, "(sincos(x, &t), t)", cosl(x), 4, 2)                                                 \
    X(sinh, "sinh(x)", sinhl(x), 4, 2)                                                             \
    X(sinpi, "sinpi(x)", sin_pi(x), 4, 2)                                                          \
    X(sqrt, "sqrt(x)", sqrtl(x), 0.5, 0.5)                                                         \
    X(tan, "tan(x)", tanl(x), 5, 2)                                                                \
    X(tanh, "tanh(x)", tanhl(x), 5, 2)                                                             \
    X(tanpi, "tanpi(x)", sin_pi(x) / cos_pi(x), 6, 2)                                              \
    X(tgamma, "tgamma(x)", tgammal(x), 16, 4)                                                      \
    X(trunc, "trunc(x)", truncl(x), 0, 0)
