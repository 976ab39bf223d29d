/* Gathering rows: find them, measure them, and copy them. */
#include "gather.h"

#ifdef _MSC_VER
#define PREFETCH(at) ((void)0)
#else
#define PREFETCH(at) __builtin_prefetch((const void *)(at))
#endif

/* Shuffled rows are all cache misses, so the start of each is asked for this many rows early. */
#define ROWS_AHEAD 2
#define BYTES_AHEAD 2048

#define TRY(call) \
    do { \
        const int status = (call); \
        if (status) return status; \
    } while (0)

int bv_locate(bv_gather *g, const int64_t *indices) {
    const bv_column *column = g->column;
    const int64_t length = column->starts[column->chunks];
    for (int64_t i = 0; i < g->count; i++) {
        const int64_t index = indices[i] < 0 ? indices[i] + length : indices[i];
        g->failed = i;
        if (index < 0 || index >= length) return BV_BAD_INDEX;
        int64_t chunk = 0;
        for (int64_t left = column->chunks; left > 1; left -= left / 2) {
            chunk += column->starts[chunk + left / 2] <= index ? left / 2 : 0;
        }
        const bv_level *level = column->levels + chunk * column->depth;
        g->rows[i] = (bv_row){level, index - column->starts[chunk]};
        const int64_t at = level->offset + g->rows[i].first;
        if (level->kind == BV_LIST32) PREFETCH(level->data + 4 * at);
        if (level->kind == BV_LIST64) PREFETCH(level->data + 8 * at);
    }
    return BV_OK;
}

/* Moves a row down to the values of its ragged list. A null list is empty, if nulls are filled. */
static int enter_list(bv_gather *g, bv_row *row, int64_t *length) {
    const bv_level *const below = row->level + g->column->ragged + 1;
    for (; row->level < below; row->level++) {
        if (bv_is_null(row->level, row->first)) {
            *row = (bv_row){below, 0}, *length = 0;
            return g->fill ? BV_OK : BV_NULL;
        }
        if (!bv_run(row->level, row->first, &row->first, length)) return BV_BAD_OFFSETS;
    }
    if (*length > g->max_length) *length = g->max_length;
    return BV_OK;
}

/* Takes the size of each list below the ragged one from the first that it meets. `deepest` is the
 * last level that has lists, so the search ends when that one is known. */
static int find_sizes(bv_gather *g, const bv_level *level, int depth, int deepest, int64_t first,
                      int64_t count, int64_t step) {
    for (int64_t i = 0; i < count && g->sizes[deepest] < 0; i++) {
        int64_t start, size;
        if (bv_is_null(level, first + i * step)) continue;
        if (!bv_run(level, first + i * step, &start, &size)) return BV_BAD_OFFSETS;
        if (g->sizes[depth] < 0) g->sizes[depth] = size;
        TRY(find_sizes(g, level + 1, depth + 1, deepest, start, size, level->step));
    }
    return BV_OK;
}

int bv_measure(bv_gather *g) {
    const bv_column *column = g->column;
    const int top = column->ragged + 1, last = column->depth - 1;
    int deepest = -1;
    for (int d = top; d < last; d++) {
        g->sizes[d] = column->levels[d].kind == BV_FIXED ? column->levels[d].size : -1;
        if (g->sizes[d] < 0) deepest = d;
    }
    g->longest = g->total = 0;
    for (int64_t i = 0; i < g->count; i++) {
        bv_row *row = &g->rows[i];
        int64_t length = 1;
        g->failed = i;
        if (top) TRY(enter_list(g, row, &length));
        if (deepest >= 0) TRY(find_sizes(g, row->level, top, deepest, row->first, length, 1));
        g->lengths[i] = length;
        g->total += length;
        if (length > g->longest) g->longest = length;
    }
    /* Unsigned, so that a shape which overflows is left for the allocation to refuse. */
    g->blocks[last] = 1;
    for (int d = last - 1; d >= top; d--) {
        if (g->sizes[d] < 0) g->sizes[d] = 0;
        g->blocks[d] = (int64_t)((uint64_t)g->sizes[d] * (uint64_t)g->blocks[d + 1]);
    }
    return BV_OK;
}

BV_INLINE void repeat_item(char *dest, const char *item, int64_t count, size_t size) {
    char held[8]; /* which `dest` cannot alias, so that the loop is vectorised */
    memcpy(held, item, size);
    for (int64_t i = 0; i < count; i++) memcpy(dest + i * (int64_t)size, held, size);
}

static void repeat(char *dest, const char *item, int64_t count, int64_t size) {
    if (size == 8 && !bv_uint64(item)) count *= 8, size = 1; /* memset has the widest stores */
    switch (size) {
        case 1: memset(dest, *item, (size_t)count); break;
        case 2: repeat_item(dest, item, count, 2); break;
        case 4: repeat_item(dest, item, count, 4); break;
        case 8: repeat_item(dest, item, count, 8); break;
        default:
            for (int64_t i = 0; i < count; i++) memcpy(dest + i * size, item, (size_t)size);
    }
}

BV_INLINE char *after(const bv_gather *g, char *dest, int64_t values) {
    return dest ? dest + values * g->itemsize : NULL;
}

static int fill_nulls(const bv_gather *g, char *dest, int64_t count) {
    if (!g->fill) return BV_NULL;
    if (dest) repeat(dest, g->fill, count, g->itemsize);
    return BV_OK;
}

static int copy_codes(const bv_gather *g, const bv_level *level, char *dest, const char *source,
                      int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; i++, dest += g->itemsize) {
        int64_t code;
        if (!bv_convert((char *)&code, BV_INT64, source + i * stride, g->column->kind, 0, 1) ||
            code < 0 || code >= level->limit) {
            return BV_BAD_CODE;
        }
        code = bv_int64(level->codes + 8 * code);
        if (code < 0) TRY(fill_nulls(g, dest, 1));
        else if (!bv_convert(dest, g->kind, (char *)&code, BV_INT64, 0, 1)) return BV_UNFIT;
    }
    return BV_OK;
}

static int copy_values(bv_gather *g, const bv_level *level, char *dest, int64_t first,
                       int64_t count, int64_t step) {
    const int kind = g->column->kind;
    const int64_t size = g->itemsize, stride = step * level->scale;
    first += level->offset;
    if (g->first_value < 0) g->first_value = first;
    if (!dest) return BV_OK;
    if (kind == BV_BIT) {
        for (int64_t i = 0; i < count; i++) {
            const char bit = (char)bv_bit(level->data, first + i * step);
            if (g->kind == BV_BOOL) dest[i] = bit;
            else bv_convert(dest + i * size, g->kind, &bit, BV_BOOL, 0, 1);
        }
        return BV_OK;
    }
    const char *source = level->data + first * level->scale;
    if (level->codes) return copy_codes(g, level, dest, source, count, stride);
    if (g->kind != kind) {
        return bv_convert(dest, g->kind, source, kind, stride, count) ? BV_OK : BV_UNFIT;
    }
    if (stride == size) memcpy(dest, source, (size_t)(count * size));
    else for (int64_t i = 0; i < count; i++) memcpy(dest + i * size, source + i * stride, size);
    return BV_OK;
}

static int copy_run(bv_gather *g, const bv_level *level, int depth, char *dest, int64_t first,
                    int64_t count, int64_t step);

/* `count` positions, `step` apart, of which none is null. */
static int copy_valid(bv_gather *g, const bv_level *level, int depth, char *dest, int64_t first,
                      int64_t count, int64_t step) {
    if (!count) return BV_OK;
    if (level->kind == BV_VALUES) return copy_values(g, level, dest, first, count, step);
    if (level->kind == BV_FIXED && step * level->scale == level->size * level->step) {
        /* Each position continues the last, so together they are one run of the next level. */
        return copy_run(g, level + 1, depth + 1, dest, (level->offset + first) * level->scale,
                        count * level->size, level->step);
    }
    for (int64_t i = 0; i < count; i++, dest = after(g, dest, g->blocks[depth])) {
        int64_t start, size;
        if (!bv_run(level, first + i * step, &start, &size)) return BV_BAD_OFFSETS;
        if (size != g->sizes[depth]) return BV_UNEVEN;
        TRY(copy_run(g, level + 1, depth + 1, dest, start, size, level->step));
    }
    return BV_OK;
}

static int copy_run(bv_gather *g, const bv_level *level, int depth, char *dest, int64_t first,
                    int64_t count, int64_t step) {
    const int64_t block = g->blocks[depth];
    int64_t done = 0;
    for (int64_t i = 0; level->valid && i < count; i++) {
        if (!bv_is_null(level, first + i * step)) continue;
        TRY(copy_valid(g, level, depth, after(g, dest, done * block), first + done * step,
                       i - done, step));
        TRY(fill_nulls(g, after(g, dest, i * block), block));
        done = i + 1;
    }
    return copy_valid(g, level, depth, after(g, dest, done * block), first + done * step,
                      count - done, step);
}

/* The addresses are only hints, so they need not be right for every chain. */
BV_INLINE void prefetch_row(const bv_gather *g, int64_t i) {
    const bv_level *level = g->rows[i].level;
    uint64_t first = (uint64_t)g->rows[i].first, count = (uint64_t)g->lengths[i];
    for (; level->kind == BV_FIXED; level++) {
        first = ((uint64_t)level->offset + first) * (uint64_t)level->scale;
        count *= (uint64_t)level->size;
    }
    if (level->kind != BV_VALUES || g->column->kind == BV_BIT) return;
    const uintptr_t at = (uintptr_t)level->data + (level->offset + first) * level->scale;
    const uint64_t nbytes = count * (uint64_t)g->column->itemsize;
    for (uint64_t done = 0; done < nbytes + 63 && done < BYTES_AHEAD; done += 64) {
        PREFETCH(at + done);
    }
}

int bv_fill(bv_gather *g, char *dest, int64_t width, int pad_left) {
    const int top = g->column->ragged + 1;
    const int64_t block = g->blocks[top];
    g->first_value = -1;
    for (int64_t i = 0; i < g->count; i++) {
        const int64_t length = g->lengths[i], padding = width < 0 ? 0 : (width - length) * block;
        char *values = after(g, dest, pad_left ? padding : 0);
        if (i + ROWS_AHEAD < g->count) prefetch_row(g, i + ROWS_AHEAD);
        g->failed = i;
        TRY(copy_run(g, g->rows[i].level, top, values, g->rows[i].first, length, 1));
        if (padding) {
            repeat(pad_left ? dest : after(g, dest, length * block), g->pad, padding, g->itemsize);
        }
        dest = after(g, dest, length * block + padding);
    }
    return BV_OK;
}

void bv_mask(char *dest, const int64_t *lengths, int64_t count, int64_t width, int pad_left,
             const char *one, int64_t itemsize) {
    memset(dest, 0, (size_t)(count * width * itemsize));
    for (int64_t i = 0; i < count; i++) {
        const int64_t start = i * width + (pad_left ? width - lengths[i] : 0);
        repeat(dest + start * itemsize, one, lengths[i], itemsize);
    }
}
