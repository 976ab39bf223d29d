/* The NEON variant, which every 64-bit ARM processor can run. */
#include "variant.h"

#ifdef BV_HAS_NEON
#include <arm_neon.h>

/* As bytes, since no address need be aligned. */
#define LOAD(at) vld1q_u8((const uint8_t *)(at))
#define STORE(at, value) vst1q_u8((uint8_t *)(at), value)

static const uint8_t selectors[16] = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};

static void unpack(char *bools, const char *bits, ptrdiff_t nbytes) {
    const uint8x16_t selector = LOAD(selectors), one = vdupq_n_u8(1);
    const uint8x16_t pair = vcombine_u8(vdup_n_u8(0), vdup_n_u8(1));
    ptrdiff_t i = 0;
    for (; i + 16 <= nbytes; i += 16) {
        const uint8x16_t bytes = LOAD(bits + i);
        for (int j = 0; j < 16; j += 2) {
            uint8x16_t spread = vqtbl1q_u8(bytes, vaddq_u8(pair, vdupq_n_u8((uint8_t)j)));
            STORE(bools + 8 * (i + j), vminq_u8(vandq_u8(spread, selector), one));
        }
    }
    bv_portable.unpack(bools + 8 * i, bits + i, nbytes - i);
}

static void pack(char *bits, const char *bools, ptrdiff_t nbytes) {
    const uint8x16_t selector = LOAD(selectors);
    ptrdiff_t i = 0;
    for (; i + 16 <= nbytes; i += 16) {
        uint8x16_t parts[8];
        for (int j = 0; j < 8; j++) {
            const uint8x16_t x = LOAD(bools + 8 * i + 16 * j);
            parts[j] = vandq_u8(vtstq_u8(x, x), selector);
        }
        /* Three rounds of adding neighbours leave one byte for each eight. */
        for (int left = 4; left; left /= 2) {
            for (int j = 0; j < left; j++) parts[j] = vpaddq_u8(parts[2 * j], parts[2 * j + 1]);
        }
        STORE(bits + i, parts[0]);
    }
    bv_portable.pack(bits + i, bools + 8 * i, nbytes - i);
}

#define ZIP(type) \
    vreinterpretq_u8_##type( \
        high ? vzip2q_##type(vreinterpretq_##type##_u8(a), vreinterpretq_##type##_u8(b)) \
             : vzip1q_##type(vreinterpretq_##type##_u8(a), vreinterpretq_##type##_u8(b)))

BV_INLINE uint8x16_t interleave(int size, int high, uint8x16_t a, uint8x16_t b) {
    switch (size) {
        case 1: return high ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
        case 2: return ZIP(u16);
        case 4: return ZIP(u32);
        default: return ZIP(u64);
    }
}

/* Each square of 16 bytes a side is transposed by repeated perfect shuffles. */
BV_INLINE void tile(int size, char *dest, ptrdiff_t to, const char *source, ptrdiff_t from) {
    const int side = 16 / size;
    for (int column = 0; column < BV_TILE; column += side) {
        for (int row = 0; row < BV_TILE; row += side) {
            uint8x16_t rows[16], next[16];
            for (int i = 0; i < side; i++) rows[i] = LOAD(source + (row + i) * from + column * size);
            for (int done = 1; done < side; done *= 2) {
                for (int i = 0; i < side; i++) {
                    next[i] = interleave(size, i % 2, rows[i / 2], rows[i / 2 + side / 2]);
                }
                for (int i = 0; i < side; i++) rows[i] = next[i];
            }
            for (int i = 0; i < side; i++) STORE(dest + (column + i) * to + row * size, rows[i]);
        }
    }
}

/* Statistics. A block is read as if all were finite; if its sum says otherwise, the portable
 * variant reads it again, from the cache. Every sum is kept in doubles. */
typedef struct {
    float64x2_t shift, sum[8], squares[8];
} sums;

BV_INLINE void start(sums *s, double shift) {
    s->shift = vdupq_n_f64(shift);
    for (int k = 0; k < 8; k++) s->sum[k] = s->squares[k] = vdupq_n_f64(0);
}

BV_INLINE void add(sums *s, int k, float64x2_t x) {
    x = vsubq_f64(x, s->shift);
    s->sum[k] = vaddq_f64(s->sum[k], x);
    s->squares[k] = vfmaq_f64(s->squares[k], x, x);
}

BV_INLINE double total(const float64x2_t *parts) {
    float64x2_t all = parts[0];
    for (int k = 1; k < 8; k++) all = vaddq_f64(all, parts[k]);
    return vaddvq_f64(all);
}

BV_INLINE float32x4_t load_floats(int kind, const char *data, ptrdiff_t index) {
    if (kind == BV_FLOAT32) return vreinterpretq_f32_u8(LOAD(data + 4 * index));
    const uint8x8_t halves = vld1_u8((const uint8_t *)data + 2 * index);
    if (kind == BV_FLOAT16) return vcvt_f32_f16(vreinterpret_f16_u8(halves));
    return vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(halves), 16));
}

BV_INLINE void narrow(int kind, const char *data, ptrdiff_t count, bv_moments *out) {
    const double shift = bv_first_finite(kind, data, count);
    float32x4_t min = vdupq_n_f32((float)shift), max = min;
    uint32x4_t zeros = vdupq_n_u32(0);
    sums s;
    start(&s, shift);
    for (ptrdiff_t i = 0; i < count; i += 16) {
        float32x4_t x[4];
        for (int k = 0; k < 4; k++) {
            x[k] = load_floats(kind, data, i + 4 * k);
            zeros = vsubq_u32(zeros, vceqzq_f32(x[k])); /* a true comparison is -1 */
            add(&s, 2 * k, vcvt_f64_f32(vget_low_f32(x[k])));
            add(&s, 2 * k + 1, vcvt_high_f64_f32(x[k]));
        }
        min = vminq_f32(min, vminq_f32(vminq_f32(x[0], x[1]), vminq_f32(x[2], x[3])));
        max = vmaxq_f32(max, vmaxq_f32(vmaxq_f32(x[0], x[1]), vmaxq_f32(x[2], x[3])));
    }
    *out = (bv_moments){shift, total(s.sum), total(s.squares), vminvq_f32(min), vmaxvq_f32(max),
                        .zeros = vaddvq_u32(zeros)};
}

static void float64(const char *data, ptrdiff_t count, bv_moments *out) {
    const double shift = bv_first_finite(BV_FLOAT64, data, count);
    float64x2_t min = vdupq_n_f64(shift), max = min;
    uint64x2_t zeros = vdupq_n_u64(0);
    sums s;
    start(&s, shift);
    for (ptrdiff_t i = 0; i < count; i += 16) {
        for (int k = 0; k < 8; k += 2) {
            const float64x2_t a = vreinterpretq_f64_u8(LOAD(data + 8 * (i + 2 * k)));
            const float64x2_t b = vreinterpretq_f64_u8(LOAD(data + 8 * (i + 2 * k + 2)));
            zeros = vsubq_u64(zeros, vaddq_u64(vceqzq_f64(a), vceqzq_f64(b)));
            min = vminq_f64(min, vminq_f64(a, b));
            max = vmaxq_f64(max, vmaxq_f64(a, b));
            add(&s, k, a);
            add(&s, k + 1, b);
        }
    }
    *out = (bv_moments){shift, total(s.sum), total(s.squares), vminvq_f64(min), vmaxvq_f64(max),
                        .zeros = (int64_t)vaddvq_u64(zeros)};
}

BV_INLINE void moments(int kind, const char *data, ptrdiff_t count, bv_moments *out) {
    if (kind == BV_FLOAT64) float64(data, count, out);
    else narrow(kind, data, count, out);
    if (!isfinite(out->sum)) bv_portable.moments(kind, data, count, out);
}

BV_DEFINE_VARIANT(neon, );
#endif
