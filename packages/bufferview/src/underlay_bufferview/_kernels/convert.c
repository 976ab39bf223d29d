/* Converting numbers. A float may be rounded to a narrower float; any other change of value, and
 * a finite value that would become infinite, is refused. */
#include "kernels.h"

#define STORE(type, at, value) \
    do { \
        const type stored = (type)(value); \
        memcpy(at, &stored, sizeof stored); \
    } while (0)

/* The bits of a 16-bit float with this many bits of mantissa, rounded once, to nearest even. */
static uint16_t narrow_float(double x, int mantissa) {
    const int bias = (1 << (14 - mantissa)) - 1, infinity = (2 * bias + 1) << mantissa;
    const int sign = signbit(x) ? 0x8000 : 0;
    if (!isfinite(x)) return (uint16_t)(sign | infinity | (isnan(x) ? 1 << (mantissa - 1) : 0));
    int exponent = x == 0 ? 1 - bias : ilogb(x);
    if (exponent < 1 - bias) exponent = 1 - bias;
    const int digits = (int)nearbyint(ldexp(fabs(x), mantissa - exponent));
    const int bits = ((exponent + bias - 1) << mantissa) + digits;
    return (uint16_t)(sign | (bits < infinity ? bits : infinity));
}

/* Returns the value as it was stored. */
static double store_float(char *dest, int kind, double x) {
    switch (kind) {
        case BV_FLOAT16: STORE(uint16_t, dest, narrow_float(x, 10)); return bv_float16(dest);
        case BV_BFLOAT16: STORE(uint16_t, dest, narrow_float(x, 7)); return bv_bfloat16(dest);
        case BV_FLOAT32: STORE(float, dest, x); return bv_float32(dest);
        default: STORE(double, dest, x); return x;
    }
}

/* An integer is a sign and a size, which together span both int64 and uint64. */
BV_INLINE int store_integer(char *dest, int kind, int negative, uint64_t size) {
    if (kind >= BV_FLOAT16) {
        const double stored = fabs(store_float(dest, kind, negative ? -(double)size : size));
        return stored < 0x1p64 && (uint64_t)stored == size;
    }
    const int rank = kind == BV_BOOL ? 0 : (kind - BV_INT8) % 4;
    const uint64_t bits = negative ? 0 - size : size, most = UINT64_MAX >> (64 - (8 << rank));
    switch (rank) {
        case 0: STORE(uint8_t, dest, bits); break;
        case 1: STORE(uint16_t, dest, bits); break;
        case 2: STORE(uint32_t, dest, bits); break;
        default: STORE(uint64_t, dest, bits);
    }
    if (kind == BV_BOOL) return bits <= 1;
    return kind < BV_UINT8 ? size <= most / 2 + (uint64_t)negative : !negative && size <= most;
}

BV_INLINE int from_float(char *dest, int kind, double x) {
    if (kind >= BV_FLOAT16) return isfinite(store_float(dest, kind, x)) || !isfinite(x);
    return fabs(x) < 0x1p64 && x == trunc(x) && store_integer(dest, kind, x < 0, (uint64_t)fabs(x));
}

static int convert_one(char *dest, int to, const char *at, int from) {
    int64_t x;
    switch (from) {
        case BV_BOOL: x = *at != 0; break;
        case BV_INT8: x = bv_int8(at); break;
        case BV_INT16: x = bv_int16(at); break;
        case BV_INT32: x = bv_int32(at); break;
        case BV_INT64: x = bv_int64(at); break;
        case BV_UINT8: x = bv_uint8(at); break;
        case BV_UINT16: x = bv_uint16(at); break;
        case BV_UINT32: x = bv_uint32(at); break;
        case BV_UINT64: return store_integer(dest, to, 0, bv_uint64(at));
        default: return from_float(dest, to, bv_float(from, at, 0));
    }
    return store_integer(dest, to, x < 0, x < 0 ? 0 - (uint64_t)x : (uint64_t)x);
}

BV_INLINE uint16_t to_bfloat16(uint32_t bits) {
    const uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (uint16_t)((bits << 1 > 0xFF000000 ? bits | 0x400000 : rounded) >> 16);
}

/* A loop of its own, which the compiler vectorises, for each conversion that batches often need. */
#define DENSE(FROM, TO, source_type, dest_type, value, unfit) \
    if (from == BV_##FROM && to == BV_##TO && stride == sizeof(source_type)) { \
        int failed = 0; \
        for (int64_t i = 0; i < count; i++) { \
            source_type x; \
            memcpy(&x, source + i * (int64_t)sizeof x, sizeof x); \
            const dest_type y = (dest_type)(value); \
            memcpy(dest + i * (int64_t)sizeof y, &y, sizeof y); \
            failed |= unfit; \
        } \
        return !failed; \
    }

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
__attribute__((target_clones("avx2", "default"))) /* the loader chooses between them */
#endif
int bv_convert(char *dest, int to, const char *source, int from, int64_t stride, int64_t count) {
    DENSE(INT32, INT64, int32_t, int64_t, x, 0)
    DENSE(UINT32, INT64, uint32_t, int64_t, x, 0)
    DENSE(INT16, INT64, int16_t, int64_t, x, 0)
    DENSE(UINT16, INT64, uint16_t, int64_t, x, 0)
    DENSE(INT8, INT64, int8_t, int64_t, x, 0)
    DENSE(UINT8, INT64, uint8_t, int64_t, x, 0)
    DENSE(UINT16, INT32, uint16_t, int32_t, x, 0)
    DENSE(INT64, INT32, int64_t, int32_t, x, y != x)
    DENSE(UINT8, FLOAT32, uint8_t, float, x, 0)
    DENSE(INT16, FLOAT32, int16_t, float, x, 0)
    DENSE(FLOAT16, FLOAT32, uint16_t, float, bv_float16((const char *)&x), 0)
    DENSE(FLOAT64, FLOAT32, double, float, x, (fabsf(y) == INFINITY) & (fabs(x) != INFINITY))
    DENSE(FLOAT32, BFLOAT16, uint32_t, uint16_t, to_bfloat16(x),
          ((y & 0x7FFF) == 0x7F80) & (x << 1 != 0xFF000000))
    static const int sizes[] = {1, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2}; /* of each kind */
    for (int64_t i = 0; i < count; i++) {
        if (!convert_one(dest + i * sizes[to], to, source + i * stride, from)) return 0;
    }
    return 1;
}
