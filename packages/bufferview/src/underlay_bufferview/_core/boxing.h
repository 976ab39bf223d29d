/* Numbers in native byte order, as Python objects. */
#ifndef BV_BOXING_H
#define BV_BOXING_H

#include <Python.h>

#include "_kernels/scalars.h"

/* Expands ACTION once for each kind, with an expression that makes an object of what is `at`. */
#define BV_FOR_KIND(ACTION) \
    switch (kind) { \
        case BV_BOOL: ACTION(PyBool_FromLong(*at != 0)); \
        case BV_INT8: ACTION(PyLong_FromLong(bv_int8(at))); \
        case BV_INT16: ACTION(PyLong_FromLong(bv_int16(at))); \
        case BV_INT32: ACTION(PyLong_FromLong(bv_int32(at))); \
        case BV_INT64: ACTION(PyLong_FromLongLong(bv_int64(at))); \
        case BV_UINT8: ACTION(PyLong_FromLong(bv_uint8(at))); \
        case BV_UINT16: ACTION(PyLong_FromLong(bv_uint16(at))); \
        case BV_UINT32: ACTION(PyLong_FromLongLong(bv_uint32(at))); \
        case BV_UINT64: ACTION(PyLong_FromUnsignedLongLong(bv_uint64(at))); \
        case BV_FLOAT16: ACTION(PyFloat_FromDouble(bv_float16(at))); \
        case BV_FLOAT32: ACTION(PyFloat_FromDouble(bv_float32(at))); \
        case BV_FLOAT64: ACTION(PyFloat_FromDouble(bv_float64(at))); \
        case BV_BFLOAT16: ACTION(PyFloat_FromDouble(bv_bfloat16(at))); \
        case BV_COMPLEX32: ACTION(PyComplex_FromDoubles(bv_float16(at), bv_float16(at + 2))); \
        case BV_COMPLEX64: ACTION(PyComplex_FromDoubles(bv_float32(at), bv_float32(at + 4))); \
        case BV_COMPLEX128: ACTION(PyComplex_FromDoubles(bv_float64(at), bv_float64(at + 8))); \
        default: ACTION(PyFloat_FromDouble(bv_float8(kind, at))); \
    }

static inline PyObject *bv_box(int kind, const char *at) {
#define BV_ONE(object) return object
    BV_FOR_KIND(BV_ONE)
}

/* Fills a new list. Each kind has its own loop, so that the kind is tested once. */
static int bv_box_all(PyObject *list, int kind, const char *data, ptrdiff_t stride) {
    PyObject **items = PySequence_Fast_ITEMS(list);
    const ptrdiff_t count = PyList_GET_SIZE(list);
#define BV_ALL(object) \
    for (ptrdiff_t i = 0; i < count; i++) { \
        const char *at = data + i * stride; \
        if (!(items[i] = object)) return -1; \
    } \
    return 0
    BV_FOR_KIND(BV_ALL)
}

#endif
