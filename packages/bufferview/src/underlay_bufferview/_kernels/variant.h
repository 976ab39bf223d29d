/* The inner loops that exist once for each instruction set. */
#ifndef BV_VARIANT_H
#define BV_VARIANT_H

#include <math.h>

#include "kernels.h"

#if defined(__x86_64__) || defined(_M_X64)
#define BV_HAS_AVX2 1
#if defined(_MSC_VER) && !defined(__clang__)
#define BV_AVX2
#else
#define BV_AVX2 __attribute__((target("avx2,fma,f16c")))
#endif
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define BV_HAS_NEON 1
#endif

/* Statistics are taken in blocks that stay in the first-level cache. */
#define BV_BLOCK 2048
#define BV_STEP 16
/* Transposition works on squares of this many elements a side. */
#define BV_TILE 16

/* `sum` and `squares` are of the finite values less `shift`. Unless both are exact, the shift lies
 * within their range, which bounds what cancellation can cost whatever their offset. */
typedef struct {
    double shift, sum, squares, min, max;
    int64_t nan, posinf, neginf, zeros;
} bv_moments;

/* `count` is at most BV_BLOCK and, except in the portable variant, a multiple of BV_STEP. */
typedef void bv_moments_fn(const char *data, ptrdiff_t count, bv_moments *out);
/* Row i of `dest` becomes column i of `source`. The strides are those between rows. */
typedef void bv_tile_fn(char *dest, ptrdiff_t dest_stride, const char *source, ptrdiff_t stride);

typedef struct {
    const char *name;
    void (*unpack)(char *bools, const char *bits, ptrdiff_t nbytes);
    void (*pack)(char *bits, const char *bools, ptrdiff_t nbytes);
    bv_tile_fn *tile[4];       /* for items of 1, 2, 4 and 8 bytes */
    bv_moments_fn *moments[4]; /* for BV_FLOAT16 to BV_BFLOAT16 */
} bv_variant;

extern const bv_variant bv_portable, bv_avx2, bv_neon, *bv_active;
bv_moments_fn bv_avx2_float16, bv_avx2_float32, bv_avx2_float64, bv_avx2_bfloat16;

/* A large array is cut along one axis, in a way that does not depend on the number of threads. */
#define BV_MAX_PIECES 64
typedef struct {
    int pieces, axis;
    ptrdiff_t size; /* of a piece, on that axis */
} bv_split;
typedef void bv_piece_fn(void *job, int piece);

/* Prefers the axis whose stride in `strides` is the largest. */
bv_split bv_plan_split(const bv_array *a, const ptrdiff_t *strides);
/* Gives `part` the shape of a piece, kept in `shape`. Returns the piece's first position. */
ptrdiff_t bv_cut(bv_array *part, ptrdiff_t *shape, bv_split split, int piece);
void bv_run_pieces(bv_piece_fn *run, void *job, int pieces, int threads);

BV_INLINE ptrdiff_t bv_abs(ptrdiff_t x) { return x < 0 ? -x : x; }

BV_INLINE double bv_float(int kind, const char *data, ptrdiff_t index) {
    switch (kind) {
        case BV_FLOAT16: return bv_float16(data + 2 * index);
        case BV_BFLOAT16: return bv_bfloat16(data + 2 * index);
        case BV_FLOAT32: return bv_float32(data + 4 * index);
        default: return bv_float64(data + 8 * index);
    }
}

BV_INLINE double bv_first_finite(int kind, const char *data, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        if (isfinite(bv_float(kind, data, i))) return bv_float(kind, data, i);
    }
    return 0;
}

#endif
