/* What is settled once, at import: the variant for this CPU, and the float8 tables. */
#include "variant.h"

#if defined(BV_HAS_AVX2) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(BV_HAS_AVX2)
#include <cpuid.h>
#endif

float bv_float8_values[8][256];
const bv_variant *bv_active = &bv_portable;
static const bv_variant *usable[2] = {&bv_portable, NULL};

#ifdef BV_HAS_AVX2
static int cpu_has_avx2(void) {
    const unsigned fma = 1u << 12, xsave = 1u << 27, f16c = 1u << 29, all = fma | xsave | f16c;
#ifdef _MSC_VER
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    return ((unsigned)basic[2] & all) == all && extended[1] & 1 << 5 && (_xgetbv(0) & 6) == 6;
#else
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & all) == all;
#endif
}
#endif

/* How a float8 kind spends its codes: as IEEE 754 does; with no infinity and NaN at all ones;
 * with NaN in place of negative zero; or on unsigned powers of two. */
enum { IEEE, FN, FNUZ, FNU };
static const struct {
    int mantissa_bits, bias, style;
} float8_kinds[8] = {
    {4, 3, IEEE}, {3, 7, IEEE},  {3, 11, FNUZ}, {3, 7, FN},
    {3, 8, FNUZ}, {2, 15, IEEE}, {2, 16, FNUZ}, {0, 127, FNU},
};

static float float8_value(int code, int bits, int bias, int style) {
    int exponent = (code & 0x7F) >> bits, mantissa = code & ((1 << bits) - 1);
    float sign = code & 0x80 ? -1.0f : 1.0f;
    if (style == FNU) return code == 0xFF ? NAN : ldexpf(1, code - bias);
    if (style == FNUZ && code == 0x80) return NAN;
    if (style == FN && (code & 0x7F) == 0x7F) return NAN;
    if (style == IEEE && exponent == 0x7F >> bits) return mantissa ? NAN : sign * INFINITY;
    if (exponent == 0) return sign * ldexpf((float)mantissa, 1 - bias - bits);
    return sign * ldexpf((float)(mantissa + (1 << bits)), exponent - bias - bits);
}

void bv_init(void) {
    for (int k = 0; k < 8; k++) {
        for (int code = 0; code < 256; code++) {
            bv_float8_values[k][code] = float8_value(
                code, float8_kinds[k].mantissa_bits, float8_kinds[k].bias, float8_kinds[k].style);
        }
    }
#ifdef BV_HAS_AVX2
    if (cpu_has_avx2()) bv_active = usable[1] = &bv_avx2;
#elif defined(BV_HAS_NEON)
    bv_active = usable[1] = &bv_neon;
#endif
}

const char *bv_variant_name(int index) {
    return index < 2 && usable[index] ? usable[index]->name : NULL;
}

void bv_use_variant(int index) { bv_active = usable[index]; }
