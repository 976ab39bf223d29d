/* Visiting a strided array in as few, and as long, runs as its layout allows. */
#ifndef BV_WALK_H
#define BV_WALK_H

#include "variant.h"

BV_INLINE ptrdiff_t bv_abs(ptrdiff_t x) { return x < 0 ? -x : x; }
BV_INLINE ptrdiff_t bv_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

#define BV_MAX_PIECES 64

/* An array, or the piece of it that one thread works on. */
typedef struct {
    bv_array source;
    const ptrdiff_t *to; /* the strides of the destination */
    ptrdiff_t offset;    /* of this piece in the destination */
    int index;
} bv_piece;
typedef void bv_piece_fn(void *out, const bv_piece *piece);

/* Calls `run` on each piece, and returns their number. A large array is cut along the outermost
 * long axis of the destination, in a way that does not depend on the number of threads. */
int bv_run_pieces(bv_piece_fn *run, void *out, bv_piece whole, int threads);

typedef struct {
    ptrdiff_t size, from, to; /* the length, and the strides in the source and the destination */
} bv_axis;

typedef struct {
    bv_axis outer[BV_MAX_DIMS];
    ptrdiff_t index[BV_MAX_DIMS];
    int depth;
    ptrdiff_t from, to; /* the offsets at which the current run starts */
} bv_walk;

/* Orders the axes by falling destination stride, and joins those that continue one another.
 * Returns the innermost, and leaves the rest to bv_next. */
static inline bv_axis bv_plan(bv_walk *walk, const bv_array *source, const ptrdiff_t *to) {
    bv_axis *axes = walk->outer;
    int count = 0, kept = 0;
    for (int d = 0; d < source->ndim; d++) {
        if (source->shape[d] == 1) continue;
        int at = count++;
        for (; at && bv_abs(axes[at - 1].to) < bv_abs(to[d]); at--) axes[at] = axes[at - 1];
        axes[at] = (bv_axis){source->shape[d], source->strides[d], to[d]};
    }
    for (int d = 0; d < count; d++) {
        bv_axis axis = axes[d];
        if (kept && axes[kept - 1].from == axis.from * axis.size &&
            axes[kept - 1].to == axis.to * axis.size) {
            axis.size *= axes[--kept].size;
        }
        walk->index[kept] = 0;
        axes[kept++] = axis;
    }
    walk->from = walk->to = 0;
    walk->depth = kept ? kept - 1 : 0;
    return kept ? axes[kept - 1] : (bv_axis){1, source->itemsize, source->itemsize};
}

/* Moves to the next run; false after the last. */
BV_INLINE int bv_next(bv_walk *walk) {
    for (int d = walk->depth - 1; d >= 0; d--) {
        const bv_axis *axis = &walk->outer[d];
        ptrdiff_t steps = ++walk->index[d] < axis->size ? 1 : 1 - axis->size;
        walk->from += steps * axis->from;
        walk->to += steps * axis->to;
        if (steps == 1) return 1;
        walk->index[d] = 0;
    }
    return 0;
}

BV_INLINE void bv_copy_items(char *dest, const char *source, bv_axis run, size_t size) {
    for (ptrdiff_t i = 0; i < run.size; i++) memcpy(dest + i * run.to, source + i * run.from, size);
}

/* Inline, since a call for each short run would keep their cache misses from overlapping. */
BV_INLINE void bv_copy_run(char *dest, const char *source, bv_axis run, ptrdiff_t itemsize) {
    if (run.from == itemsize && run.to == itemsize) {
        memcpy(dest, source, (size_t)(run.size * itemsize));
        return;
    }
    switch (itemsize) { /* a constant size makes each memcpy one move */
        case 1: bv_copy_items(dest, source, run, 1); break;
        case 2: bv_copy_items(dest, source, run, 2); break;
        case 4: bv_copy_items(dest, source, run, 4); break;
        case 8: bv_copy_items(dest, source, run, 8); break;
        case 16: bv_copy_items(dest, source, run, 16); break;
        default: bv_copy_items(dest, source, run, (size_t)itemsize);
    }
}

void bv_unpack_run(char *dest, const char *bits, ptrdiff_t position, bv_axis run);

#endif
