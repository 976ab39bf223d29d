/* Statistics in one pass: cut the array into blocks, and merge the blocks' moments. */
#include "walk.h"

/* Squares of doubles beyond 2^±400 could overflow or vanish, so such data is rescaled. */
#define EXTREME 0x1p400
#define RESCALE 600

typedef struct {
    bv_summary out;
    int kind;
    /* All three are times 2^-exponent. The mean is kept relative to the first value seen, so that
     * an offset does not round away the differences between blocks. */
    double pivot, mean, deviations;
    int exponent;
    /* A 64-bit integer is taken relative to the first one, before a double can round it.
     * These three have the sign bit flipped if the type is signed, so all order as unsigned. */
    uint64_t origin, least, most;
} running;

static void set_exponent(running *r, int exponent) {
    if (exponent == r->exponent) return;
    r->pivot = ldexp(r->pivot, r->exponent - exponent);
    r->mean = ldexp(r->mean, r->exponent - exponent);
    r->deviations = ldexp(r->deviations, 2 * (r->exponent - exponent));
    r->exponent = exponent;
}

static void take_extremes(running *r, double min, double max) {
    if (min < r->out.min) r->out.min = min;
    if (max > r->out.max) r->out.max = max;
    if (r->kind != BV_FLOAT64) return;
    const double largest = fmax(fabs(r->out.min), fabs(r->out.max));
    set_exponent(r, largest > EXTREME ? RESCALE : largest && largest < 1 / EXTREME ? -RESCALE : 0);
}

/* The pairwise update of Chan, Golub and LeVeque, for values whose mean is `shift + mean`. */
static void take_moments(running *r, int64_t count, double shift, double mean, double deviations) {
    if (!r->out.count) r->pivot = shift;
    const double before = (double)r->out.count, gap = (shift - r->pivot) + mean - r->mean;
    const double share = (double)count / (before + (double)count);
    r->mean += gap * share;
    r->deviations += deviations + gap * gap * before * share;
    r->out.count += count;
}

static void merge(running *r, const bv_variant *variant, int kind, const char *data, ptrdiff_t n) {
    bv_summary *out = &r->out;
    bv_moments m;
    variant->moments(kind, data, n, &m);
    out->nan += m.nan;
    out->posinf += m.posinf;
    out->neginf += m.neginf;
    out->zeros += m.zeros;
    const int64_t finite = n - m.nan - m.posinf - m.neginf;
    if (!finite) return;
    take_extremes(r, m.min, m.max);
    if (r->exponent) {
        double scaled[BV_BLOCK], factor = ldexp(1, -r->exponent);
        for (ptrdiff_t i = 0; i < n; i++) scaled[i] = bv_float64(data + 8 * i) * factor;
        variant->moments(kind, (const char *)scaled, n, &m);
    }
    const double count = (double)finite;
    take_moments(r, finite, m.shift, m.sum / count, (count * m.squares - m.sum * m.sum) / count);
}

static void take_floats(running *r, int kind, const char *data, ptrdiff_t n) {
    const ptrdiff_t whole = n - n % BV_STEP;
    const ptrdiff_t size = kind == BV_FLOAT64 ? 8 : kind == BV_FLOAT32 ? 4 : 2;
    if (whole) merge(r, bv_active, kind, data, whole);
    if (whole < n) merge(r, &bv_portable, kind, data + whole * size, n - whole);
}

static uint64_t sign_flip(int kind) { return kind == BV_INT64 ? (uint64_t)1 << 63 : 0; }

static void take_64_bits(running *r, const char *data, ptrdiff_t n) {
    const uint64_t flip = sign_flip(r->kind);
    uint64_t origin = r->origin, least = r->least, most = r->most;
    int64_t zeros = r->out.zeros;
    double wide[BV_BLOCK];
    for (ptrdiff_t i = 0; i < n; i++) {
        uint64_t x = bv_uint64(data + 8 * i) ^ flip;
        zeros += x == flip;
        least = x < least ? x : least;
        most = x > most ? x : most;
        wide[i] = (double)(int64_t)(x - origin);
    }
    if (most - least > INT64_MAX) { /* some of those differences may have wrapped round */
        for (ptrdiff_t i = 0; i < n; i++) {
            uint64_t x = bv_uint64(data + 8 * i) ^ flip;
            wide[i] = x < origin ? -(double)(origin - x) : (double)(x - origin);
        }
    }
    take_floats(r, BV_FLOAT64, (const char *)wide, n);
    r->least = least;
    r->most = most;
    r->out.zeros = zeros;
}

static void take_block(running *r, const char *data, ptrdiff_t n) {
    union {
        float FLOAT32[BV_BLOCK];
        double FLOAT64[BV_BLOCK];
    } wide;
#define WIDEN(to, value) \
    for (ptrdiff_t i = 0; i < n; i++) wide.to[i] = value; \
    take_floats(r, BV_##to, (const char *)&wide, n); \
    break
    switch (r->kind) {
        case BV_FLOAT16:
        case BV_FLOAT32:
        case BV_FLOAT64:
        case BV_BFLOAT16: take_floats(r, r->kind, data, n); break;
        case BV_INT64:
        case BV_UINT64: take_64_bits(r, data, n); break;
        case BV_BIT:
        case BV_BOOL: WIDEN(FLOAT32, data[i] != 0);
        case BV_INT8: WIDEN(FLOAT32, bv_int8(data + i));
        case BV_UINT8: WIDEN(FLOAT32, bv_uint8(data + i));
        case BV_INT16: WIDEN(FLOAT32, bv_int16(data + 2 * i));
        case BV_UINT16: WIDEN(FLOAT32, bv_uint16(data + 2 * i));
        case BV_INT32: WIDEN(FLOAT64, bv_int32(data + 4 * i));
        case BV_UINT32: WIDEN(FLOAT64, bv_uint32(data + 4 * i));
        default: WIDEN(FLOAT32, bv_float8(r->kind, data + i));
    }
}

typedef struct {
    running blank, parts[BV_MAX_PIECES];
} results;

/* Takes long native runs where they lie, and gathers anything else into a block first. */
static void take_piece(void *out, const bv_piece *piece) {
    results *all = out;
    running r = all->blank; /* local, since neighbours in `parts` share cache lines */
    const bv_array *a = &piece->source;
    bv_walk walk;
    const bv_axis run = bv_plan(&walk, a, a->strides);
    const ptrdiff_t size = a->itemsize;
    const int direct = run.from == size && run.size >= 256 && !a->swap && a->kind != BV_BIT;
    char block[8 * BV_BLOCK];
    ptrdiff_t held = 0;
    do {
        for (ptrdiff_t done = 0, n; done < run.size; done += n) {
            const ptrdiff_t at = a->bit_offset + walk.from + done * run.from;
            n = bv_min(run.size - done, BV_BLOCK - held);
            if (direct) {
                take_block(&r, a->data + at, n);
                continue;
            }
            const bv_axis part = {n, run.from, size};
            char *dest = block + held * size;
            if (a->kind == BV_BIT) bv_unpack_run(dest, a->data, at, part);
            else bv_copy_run(dest, a->data + at, part, size);
            if (a->swap) bv_swap_bytes(dest, n * size, a->swap);
            held = (held + n) % BV_BLOCK;
            if (!held) take_block(&r, block, BV_BLOCK);
        }
    } while (bv_next(&walk));
    if (held) take_block(&r, block, held);
    all->parts[piece->index] = r;
}

static void take_part(running *r, running *part) {
    r->out.nan += part->out.nan;
    r->out.posinf += part->out.posinf;
    r->out.neginf += part->out.neginf;
    r->out.zeros += part->out.zeros;
    if (!part->out.count) return;
    if (part->least < r->least) r->least = part->least;
    if (part->most > r->most) r->most = part->most;
    take_extremes(r, part->out.min, part->out.max);
    set_exponent(part, r->exponent);
    take_moments(r, part->out.count, part->pivot, part->mean, part->deviations);
}

void bv_stats(const bv_array *source, bv_summary *out, int threads) {
    /* Order does not matter, so reversed axes are read forwards, and broadcast ones once. */
    ptrdiff_t shape[BV_MAX_DIMS], strides[BV_MAX_DIMS];
    int64_t repeats = 1;
    bv_array a = *source;
    a.shape = shape;
    a.strides = strides;
    for (int d = 0; d < a.ndim; d++) {
        const ptrdiff_t size = source->shape[d], stride = size == 1 ? 0 : source->strides[d];
        shape[d] = stride ? size : 1;
        strides[d] = bv_abs(stride);
        if (!stride) repeats *= size;
        if (stride < 0) bv_advance(&a, (size - 1) * stride);
    }
    running r = {.out = {.min = INFINITY, .max = -INFINITY}, .kind = a.kind};
    if (a.kind == BV_INT64 || a.kind == BV_UINT64) {
        char first[8];
        bv_swap_bytes(memcpy(first, a.data, 8), 8, a.swap);
        r.origin = r.least = r.most = bv_uint64(first) ^ sign_flip(a.kind);
    }
    results all;
    all.blank = r;
    const int pieces = bv_run_pieces(take_piece, &all, (bv_piece){a, strides}, threads);
    r = all.parts[0];
    for (int piece = 1; piece < pieces; piece++) take_part(&r, &all.parts[piece]);

    *out = r.out;
    out->mean = ldexp(r.pivot + r.mean, r.exponent);
    out->std = out->count ? ldexp(sqrt(fmax(r.deviations, 0) / (double)out->count), r.exponent) : 0;
    if (a.kind == BV_INT64 || a.kind == BV_UINT64) {
        const uint64_t flip = sign_flip(a.kind);
        out->mean += flip ? (double)(int64_t)(r.origin ^ flip) : (double)r.origin;
        out->exact_min = r.least ^ flip;
        out->exact_max = r.most ^ flip;
    }
    out->count *= repeats;
    out->nan *= repeats;
    out->posinf *= repeats;
    out->neginf *= repeats;
    out->zeros *= repeats;
}
