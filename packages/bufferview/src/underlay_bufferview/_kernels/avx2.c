/* The AVX2 variant. */
#include "variant.h"

#ifdef BV_HAS_AVX2
#include <immintrin.h>

#if defined(_MSC_VER) && !defined(__clang__)
#define BV_AVX2
#else
#define BV_AVX2 __attribute__((target("avx2,fma,f16c")))
#endif

#define LOAD(at) _mm256_loadu_si256((const __m256i *)(at))
#define STORE(at, value) _mm256_storeu_si256((__m256i *)(at), value)

BV_AVX2 static void unpack(char *bools, const char *bits, ptrdiff_t nbytes) {
    const long long ones = 0x0101010101010101;
    const __m256i first = _mm256_setr_epi64x(0, ones, 2 * ones, 3 * ones);
    const __m256i second = _mm256_setr_epi64x(4 * ones, 5 * ones, 6 * ones, 7 * ones);
    const __m256i selector = _mm256_set1_epi64x((long long)0x8040201008040201);
    const __m256i one = _mm256_set1_epi8(1);
    /* A store that straddles two cache lines costs double, so start at a boundary. */
    ptrdiff_t i = (ptrdiff_t)((0 - (uintptr_t)bools) % 64 / 8);
    if (i > nbytes) i = nbytes;
    bv_portable.unpack(bools, bits, i);
    for (; i + 8 <= nbytes; i += 8) {
        __m256i word = _mm256_set1_epi64x(bv_int64(bits + i));
        __m256i low = _mm256_and_si256(_mm256_shuffle_epi8(word, first), selector);
        __m256i high = _mm256_and_si256(_mm256_shuffle_epi8(word, second), selector);
        STORE(bools + 8 * i, _mm256_min_epu8(low, one));
        STORE(bools + 8 * i + 32, _mm256_min_epu8(high, one));
    }
    bv_portable.unpack(bools + 8 * i, bits + i, nbytes - i);
}

BV_AVX2 static void pack(char *bits, const char *bools, ptrdiff_t nbytes) {
    /* A saturating sum sets the top bit of every byte that is not zero. */
    const __m256i carry = _mm256_set1_epi8(0x7F);
    ptrdiff_t i = 0;
    for (; i + 16 <= nbytes; i += 16) {
        for (int j = 0; j < 16; j += 4) {
            int word = _mm256_movemask_epi8(_mm256_adds_epu8(LOAD(bools + 8 * (i + j)), carry));
            memcpy(bits + i + j, &word, 4);
        }
    }
    bv_portable.pack(bits + i, bools + 8 * i, nbytes - i);
}

BV_AVX2 BV_INLINE __m256i interleave(int size, int high, __m256i a, __m256i b) {
    switch (size) {
        case 1: return high ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
        case 2: return high ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
        case 4: return high ? _mm256_unpackhi_epi32(a, b) : _mm256_unpacklo_epi32(a, b);
        default: return high ? _mm256_unpackhi_epi64(a, b) : _mm256_unpacklo_epi64(a, b);
    }
}

/* Transposes the square that each 128-bit half of `rows` holds, by repeated perfect shuffles. */
BV_AVX2 BV_INLINE void transpose_halves(int size, __m256i *rows) {
    const int side = 16 / size;
    for (int done = 1; done < side; done *= 2) {
        __m256i next[16];
        for (int i = 0; i < side; i++) {
            next[i] = interleave(size, i % 2, rows[i / 2], rows[i / 2 + side / 2]);
        }
        for (int i = 0; i < side; i++) rows[i] = next[i];
    }
}

BV_AVX2 BV_INLINE void tile(int size, char *dest, ptrdiff_t to, const char *source,
                            ptrdiff_t from) {
    const int side = 16 / size;
    __m256i rows[16];
    for (int column = 0; column < BV_TILE; column += side) {
        for (int row = 0; row < BV_TILE; row += 2 * side) {
            for (int i = 0; i < side; i++) {
                const char *at = source + (row + i) * from + column * size;
                const char *below = size == 1 ? at : at + side * from;
                rows[i] = _mm256_loadu2_m128i((const __m128i *)below, (const __m128i *)at);
            }
            transpose_halves(size, rows);
            for (int i = 0; i < side; i++) {
                char *at = dest + (column + i) * to + row * size;
                if (size == 1) _mm_storeu_si128((__m128i *)at, _mm256_castsi256_si128(rows[i]));
                else STORE(at, rows[i]);
            }
        }
    }
}

/* Statistics. A block is first read as if all were finite. If its sum says otherwise, it is read
 * again, from the cache, with each NaN and infinity counted and replaced by the shift, which adds
 * nothing. Every sum is kept in doubles. */

/* Asks for memory well ahead. The address is only a hint, and may lie past the end. */
#define PREFETCH(at) _mm_prefetch((const char *)((uintptr_t)(at) + 2048), _MM_HINT_T0)

typedef struct {
    __m256d sum[4], squares[4];
} sums;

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
    STORE(lanes, counts);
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
 * of them and need not be subtracted. That saves a sixth of the time. */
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
    sums s = {0};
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

BV_AVX2 BV_INLINE uint16_t least16(__m256i x) {
    __m128i both = _mm_min_epu16(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
    return (uint16_t)_mm_cvtsi128_si32(_mm_minpos_epu16(both));
}

BV_AVX2 BV_INLINE int64_t zeros16(const char *data, ptrdiff_t count) {
    const __m256i zero = _mm256_setzero_si256();
    __m256i zeros = zero;
    for (ptrdiff_t i = 0; i < count; i += 16) {
        __m256i x = LOAD(data + 2 * i);
        zeros = _mm256_sub_epi16(zeros, _mm256_cmpeq_epi16(_mm256_add_epi16(x, x), zero));
    }
    return tally32(_mm256_madd_epi16(zeros, _mm256_set1_epi16(1)));
}

/* Compares the bit patterns, sixteen at a time. It needs no shift: values close enough together
 * to cancel have so few digits that their sums and squares are exact in a double. */
BV_AVX2 static void bfloat16_pass(const char *data, ptrdiff_t count, bv_moments *out) {
    const __m256i upper = _mm256_set1_epi32(-65536), ones = _mm256_set1_epi16(-1);
    __m256i least = ones, most = _mm256_setzero_si256(), most_signed = _mm256_set1_epi16(INT16_MIN);
    sums s = {0};
    for (ptrdiff_t i = 0; i < count; i += 16) {
        __m256i x = LOAD(data + 2 * i);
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
    if (!smallest) out->zeros = zeros16(data, count);
}

BV_AVX2 BV_INLINE void wide_pass(int careful, const char *data, ptrdiff_t count, bv_moments *out) {
    const double shift = bv_first_finite(BV_FLOAT64, data, count);
    const __m256d stand_in = _mm256_set1_pd(shift), zero = _mm256_setzero_pd();
    __m256d min = stand_in, max = stand_in;
    __m256i zeros = _mm256_setzero_si256(), nan = zeros, posinf = zeros, neginf = zeros;
    sums s = {0};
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

BV_AVX2 BV_INLINE int has_both_signs(__m256 x) {
    const int signs = _mm256_movemask_ps(x);
    return signs != 0 && signs != 0xFF;
}

BV_AVX2 BV_INLINE void moments(int kind, const char *data, ptrdiff_t count, bv_moments *out) {
    if (kind == BV_FLOAT64) wide_pass(0, data, count, out);
    else if (kind == BV_BFLOAT16) bfloat16_pass(data, count, out);
    else if (has_both_signs(load_floats(kind, data))) narrow_pass(kind, CENTRED, data, count, out);
    else narrow_pass(kind, FINITE, data, count, out);
    if (isfinite(out->sum)) return;
    if (kind == BV_FLOAT64) wide_pass(1, data, count, out);
    else narrow_pass(kind, CAREFUL, data, count, out);
}

BV_DEFINE_VARIANT(avx2, BV_AVX2);
#endif
