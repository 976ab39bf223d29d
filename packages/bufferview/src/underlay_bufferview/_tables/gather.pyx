# distutils: include_dirs = src/underlay_bufferview
# distutils: sources = src/underlay_bufferview/_kernels/convert.c
# cython: auto_pickle=False, autotestdict=False, boundscheck=False, cdivision=True
# cython: infer_types=True, wraparound=False
"""Gathering rows of a column, without the GIL. `levels.py` explains how a column is described."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from operator import index

from .._core import dtypes, empty


cdef extern from "_kernels/kernels.h" nogil:
    enum:
        BV_MAX_DIMS, BV_BIT, BV_BOOL, BV_INT32, BV_INT64

    int bv_kind(int, ptrdiff_t)
    bint bv_bit(const char *, ptrdiff_t)
    int32_t bv_int32(const char *)
    int64_t bv_int64(const char *)
    bint bv_convert(char *, int, const char *, int, int64_t, int64_t)
    void BV_PREFETCH(uintptr_t)


cdef object INT32 = dtypes.named("int32"), INT64 = dtypes.named("int64")

cdef enum:  # as in `levels.py`
    FIXED, LIST32, LIST64, VALUES, TEXT_VIEWS

cdef struct Level:  # a `levels.Level`, and its place
    int kind, depth
    bint axis
    int64_t chunk, offset, scale, size, step, limit
    const char *valid
    const char *data
    const char *codes

cdef struct Run:  # `count` positions of a level, `step` apart
    const Level *level
    int64_t first, count, step


class RowError(Exception):
    """Its arguments are the problem, and the place in the batch at which it arose."""


cdef char *address_of(buffer) except? NULL:
    return NULL if buffer is None else <char *><uintptr_t>buffer.address


cdef inline bint is_null(const Level *level, int64_t at) noexcept nogil:
    return level.valid != NULL and not bv_bit(level.valid, level.offset + at)


cdef inline int64_t list_offset(const Level *level, int64_t at) noexcept nogil:
    return bv_int64(level.data + 8 * at) if level.kind == LIST64 else bv_int32(level.data + 4 * at)


cdef inline void repeat_small(char *dest, const char *item, int64_t count, int size) noexcept nogil:
    cdef char held[8]  # which `dest` cannot alias, so that the loop is vectorised
    memcpy(held, item, size)
    for i in range(count):
        memcpy(dest + i * size, held, size)


cdef void repeat(char *dest, const char *item, int64_t count, int64_t size) noexcept nogil:
    if size == 1 or (size == 8 and bv_int64(item) == 0):  # memset has the widest stores
        memset(dest, item[0], count * size)
    elif size == 2:
        repeat_small(dest, item, count, 2)
    elif size == 4:
        repeat_small(dest, item, count, 4)
    elif size == 8:
        repeat_small(dest, item, count, 8)
    elif size:
        for i in range(count):
            memcpy(dest + i * size, item, size)


@cython.final
cdef class Column:
    """A `levels.Layout`, in the form that can be read without the GIL."""

    cdef object layout  # which keeps the buffers alive
    cdef bytearray memory
    cdef Level *levels  # `depth` for each chunk
    cdef int64_t *starts  # the first row of each chunk, and then the number of rows
    cdef int64_t chunks, itemsize
    cdef int depth, ragged, last_axis, kind

    def __cinit__(self, layout):
        self.layout, self.chunks, self.depth = layout, len(layout.chunks), len(layout.chunks[0])
        if self.depth > BV_MAX_DIMS:
            raise BufferError(f"it is nested more than {<int>BV_MAX_DIMS} deep")
        self.ragged, self.last_axis = layout.ragged, max(layout.axes, default=-1)
        self.itemsize = layout.dtype.itemsize
        self.kind = bv_kind(layout.dtype.code, self.itemsize)
        self.memory = bytearray(self.chunks * self.depth * sizeof(Level) + (self.chunks + 1) * 8)
        self.levels = <Level *><char *>self.memory
        self.starts = <int64_t *>(self.levels + self.chunks * self.depth)
        for chunk in range(self.chunks):
            self.starts[chunk + 1] = self.starts[chunk] + layout.lengths[chunk]
            for depth in range(self.depth):
                level = layout.chunks[chunk][depth]
                self.levels[chunk * self.depth + depth] = Level(
                    level.kind, depth, depth in layout.axes, chunk,
                    level.offset, level.scale, level.size, level.step, level.limit,
                    address_of(level.valid), address_of(level.data), address_of(level.codes),
                )


include "rows.pxi"


def as_indices(tuple values):
    """A view of int64. An index too large for that raises `OverflowError`."""
    out = empty(INT64, (len(values),))
    cdef int64_t *data = <int64_t *>address_of(out)
    cdef Py_ssize_t i
    for i, value in enumerate(values):
        if type(value) is not int:
            if type(value) is bool or "bool" in str(getattr(value, "dtype", "")):
                raise TypeError("it holds bools")
            value = index(value)
        data[i] = value
    return out


def mask(lengths, int64_t width, bint pad_left, dtype, bytes one):
    """An array that has `one` where `Rows.copy_to` put a value, and zero where it padded."""
    out = empty(dtype, (len(lengths), width))
    cdef char *data = address_of(out)
    cdef const char *item = one
    cdef const int64_t *taken = <int64_t *>address_of(lengths)
    cdef int64_t start, count = len(lengths), size = len(one)
    with nogil:
        memset(data, 0, count * width * size)
        for i in range(count):
            start = i * width + (width - taken[i] if pad_left else 0)
            repeat(data + start * size, item, taken[i], size)
    return out


def offsets(lengths):
    """Zero, and then the running sum of the lengths: as int32, if that can hold it."""
    cdef int64_t count = len(lengths)
    wide, narrow = empty(INT64, (count + 1,)), empty(INT32, (count + 1,))
    cdef const int64_t *taken = <int64_t *>address_of(lengths)
    cdef int64_t *sums = <int64_t *>address_of(wide)
    sums[0] = 0
    for i in range(count):
        sums[i + 1] = sums[i] + taken[i]
    fits = bv_convert(address_of(narrow), BV_INT32, <char *>sums, BV_INT64, 8, count + 1)
    return narrow if fits else wide
