/* Runs each kernel in the portable variant and in this processor's, and compares the results.
 * Prints the name of that variant and the number of comparisons, or the first difference. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "_kernels/kernels.h"

#define MOST 5000000
static char source[MOST + 1], results[2][MOST + 64];
static int compared;

static uint64_t draw(uint64_t below) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % below;
}

static void expect(int holds, const char *what, ptrdiff_t a, ptrdiff_t b) {
    compared++;
    if (holds) return;
    printf("%s differs for %td, %td\n", what, a, b);
    exit(1);
}

/* The bytes after the result are compared too, so that a write past its end shows. */
#define SAME_BYTES(what, nbytes, call, a, b) \
    do { \
        for (int variant = 0; variant < 2; variant++) { \
            char *dest = memset(results[variant], 0x55, (size_t)(nbytes) + 64); \
            bv_use_variant(variant); \
            call; \
        } \
        expect(!memcmp(results[0], results[1], (size_t)(nbytes) + 64), what, a, b); \
    } while (0)

static void compare_bits(ptrdiff_t count) {
    ptrdiff_t one = 1;
    for (ptrdiff_t i = 0; i <= count; i++) source[i] = (char)(draw(2) * draw(256));
    bv_array bits = {source + 1, &count, &one, 1, 1, BV_BIT, 0, (int)draw(8)};
    SAME_BYTES("unpack", count, bv_unpack(dest, &one, &bits), count, bits.bit_offset);
    SAME_BYTES("pack", count, bv_pack(dest, source + 1, count), count, 0);
}

static void compare_transposition(ptrdiff_t size, ptrdiff_t rows, ptrdiff_t columns) {
    ptrdiff_t shape[] = {rows, columns}, from[] = {size, rows * size}, to[] = {columns * size, size};
    for (ptrdiff_t i = 0; i <= rows * columns * size; i++) source[i] = (char)draw(256);
    bv_array a = {source + 1, shape, from, size, 2, BV_OPAQUE, 0, 0};
    SAME_BYTES("copy", rows * columns * size, bv_copy(dest, to, &a, 1 + 2 * variant), size, rows);
}

enum { ANY_BITS, NEAR_ONE, SOME_ZEROS, SOME_NOT_FINITE, MIXED_SIGNS, STYLES };

static void compare_stats(int kind, ptrdiff_t count, int style) {
    const int mantissa = (int[]){10, 23, 52, 7}[kind - BV_FLOAT16];
    ptrdiff_t size = kind == BV_FLOAT64 ? 8 : kind == BV_FLOAT32 ? 4 : 2;
    const uint64_t sign = (uint64_t)1 << (8 * size - 1), fraction = ((uint64_t)1 << mantissa) - 1;
    const uint64_t infinity = (sign - 1) & ~fraction, unit = infinity >> 1 & ~fraction;
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t x = draw(1u << 31) << 33 ^ draw(1u << 31) << 2 ^ draw(4);
        if (style != ANY_BITS) x = unit | (x & (style == MIXED_SIGNS ? fraction | sign : fraction));
        if (style == SOME_ZEROS && !draw(5)) x = draw(2) * sign;
        if (style == SOME_NOT_FINITE && !draw(900)) x = draw(2) * sign | infinity | draw(2);
        memcpy(source + 1 + i * size, &x, (size_t)size);
    }
    bv_array a = {source + 1, &count, &size, size, 1, kind, 0, 0};
    bv_summary s[2];
    for (int variant = 0; variant < 2; variant++) {
        bv_use_variant(variant);
        bv_stats(&a, &s[variant], 1 + 2 * variant);
    }
    const double slack = 1e-12 * fmax(fabs(s[0].min), fabs(s[0].max));
    expect(s[0].count == s[1].count && s[0].nan == s[1].nan && s[0].posinf == s[1].posinf &&
               s[0].neginf == s[1].neginf && s[0].zeros == s[1].zeros,
           "a count", kind, count);
    expect(s[0].min == s[1].min && s[0].max == s[1].max, "an extreme", kind, count);
    expect(fabs(s[0].mean - s[1].mean) <= slack && fabs(s[0].std - s[1].std) <= slack, "a moment",
           kind, count);
}

int main(void) {
    bv_init();
    if (!bv_variant_name(1)) return puts("there is only the portable variant"), 1;
    for (ptrdiff_t count = 1; count < 1200; count += 7) compare_bits(count);
    for (int i = 0; i < 100; i++) compare_transposition(1 << i % 4, 1 + draw(90), 1 + draw(90));
    compare_transposition(4, 1100, 1030);
    for (int i = 0; i < 200; i++) compare_stats(BV_FLOAT16 + i % 4, 1 + draw(5000), i % STYLES);
    compare_stats(BV_FLOAT64, 600000, SOME_ZEROS);
    printf("%s %d\n", bv_variant_name(1), compared);
    return 0;
}
