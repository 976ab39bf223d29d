/* Copying between two layouts, and between bits and bytes. */
#include "walk.h"

/* The side of the blocks in which a plane is transposed, in elements. */
#define PATCH 64

static void copy_rectangle(char *dest, const char *source, bv_axis a, bv_axis b, ptrdiff_t size) {
    bv_axis outer = a.size <= b.size ? a : b, inner = a.size <= b.size ? b : a;
    for (ptrdiff_t i = 0; i < outer.size; i++) {
        bv_copy_run(dest + i * outer.to, source + i * outer.from, inner, size);
    }
}

static bv_axis part(bv_axis axis, ptrdiff_t start, ptrdiff_t most) {
    axis.size = bv_min(axis.size - start, most);
    return axis;
}

static void copy_patch(char *dest, const char *source, bv_axis down, bv_axis across,
                       ptrdiff_t size) {
    const int dense = down.from == size && across.to == size;
    bv_tile_fn *tile = dense && size <= 8 ? bv_active->tile[size] : NULL;
    const ptrdiff_t rows = tile ? down.size - down.size % BV_TILE : 0;
    const ptrdiff_t columns = tile ? across.size - across.size % BV_TILE : 0;
    for (ptrdiff_t i = 0; i < rows; i += BV_TILE) {
        for (ptrdiff_t j = 0; j < columns; j += BV_TILE) {
            tile(dest + i * down.to + j * size, down.to, source + i * size + j * across.from,
                 across.from);
        }
    }
    if (columns < across.size) {
        copy_rectangle(dest + columns * across.to, source + columns * across.from,
                       part(down, 0, rows), part(across, columns, across.size), size);
    }
    if (rows < down.size) {
        copy_rectangle(dest + rows * down.to, source + rows * down.from,
                       part(down, rows, down.size), across, size);
    }
}

/* The source runs along `down` and the destination along `across`. Going patch by patch uses the
 * whole of each cache line on both sides before it is evicted. */
static void copy_plane(char *dest, const char *source, bv_axis down, bv_axis across,
                       ptrdiff_t size) {
    /* A plane as thin as an image's channels gets long patches of the same area. */
    const ptrdiff_t height = across.size < BV_TILE ? PATCH * PATCH / across.size : PATCH;
    const ptrdiff_t width = down.size < BV_TILE ? PATCH * PATCH / down.size : PATCH;
    for (ptrdiff_t i = 0; i < down.size; i += height) {
        for (ptrdiff_t j = 0; j < across.size; j += width) {
            copy_patch(dest + i * down.to + j * across.to, source + i * down.from + j * across.from,
                       part(down, i, height), part(across, j, width), size);
        }
    }
}

static void copy_piece(void *out, const bv_piece *piece) {
    char *dest = (char *)out + piece->offset;
    const bv_array *source = &piece->source;
    bv_walk walk;
    const bv_axis across = bv_plan(&walk, source, piece->to);
    int finest = -1;
    ptrdiff_t least = bv_abs(across.from);
    for (int d = 0; d < walk.depth; d++) {
        ptrdiff_t stride = bv_abs(walk.outer[d].from);
        if (stride && stride < least) least = stride, finest = d;
    }
    /* Very short runs cost more to start than to copy, so they are taken crosswise too. */
    if (finest < 0 && across.size < 8) finest = walk.depth - 1;
    if (finest < 0) {
        do bv_copy_run(dest + walk.to, source->data + walk.from, across, source->itemsize);
        while (bv_next(&walk));
        return;
    }
    const bv_axis down = walk.outer[finest];
    walk.outer[finest].size = 1;
    do copy_plane(dest + walk.to, source->data + walk.from, down, across, source->itemsize);
    while (bv_next(&walk));
}

void bv_copy(char *dest, const ptrdiff_t *dest_strides, const bv_array *source, int threads) {
    const bv_piece whole = {*source, dest_strides};
    if (threads == 1) copy_piece(dest, &whole);
    else bv_run_pieces(copy_piece, dest, whole, threads);
}

BV_INLINE void reverse_units(char *data, ptrdiff_t nbytes, int unit) {
    for (ptrdiff_t at = 0; at < nbytes; at += unit) {
        char bytes[8];
        for (int i = 0; i < unit; i++) bytes[i] = data[at + unit - 1 - i];
        memcpy(data + at, bytes, (size_t)unit);
    }
}

void bv_swap_bytes(char *data, ptrdiff_t nbytes, int unit) {
    if (unit == 2) reverse_units(data, nbytes, 2);
    if (unit == 4) reverse_units(data, nbytes, 4);
    if (unit == 8) reverse_units(data, nbytes, 8);
}

/* Packed bits: the ragged ends and odd strides around a variant's loops over whole bytes. */
void bv_unpack_run(char *dest, const char *bits, ptrdiff_t position, bv_axis run) {
    ptrdiff_t i = 0;
    if (run.from == 1 && run.to == 1 && run.size >= 16) {
        for (; (position + i) & 7; i++) dest[i] = (char)bv_bit(bits, position + i);
        ptrdiff_t whole = (run.size - i) / 8;
        bv_active->unpack(dest + i, bits + ((position + i) >> 3), whole);
        i += 8 * whole;
    }
    for (; i < run.size; i++) dest[i * run.to] = (char)bv_bit(bits, position + i * run.from);
}

void bv_unpack(char *dest, const ptrdiff_t *dest_strides, const bv_array *source) {
    bv_walk walk;
    const bv_axis run = bv_plan(&walk, source, dest_strides);
    do bv_unpack_run(dest + walk.to, source->data, source->bit_offset + walk.from, run);
    while (bv_next(&walk));
}

void bv_pack(char *dest, const char *bools, ptrdiff_t count) {
    bv_active->pack(dest, bools, count / 8);
    if (count % 8) {
        char last[8] = {0};
        memcpy(last, bools + count / 8 * 8, (size_t)(count % 8));
        bv_portable.pack(dest + count / 8, last, 1);
    }
}
