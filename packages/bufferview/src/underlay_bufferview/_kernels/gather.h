/* Gathering rows of a column into one dense array. Nothing here touches Python.
 *
 * A column is a run of chunks, and a chunk is a chain of levels: each level but the last turns a
 * position into a run of positions in the next, and the last holds the values. Structs, lists,
 * tensors and strided arrays are all such chains. */
#ifndef BV_GATHER_H
#define BV_GATHER_H

#include "_kernels/scalars.h" /* in full, since Cython compiles a copy of this file elsewhere */

#define BV_MAX_LEVELS 64

enum { BV_FIXED, BV_LIST32, BV_LIST64, BV_VALUES, BV_TEXT_VIEWS };
enum { BV_OK, BV_BAD_INDEX, BV_NULL, BV_BAD_OFFSETS, BV_UNEVEN, BV_BAD_CODE, BV_UNFIT };

typedef struct {
    int kind;
    int64_t offset;    /* added to every position */
    const char *valid; /* a bit for each position, or NULL if none is null */
    const char *data;  /* a list's offsets, or the values */
    /* BV_FIXED: position p is `size` positions, `step` apart, from p * scale.
     * BV_VALUES: position p is at data + p * scale. */
    int64_t scale, size, step;
    int64_t limit;     /* the greatest offset that a list may have, or the length of `codes` */
    const char *codes; /* for a dictionary, each code's int64 in the whole column; -1 is null */
} bv_level;

typedef struct {
    bv_level *levels; /* `depth` for each chunk */
    int64_t *starts;  /* the first row of each chunk, and then the number of rows */
    int64_t chunks;
    int depth;
    int ragged; /* the level whose lists may differ in length, or -1 */
    int kind;   /* of the values */
    int64_t itemsize;
} bv_column;

typedef struct {
    const bv_level *level;
    int64_t first;
} bv_row;

typedef struct {
    const bv_column *column;
    int64_t count;
    bv_row *rows;
    int64_t *lengths; /* the positions that each row takes, from its `first` */
    int64_t max_length;
    int kind; /* of the result */
    int64_t itemsize;
    const char *pad, *fill;        /* one element each; with no `fill`, a null is an error */
    int64_t sizes[BV_MAX_LEVELS];  /* the length of each level's lists, below the ragged one */
    int64_t blocks[BV_MAX_LEVELS]; /* the values that one position of each level holds */
    int64_t longest, total;        /* of `lengths` */
    int64_t failed;                /* the row at which an error was met */
    int64_t first_value;           /* the position of the first value that was reached, or -1 */
} bv_gather;

BV_INLINE int bv_is_null(const bv_level *level, int64_t position) {
    return level->valid && !bv_bit(level->valid, level->offset + position);
}

/* The run that a position stands for in the next level. False if the offsets are out of bounds. */
BV_INLINE int bv_run(const bv_level *level, int64_t position, int64_t *first, int64_t *count) {
    const int64_t at = level->offset + position;
    if (level->kind == BV_FIXED) {
        *first = at * level->scale, *count = level->size;
        return 1;
    }
    const int wide = level->kind == BV_LIST64;
    const int64_t start = wide ? bv_int64(level->data + 8 * at) : bv_int32(level->data + 4 * at);
    const int64_t end =
        wide ? bv_int64(level->data + 8 * at + 8) : bv_int32(level->data + 4 * at + 4);
    if (start < 0 || end < start || end > level->limit) return 0;
    *first = start, *count = end - start;
    return 1;
}

/* Finds the chunk of each row. Negative indices count from the end. */
int bv_locate(bv_gather *gather, const int64_t *indices);
/* After bv_locate: finds the lengths, and so the shape of the result. */
int bv_measure(bv_gather *gather);
/* After bv_measure: copies the rows, padded to `width` positions, or end to end if that is -1.
 * With no `dest`, it only checks them. */
int bv_fill(bv_gather *gather, char *dest, int64_t width, int pad_left);
/* `one` where bv_fill put a value, and zero where it padded. */
void bv_mask(char *dest, const int64_t *lengths, int64_t count, int64_t width, int pad_left,
             const char *one, int64_t itemsize);

/* Converts `count` real numbers to dense ones of another kind. False if one does not fit. */
int bv_convert(char *dest, int to, const char *source, int from, int64_t stride, int64_t count);

#endif
