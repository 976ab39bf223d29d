/* The few things that differ between compilers, systems and Pythons. */
#ifndef BV_PLATFORM_H
#define BV_PLATFORM_H

#include <Python.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

/* The most that a view may span. The margin lets offsets be added without further checks. */
#define BV_MAX_SPAN (PTRDIFF_MAX / 2)

/* a * b, or -1 if either is negative or the product is past BV_MAX_SPAN. */
static inline ptrdiff_t bv_product(ptrdiff_t a, ptrdiff_t b) {
    if (a < 0 || b < 0) return -1;
#ifdef _MSC_VER
    return b && a > BV_MAX_SPAN / b ? -1 : a * b;
#else
    ptrdiff_t product;
    return __builtin_mul_overflow(a, b, &product) || product > BV_MAX_SPAN ? -1 : product;
#endif
}

/* Whether an int has one digit, so that converting it cannot fail. */
#if PY_VERSION_HEX >= 0x030C0000
#define bv_is_small(number) PyUnstable_Long_IsCompact((PyLongObject *)(number))
#else
#define bv_is_small(number) ((size_t)(Py_SIZE(number) + 1) < 3)
#endif

/* Page faults are most of the cost of filling a large new block; huge pages take far fewer. */
static inline void bv_advise_huge_pages(char *data, ptrdiff_t nbytes) {
#ifdef MADV_HUGEPAGE
    size_t skip = (0 - (uintptr_t)data) % 4096;
    if (nbytes >= 1 << 22) madvise(data + skip, (size_t)nbytes - skip, MADV_HUGEPAGE);
#endif
}

#endif
