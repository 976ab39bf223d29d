/* The inner loops that exist once for each instruction set. */
#ifndef BV_VARIANT_H
#define BV_VARIANT_H

#include "kernels.h"

#if defined(__x86_64__) || defined(_M_X64)
#define BV_HAS_AVX2 1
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

/* Row i of `dest` becomes column i of `source`. `to` and `from` are the strides between rows. */
typedef void bv_tile_fn(char *dest, ptrdiff_t to, const char *source, ptrdiff_t from);

typedef struct {
    const char *name;
    void (*unpack)(char *bools, const char *bits, ptrdiff_t nbytes);
    void (*pack)(char *bits, const char *bools, ptrdiff_t nbytes);
    bv_tile_fn *tile[9]; /* by item size: 1, 2, 4 or 8 */
    /* For floats of 16 bits or more. `count` is at most BV_BLOCK and, except in the portable
     * variant, a multiple of BV_STEP. */
    void (*moments)(int kind, const char *data, ptrdiff_t count, bv_moments *out);
} bv_variant;

extern const bv_variant bv_portable, bv_avx2, bv_neon, *bv_active;

#define BV_TILE_OF(size) \
    static void tile##size(char *dest, ptrdiff_t to, const char *source, ptrdiff_t from) { \
        tile(size, dest, to, source, from); \
    }

/* Makes a variant of a file's four functions. Its `tile` and `moments` are inline, and are called
 * here with constants, so that each size and kind is compiled on its own. */
#define BV_DEFINE_VARIANT(name, TARGET) \
    TARGET BV_TILE_OF(1) TARGET BV_TILE_OF(2) TARGET BV_TILE_OF(4) TARGET BV_TILE_OF(8) \
    TARGET static void any_moments(int kind, const char *data, ptrdiff_t n, bv_moments *out) { \
        if (kind == BV_FLOAT16) moments(BV_FLOAT16, data, n, out); \
        else if (kind == BV_FLOAT32) moments(BV_FLOAT32, data, n, out); \
        else if (kind == BV_FLOAT64) moments(BV_FLOAT64, data, n, out); \
        else moments(BV_BFLOAT16, data, n, out); \
    } \
    const bv_variant bv_##name = { \
        #name, unpack, pack, {[1] = tile1, [2] = tile2, [4] = tile4, [8] = tile8}, any_moments}

BV_INLINE double bv_first_finite(int kind, const char *data, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        if (isfinite(bv_float(kind, data, i))) return bv_float(kind, data, i);
    }
    return 0;
}

#endif
