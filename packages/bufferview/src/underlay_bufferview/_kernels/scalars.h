/* Reading one element, at any alignment. */
#ifndef BV_SCALARS_H
#define BV_SCALARS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(_MSC_VER)
#define BV_INLINE static __forceinline
#define BV_PREFETCH(address) ((void)0)
#else
#define BV_INLINE static inline __attribute__((always_inline))
#define BV_PREFETCH(address) __builtin_prefetch((const void *)(address))
#endif

enum {
    BV_BIT, BV_BOOL,
    BV_INT8, BV_INT16, BV_INT32, BV_INT64, BV_UINT8, BV_UINT16, BV_UINT32, BV_UINT64,
    BV_FLOAT16, BV_FLOAT32, BV_FLOAT64, BV_BFLOAT16,
    BV_FLOAT8, /* the first of eight, in DLPack's order */
    BV_COMPLEX32 = BV_FLOAT8 + 8, BV_COMPLEX64, BV_COMPLEX128,
    BV_OPAQUE
};

/* `code` is DLPack's type code, or -1 for packed bits. */
BV_INLINE int bv_kind(int code, ptrdiff_t itemsize) {
    int rank = (itemsize > 1) + (itemsize > 2) + (itemsize > 4) + (itemsize > 8);
    switch (code) {
        case -1: return BV_BIT;
        case 0: return BV_INT8 + rank;
        case 1: return BV_UINT8 + rank;
        case 2: return BV_FLOAT16 + rank - 1;
        case 4: return BV_BFLOAT16;
        case 5: return BV_COMPLEX32 + rank - 2;
        case 6: return BV_BOOL;
        default: return code >= 7 && code <= 14 ? BV_FLOAT8 + code - 7 : BV_OPAQUE;
    }
}

#define BV_LOADER(name, type) \
    BV_INLINE type bv_##name(const char *at) { \
        type value; \
        memcpy(&value, at, sizeof value); \
        return value; \
    }
BV_LOADER(int8, int8_t)
BV_LOADER(int16, int16_t)
BV_LOADER(int32, int32_t)
BV_LOADER(int64, int64_t)
BV_LOADER(uint8, uint8_t)
BV_LOADER(uint16, uint16_t)
BV_LOADER(uint32, uint32_t)
BV_LOADER(uint64, uint64_t)
BV_LOADER(float32, float)
BV_LOADER(float64, double)

BV_INLINE float bv_float_of(uint32_t bits) { return bv_float32((const char *)&bits); }

BV_INLINE float bv_bfloat16(const char *at) { return bv_float_of((uint32_t)bv_uint16(at) << 16); }

BV_INLINE float bv_float16(const char *at) {
    uint32_t half = bv_uint16(at), rest = half & 0x7FFF;
    uint32_t rebias = rest < 0x7C00 ? 112u << 23 : 224u << 23;
    /* Subnormals go through an integer, so that a flush-to-zero mode cannot lose them. */
    float size = rest < 0x400 ? (float)rest * 0x1p-24f : bv_float_of((rest << 13) + rebias);
    return bv_float_of(bv_uint32((const char *)&size) | (half & 0x8000) << 16);
}

BV_INLINE double bv_float(int kind, const char *data, ptrdiff_t index) {
    switch (kind) {
        case BV_FLOAT16: return bv_float16(data + 2 * index);
        case BV_BFLOAT16: return bv_bfloat16(data + 2 * index);
        case BV_FLOAT32: return bv_float32(data + 4 * index);
        default: return bv_float64(data + 8 * index);
    }
}

extern float bv_float8_values[8][256];

BV_INLINE float bv_float8(int kind, const char *at) {
    return bv_float8_values[kind - BV_FLOAT8][bv_uint8(at)];
}

/* `position` may be negative: the shift then rounds down, as on every supported compiler. */
BV_INLINE int bv_bit(const char *data, ptrdiff_t position) {
    return bv_uint8(data + (position >> 3)) >> (position & 7) & 1;
}

#endif
