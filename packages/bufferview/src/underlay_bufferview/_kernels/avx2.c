/* The AVX2 variant: bits and transposition. Its statistics are in avx2_stats.c. */
#include "variant.h"

#ifdef BV_HAS_AVX2
#include <immintrin.h>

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

BV_AVX2 BV_INLINE void tile(int size, char *dest, ptrdiff_t dest_stride, const char *from,
                            ptrdiff_t stride) {
    const int side = 16 / size;
    __m256i rows[16];
    for (int column = 0; column < BV_TILE; column += side) {
        for (int row = 0; row < BV_TILE; row += 2 * side) {
            for (int i = 0; i < side; i++) {
                const char *at = from + (row + i) * stride + column * size;
                const char *below = size == 1 ? at : at + side * stride;
                rows[i] = _mm256_loadu2_m128i((const __m128i *)below, (const __m128i *)at);
            }
            transpose_halves(size, rows);
            for (int i = 0; i < side; i++) {
                char *at = dest + (column + i) * dest_stride + row * size;
                if (size == 1) _mm_storeu_si128((__m128i *)at, _mm256_castsi256_si128(rows[i]));
                else STORE(at, rows[i]);
            }
        }
    }
}

#define TILE(size) \
    BV_AVX2 static void tile##size(char *dest, ptrdiff_t to, const char *from, ptrdiff_t stride) { \
        tile(size, dest, to, from, stride); \
    }
TILE(1)
TILE(2)
TILE(4)
TILE(8)

const bv_variant bv_avx2 = {
    "avx2", unpack, pack, {tile1, tile2, tile4, tile8},
    {bv_avx2_float16, bv_avx2_float32, bv_avx2_float64, bv_avx2_bfloat16},
};
#endif
