/* The variant in plain C, shaped so that compilers vectorise it without reordering any sum. */
#include "variant.h"

static void unpack(char *bools, const char *bits, ptrdiff_t nbytes) {
    static const char selectors[8] = {1, 2, 4, 8, 16, 32, 64, (char)128};
    const uint64_t ones = 0x0101010101010101, selector = bv_uint64(selectors);
    for (ptrdiff_t i = 0; i < nbytes; i++) {
        uint64_t eight = (((bv_uint8(bits + i) * ones) & selector) + 0x7F * ones) >> 7 & ones;
        memcpy(bools + 8 * i, &eight, 8);
    }
}

static void pack(char *bits, const char *bools, ptrdiff_t nbytes) {
    /* Multiplying by these gathers a bit from each byte into the top one, in either byte order. */
    static const char gatherers[8] = {(char)128, 64, 32, 16, 8, 4, 2, 1};
    const uint64_t ones = 0x0101010101010101, low = 0x7F * ones, gatherer = bv_uint64(gatherers);
    for (ptrdiff_t i = 0; i < nbytes; i++) {
        uint64_t eight = bv_uint64(bools + 8 * i);
        bits[i] = (char)(((((eight & low) + low) | eight) >> 7 & ones) * gatherer >> 56);
    }
}

/* Through a local square, since rows a power of two apart evict each other from the cache. */
BV_INLINE void tile(int size, char *dest, ptrdiff_t to, const char *source, ptrdiff_t from) {
    const int row = BV_TILE * size;
    char square[BV_TILE * BV_TILE * 8];
    for (int i = 0; i < BV_TILE; i++) memcpy(square + i * row, source + i * from, row);
    for (int i = 0; i < BV_TILE; i++)
        for (int j = 0; j < BV_TILE; j++)
            memcpy(dest + i * to + j * size, square + j * row + i * size, size);
}

/* Enough that the loop over them is vectorised, where a shorter one would only be unrolled. */
#define LANES 32

static void float64(const char *data, ptrdiff_t count, bv_moments *out) {
    const double shift = bv_first_finite(BV_FLOAT64, data, count);
    double sum[LANES] = {0}, squares[LANES] = {0}, zeros[LANES] = {0}, min[LANES], max[LANES];
    double finite[BV_BLOCK];
    ptrdiff_t i, whole = count - count % LANES;
    *out = (bv_moments){.shift = shift, .min = shift, .max = shift};
    for (i = 0; i < LANES; i++) min[i] = max[i] = shift;

#define TAKE(lane, index) \
    do { \
        double x = bv_float64(data + 8 * (index)), d = x - shift; \
        sum[lane] += d; \
        squares[lane] += d * d; \
        zeros[lane] += x == 0 ? 1.0 : 0.0; \
        min[lane] = x < min[lane] ? x : min[lane]; \
        max[lane] = x > max[lane] ? x : max[lane]; \
    } while (0)
    for (i = 0; i < whole; i += LANES)
        for (int lane = 0; lane < LANES; lane++) TAKE(lane, i + lane);
    for (; i < count; i++) TAKE(0, i);

    for (i = 0; i < LANES; i++) {
        out->sum += sum[i];
        out->squares += squares[i];
        out->zeros += (int64_t)zeros[i];
        out->min = min[i] < out->min ? min[i] : out->min;
        out->max = max[i] > out->max ? max[i] : out->max;
    }
    if (isfinite(out->sum)) return;

    /* Something is not finite, or the sum overflowed: start again with the finite values alone. */
    int64_t kept = 0, posinf = 0, neginf = 0;
    for (i = 0; i < count; i++) {
        double x = finite[kept] = bv_float64(data + 8 * i);
        kept += isfinite(x) != 0;
        posinf += x == INFINITY;
        neginf += x == -INFINITY;
    }
    if (kept == count) return;
    float64((const char *)finite, (ptrdiff_t)kept, out);
    out->nan = count - kept - posinf - neginf;
    out->posinf = posinf;
    out->neginf = neginf;
}

BV_INLINE void moments(int kind, const char *data, ptrdiff_t count, bv_moments *out) {
    double wide[BV_BLOCK];
    wide[0] = 0;
    for (ptrdiff_t i = 0; i < count && kind != BV_FLOAT64; i++) wide[i] = bv_float(kind, data, i);
    float64(kind == BV_FLOAT64 ? data : (const char *)wide, count, out);
}

BV_DEFINE_VARIANT(portable, );
