/* Packed bits: the ragged ends and odd strides around a variant's loops over whole bytes. */
#include "walk.h"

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
