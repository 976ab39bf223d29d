/* The moments of one block, in AVX2. Every sum is kept in doubles.
 *
 * A block is first read as if all were finite. If its sum says otherwise, it is read again, from
 * the cache, with each NaN and infinity counted and replaced by the shift, which adds nothing. */
#include "variant.h"

#ifdef BV_HAS_AVX2
#include <immintrin.h>

/* Asks for memory well ahead. The address is only a hint, and may lie past the end. */
#define PREFETCH(at) _mm_prefetch((const char *)((uintptr_t)(at) + 2048), _MM_HINT_T0)

typedef struct {
    __m256d sum[4], squares[4];
} sums;

BV_AVX2 BV_INLINE void clear(sums *s) {
    for (int k = 0; k < 4; k++) s->sum[k] = s->squares[k] = _mm256_setzero_pd();
}

BV_AVX2 BV_INLINE void add(sums *s, int k, __m256d value) {
    s->sum[k] = _mm256_add_pd(s->sum[k], value);
    s->squares[k] = _mm256_fmadd_pd(value, value, s->squares[k]);
}

BV_AVX2 BV_INLINE __m256d widen(__m256 x, int half) {
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x));
}

BV_AVX2 BV_INLINE double total(const __m256d *parts) {
    double lanes[4];
    __m256d pairs = _mm256_add_pd(parts[0], parts[1]);
    _mm256_storeu_pd(lanes, _mm256_add_pd(pairs, _mm256_add_pd(parts[2], parts[3])));
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

BV_AVX2 BV_INLINE void extremes(__m256d min, __m256d max, bv_moments *out) {
    __m128d low = _mm_min_pd(_mm256_castpd256_pd128(min), _mm256_extractf128_pd(min, 1));
    __m128d high = _mm_max_pd(_mm256_castpd256_pd128(max), _mm256_extractf128_pd(max, 1));
    out->min = _mm_cvtsd_f64(_mm_min_pd(low, _mm_unpackhi_pd(low, low)));
    out->max = _mm_cvtsd_f64(_mm_max_pd(high, _mm_unpackhi_pd(high, high)));
}

BV_AVX2 BV_INLINE int64_t tally32(__m256i counts) {
    int32_t lanes[8], sum = 0;
    _mm256_storeu_si256((__m256i *)lanes, counts);
    for (int i = 0; i < 8; i++) sum += lanes[i];
    return sum;
}

/* A true comparison is -1 in each 32 bits of its lane, so a lane of doubles counts twice. */
#define COUNT_PS(counts, mask) counts = _mm256_sub_epi32(counts, _mm256_castps_si256(mask))
#define COUNT_PD(counts, mask) counts = _mm256_sub_epi32(counts, _mm256_castpd_si256(mask))

BV_AVX2 BV_INLINE __m256 load_floats(int kind, const char *at) {
    if (kind == BV_FLOAT32) return _mm256_loadu_ps((const float *)at);
    __m128i halves = _mm_loadu_si128((const __m128i *)at);
    if (kind == BV_FLOAT16) return _mm256_cvtph_ps(halves);
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

/* CENTRED is for finite values that lie on both sides of zero, which is then as good a shift as any
 * of them and need not be subtracted. */
enum { CENTRED, FINITE, CAREFUL };

BV_AVX2 BV_INLINE void narrow_pass(int kind, int mode, const char *data, ptrdiff_t count,
                                   bv_moments *out) {
    const ptrdiff_t size = kind == BV_FLOAT32 ? 4 : 2;
    const int careful = mode == CAREFUL;
    const double shift = mode == CENTRED ? 0 : bv_first_finite(kind, data, count);
    const __m256d wide_shift = _mm256_set1_pd(shift);
    const __m256 stand_in = _mm256_set1_ps((float)shift), zero = _mm256_setzero_ps();
    __m256 min = stand_in, max = stand_in;
    __m256i zeros = _mm256_setzero_si256(), nan = zeros, posinf = zeros, neginf = zeros;
    sums s;
    clear(&s);
    for (ptrdiff_t i = 0; i < count; i += 16) {
        PREFETCH(data + i * size);
        for (int k = 0; k < 2; k++) {
            const char *at = data + (i + 8 * k) * size;
            __m256 x = load_floats(kind, at);
            COUNT_PS(zeros, _mm256_cmp_ps(x, zero, _CMP_EQ_OQ));
            if (careful) {
                COUNT_PS(nan, _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
                COUNT_PS(posinf, _mm256_cmp_ps(x, _mm256_set1_ps(INFINITY), _CMP_EQ_OQ));
                COUNT_PS(neginf, _mm256_cmp_ps(x, _mm256_set1_ps(-INFINITY), _CMP_EQ_OQ));
                __m256 finite = _mm256_cmp_ps(_mm256_sub_ps(x, x), zero, _CMP_EQ_OQ);
                x = _mm256_blendv_ps(stand_in, x, finite);
            }
            min = _mm256_min_ps(min, x);
            max = _mm256_max_ps(max, x);
            for (int half = 0; half < 2; half++) {
                __m256d wide = kind == BV_FLOAT32 && !careful
                                   ? _mm256_cvtps_pd(_mm_loadu_ps((const float *)(at + 16 * half)))
                                   : widen(x, half);
                add(&s, 2 * k + half, mode == CENTRED ? wide : _mm256_sub_pd(wide, wide_shift));
            }
        }
    }
    *out = (bv_moments){shift, total(s.sum), total(s.squares), 0, 0,
                        tally32(nan), tally32(posinf), tally32(neginf), tally32(zeros)};
    extremes(_mm256_min_pd(widen(min, 0), widen(min, 1)),
             _mm256_max_pd(widen(max, 0), widen(max, 1)), out);
}

BV_AVX2 BV_INLINE void narrow(int kind, const char *data, ptrdiff_t count, bv_moments *out) {
    const int signs = _mm256_movemask_ps(load_floats(kind, data));
    if (signs != 0 && signs != 0xFF) narrow_pass(kind, CENTRED, data, count, out);
    else narrow_pass(kind, FINITE, data, count, out);
    if (!isfinite(out->sum)) narrow_pass(kind, CAREFUL, data, count, out);
}

BV_AVX2 void bv_avx2_float32(const char *data, ptrdiff_t count, bv_moments *out) {
    narrow(BV_FLOAT32, data, count, out);
}

BV_AVX2 void bv_avx2_float16(const char *data, ptrdiff_t count, bv_moments *out) {
    narrow(BV_FLOAT16, data, count, out);
}

BV_AVX2 BV_INLINE uint16_t least16(__m256i x) {
    __m128i both = _mm_min_epu16(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
    return (uint16_t)_mm_cvtsi128_si32(_mm_minpos_epu16(both));
}

BV_AVX2 BV_INLINE int64_t zeros16(const char *data, ptrdiff_t count) {
    const __m256i zero = _mm256_setzero_si256();
    __m256i zeros = zero;
    for (ptrdiff_t i = 0; i < count; i += 16) {
        __m256i x = _mm256_loadu_si256((const __m256i *)(data + 2 * i));
        zeros = _mm256_sub_epi16(zeros, _mm256_cmpeq_epi16(_mm256_add_epi16(x, x), zero));
    }
    return tally32(_mm256_madd_epi16(zeros, _mm256_set1_epi16(1)));
}

/* Compares the bit patterns, sixteen at a time. It needs no shift: values close enough together
 * to cancel have so few digits that their sums and squares are exact in a double. */
BV_AVX2 void bv_avx2_bfloat16(const char *data, ptrdiff_t count, bv_moments *out) {
    const __m256i upper = _mm256_set1_epi32(-65536), ones = _mm256_set1_epi16(-1);
    __m256i least = ones, most = _mm256_setzero_si256(), most_signed = _mm256_set1_epi16(INT16_MIN);
    sums s;
    clear(&s);
    for (ptrdiff_t i = 0; i < count; i += 16) {
        __m256i x = _mm256_loadu_si256((const __m256i *)(data + 2 * i));
        PREFETCH(data + 2 * i);
        least = _mm256_min_epu16(least, _mm256_add_epi16(x, x)); /* doubling drops the sign */
        most = _mm256_max_epu16(most, x);
        most_signed = _mm256_max_epi16(most_signed, x);
        for (int k = 0; k < 2; k++) {
            __m256i y = k ? _mm256_and_si256(x, upper) : _mm256_slli_epi32(x, 16);
            __m256d a = widen(_mm256_castsi256_ps(y), 0), b = widen(_mm256_castsi256_ps(y), 1);
            /* Two running sums, not four, keep the loop within the sixteen registers. */
            s.sum[k] = _mm256_add_pd(s.sum[k], _mm256_add_pd(a, b));
            s.squares[k] = _mm256_fmadd_pd(a, a, s.squares[k]);
            s.squares[k + 2] = _mm256_fmadd_pd(b, b, s.squares[k + 2]);
        }
    }
    /* The most negative value, if any is negative; the most positive, if any is not. Failing
     * either, all have one sign, and the smallest magnitude is the other extreme. */
    const uint16_t smallest = least16(least) / 2;
    uint16_t min = least16(_mm256_xor_si256(most, ones)) ^ 0xFFFF;
    uint16_t max = least16(_mm256_xor_si256(most_signed, _mm256_set1_epi16(0x7FFF))) ^ 0x7FFF;
    if (!(min & 0x8000)) min = smallest;
    if (max & 0x8000) max = smallest | 0x8000;
    *out = (bv_moments){.sum = total(s.sum), .squares = total(s.squares),
                        .min = bv_bfloat16((const char *)&min),
                        .max = bv_bfloat16((const char *)&max)};
    if (!isfinite(out->sum)) narrow_pass(BV_BFLOAT16, CAREFUL, data, count, out);
    else if (!smallest) out->zeros = zeros16(data, count);
}

BV_AVX2 BV_INLINE void wide_pass(int careful, const char *data, ptrdiff_t count, bv_moments *out) {
    const double shift = bv_first_finite(BV_FLOAT64, data, count);
    const __m256d stand_in = _mm256_set1_pd(shift), zero = _mm256_setzero_pd();
    __m256d min = stand_in, max = stand_in;
    __m256i zeros = _mm256_setzero_si256(), nan = zeros, posinf = zeros, neginf = zeros;
    sums s;
    clear(&s);
    for (ptrdiff_t i = 0; i < count; i += 16) {
        PREFETCH(data + 8 * i);
        PREFETCH(data + 8 * i + 64);
        for (int k = 0; k < 4; k++) {
            __m256d x = _mm256_loadu_pd((const double *)(data + 8 * (i + 4 * k)));
            COUNT_PD(zeros, _mm256_cmp_pd(x, zero, _CMP_EQ_OQ));
            if (careful) {
                COUNT_PD(nan, _mm256_cmp_pd(x, x, _CMP_UNORD_Q));
                COUNT_PD(posinf, _mm256_cmp_pd(x, _mm256_set1_pd(INFINITY), _CMP_EQ_OQ));
                COUNT_PD(neginf, _mm256_cmp_pd(x, _mm256_set1_pd(-INFINITY), _CMP_EQ_OQ));
                __m256d finite = _mm256_cmp_pd(_mm256_sub_pd(x, x), zero, _CMP_EQ_OQ);
                x = _mm256_blendv_pd(stand_in, x, finite);
            }
            min = _mm256_min_pd(min, x);
            max = _mm256_max_pd(max, x);
            add(&s, k, _mm256_sub_pd(x, stand_in));
        }
    }
    *out = (bv_moments){shift, total(s.sum), total(s.squares), 0, 0, tally32(nan) / 2,
                        tally32(posinf) / 2, tally32(neginf) / 2, tally32(zeros) / 2};
    extremes(min, max, out);
}

BV_AVX2 void bv_avx2_float64(const char *data, ptrdiff_t count, bv_moments *out) {
    wide_pass(0, data, count, out);
    if (!isfinite(out->sum)) wide_pass(1, data, count, out);
}
#endif
