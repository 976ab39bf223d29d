/* What the Cython core may call. Nothing in this folder touches Python, so all of it runs without
 * the GIL. Callers check bounds and overlap; no pointer needs to be aligned. */
#ifndef BV_KERNELS_H
#define BV_KERNELS_H

#include "_kernels/scalars.h" /* in full, since Cython compiles a copy of this file elsewhere */

#define BV_MAX_DIMS 64
/* The least that is worth a thread. */
#define BV_PIECE_BYTES (1 << 21)

/* A strided array. For BV_BIT, the strides and `bit_offset` count bits. */
typedef struct {
    char *data;
    ptrdiff_t *shape, *strides;
    ptrdiff_t itemsize;
    int ndim;
    int kind;
    int swap; /* the size of the units whose bytes are in foreign order, or 0 */
    int bit_offset;
} bv_array;

/* Moves the first element by `offset`, in the strides' unit. */
BV_INLINE void bv_advance(bv_array *a, ptrdiff_t offset) {
    uintptr_t bytes = (uintptr_t)offset; /* unsigned, since a foreign offset may wrap round */
    if (a->kind == BV_BIT) {
        bytes = (uintptr_t)((offset + a->bit_offset) >> 3);
        a->bit_offset = (offset + a->bit_offset) & 7;
    }
    a->data = (char *)((uintptr_t)a->data + bytes);
}

typedef struct {
    int64_t count, nan, posinf, neginf, zeros;
    double min, max, mean, std;
    uint64_t exact_min, exact_max; /* the bits of a 64-bit integer, which a double would round */
} bv_summary;

/* Fills the tables and chooses the best variant. Call it once, first. */
void bv_init(void);
/* The name of a variant that this CPU can run, worst first; NULL past the last. */
const char *bv_variant_name(int index);
void bv_use_variant(int index);

/* `source` is not empty, and neither is a bit array. Byte order is left as it is. */
void bv_copy(char *dest, const ptrdiff_t *dest_strides, const bv_array *source, int threads);
void bv_swap_bytes(char *data, ptrdiff_t nbytes, int unit);
/* One byte for each bit of `source`, which is not empty. */
void bv_unpack(char *dest, const ptrdiff_t *dest_strides, const bv_array *source);
/* Writes (count + 7) / 8 bytes; the spare bits of the last are zero. */
void bv_pack(char *dest, const char *bools, ptrdiff_t count);
/* `source` is not empty, and of a real type. The result is the same for any number of threads. */
void bv_stats(const bv_array *source, bv_summary *out, int threads);
/* Converts `count` real numbers to dense ones of another kind. False if one does not fit. */
int bv_convert(char *dest, int to, const char *source, int from, int64_t stride, int64_t count);

#endif
