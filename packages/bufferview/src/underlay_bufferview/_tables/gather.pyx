# distutils: include_dirs = src/underlay_bufferview
# distutils: sources = src/underlay_bufferview/_kernels/convert.c src/underlay_bufferview/_kernels/gather.c
# cython: auto_pickle=False, autotestdict=False, boundscheck=False, cdivision=True
# cython: wraparound=False
"""Calls the gather kernels on the levels of one column. `_kernels/gather.h` explains levels."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uintptr_t

from operator import index

from .._core import dtypes, empty


cdef extern from "_kernels/gather.h" nogil:
    enum:
        BV_MAX_LEVELS
        BV_FIXED, BV_VALUES, BV_TEXT_VIEWS
        BV_NULL, BV_BAD_OFFSETS

    ctypedef struct bv_level:
        int kind
        int64_t offset, scale, size, step, limit
        const char *valid
        const char *data
        const char *codes

    ctypedef struct bv_column:
        bv_level *levels
        int64_t *starts
        int64_t chunks, itemsize
        int depth, ragged, kind

    ctypedef struct bv_row:
        const bv_level *level
        int64_t first

    ctypedef struct bv_gather:
        const bv_column *column
        bv_row *rows
        int64_t *lengths
        int64_t count, max_length, itemsize, longest, total, failed, first_value
        int kind
        const char *pad
        const char *fill
        int64_t sizes[BV_MAX_LEVELS]

    int bv_kind(int, ptrdiff_t)
    int32_t bv_int32(const char *)
    bint bv_is_null(const bv_level *, int64_t)
    bint bv_run(const bv_level *, int64_t, int64_t *, int64_t *)
    int bv_locate(bv_gather *, const int64_t *)
    int bv_measure(bv_gather *)
    int bv_fill(bv_gather *, char *, int64_t, int)
    void bv_mask(char *, const int64_t *, int64_t, int64_t, int, const char *, int64_t)


cdef object INT32 = dtypes.named("int32"), INT64 = dtypes.named("int64")


class RowError(Exception):
    """Its arguments are the kernel's status, and the place in the batch at which it arose."""


cdef char *address_of(buffer) except? NULL:
    return NULL if buffer is None else <char *><uintptr_t>buffer.address


cdef void *allocate(size_t count, size_t size) except NULL:
    cdef void *block = PyMem_Calloc(count, size)
    if block == NULL:
        raise MemoryError
    return block


@cython.final
cdef class Chunks:
    """The levels of every chunk of a column, in the form that the kernels read."""

    cdef bv_column column
    cdef list chunks  # which keeps the buffers alive

    def __cinit__(self, list chunks, lengths, int ragged, dtype):
        cdef bv_column *column = &self.column
        cdef bv_level *out
        cdef Py_ssize_t i
        self.chunks = chunks
        column.chunks, column.depth, column.ragged = len(chunks), len(chunks[0]), ragged
        if column.depth > BV_MAX_LEVELS:
            raise BufferError(f"it is nested more than {<int>BV_MAX_LEVELS} deep")
        column.itemsize = dtype.itemsize
        column.kind = bv_kind(dtype.code, column.itemsize)
        column.starts = <int64_t *>allocate(column.chunks + 1, sizeof(int64_t))
        column.levels = out = <bv_level *>allocate(column.chunks * column.depth, sizeof(bv_level))
        for i in range(column.chunks):
            column.starts[i + 1] = column.starts[i] + lengths[i]
            for level in chunks[i]:
                out.kind, out.offset, out.limit = level.kind, level.offset, level.limit
                out.scale, out.size, out.step = level.scale, level.size, level.step
                out.valid, out.data = address_of(level.valid), address_of(level.data)
                out.codes = address_of(level.codes)
                out += 1

    def __dealloc__(self):
        PyMem_Free(self.column.starts)
        PyMem_Free(self.column.levels)


@cython.final
cdef class Rows:
    """Some rows of a column, found but not yet copied. `indices` is a dense view of int64."""

    cdef bv_gather gather
    cdef Chunks source
    cdef bytes fill
    cdef readonly object lengths

    def __cinit__(self, Chunks source not None, indices, int64_t max_length):
        cdef bv_gather *g = &self.gather
        cdef const int64_t *wanted = <int64_t *>address_of(indices)
        cdef int status
        self.source = source
        g.column, g.count, g.max_length = &source.column, len(indices), max_length
        g.rows = <bv_row *>allocate(g.count, sizeof(bv_row))
        with nogil:
            status = bv_locate(g, wanted)
        self.check(status)

    def __dealloc__(self):
        PyMem_Free(self.gather.rows)

    cdef int check(self, int status) except -1:
        if status:
            raise RowError(status, self.gather.failed)
        return 0

    def chunk_of(self, int64_t i):
        return (self.gather.rows[i].level - self.gather.column.levels) // self.gather.column.depth

    def measure(self, bytes fill):
        """The longest row, the sum of their lengths, and the size of each level below that."""
        cdef bv_gather *g = &self.gather
        cdef int status, d
        self.fill, self.lengths = fill, empty(INT64, (g.count,))
        if fill is not None:
            g.fill = fill
        g.lengths = <int64_t *>address_of(self.lengths)
        with nogil:
            status = bv_measure(g)
        self.check(status)
        sizes = [g.sizes[d] for d in range(g.column.depth - 1)]
        return g.longest, g.total, sizes

    def copy_to(self, dest, int64_t width, bint pad_left, bytes pad):
        """Fill `dest`, which has the shape that `measure` gave, or only check the rows if it is
        None. Returns the position of the first value.
        """
        cdef bv_gather *g = &self.gather
        cdef char *data = address_of(dest)
        cdef int status
        if dest is not None:
            g.itemsize, g.pad = dest.itemsize, pad
            g.kind = bv_kind(dest._type.code, g.itemsize)
        with nogil:
            status = bv_fill(g, data, width, pad_left)
        self.check(status)
        return g.first_value

    def strings(self, tuple axes, bint text, fill):
        """Each row as a `str` or `bytes`, inside a list for each of the levels in `axes`."""
        cdef bv_gather *g = &self.gather
        cdef list out = []
        cdef int64_t i
        for i in range(g.count):
            g.failed = i
            out.append(self.string(g.rows[i].level, 0, g.rows[i].first, axes, text, fill))
        return out

    cdef object string(self, const bv_level *level, int depth, int64_t at, tuple axes, bint text,
                       fill):
        cdef const bv_column *column = self.gather.column
        cdef const char *data
        cdef int64_t first = 0, count = 0, i
        if bv_is_null(level, at):
            self.check(BV_NULL if fill is None else 0)
            return [] if axes and depth <= axes[len(axes) - 1] else fill
        if level.kind == BV_TEXT_VIEWS:
            data = self.viewed_text(level, at, &count)
        elif not bv_run(level, at, &first, &count):
            self.check(BV_BAD_OFFSETS)
        elif level[1].kind == BV_VALUES:
            data = level[1].data + first if count else <const char *>NULL
        elif depth not in axes:
            return self.string(level + 1, depth + 1, first, axes, text, fill)
        else:
            if depth == column.ragged:
                count = min(count, self.gather.max_length)
            return [
                self.string(level + 1, depth + 1, first + i * level.step, axes, text, fill)
                for i in range(count)
            ]
        if not text:
            return PyBytes_FromStringAndSize(data, count)
        try:
            return PyUnicode_DecodeUTF8(data, count, NULL)
        except UnicodeDecodeError as error:
            raise RowError(-1, self.gather.failed) from error

    cdef const char *viewed_text(self, const bv_level *level, int64_t at,
                                 int64_t *count) except NULL:
        """Arrow's string views: a length, and then the text itself or where it lies."""
        cdef const bv_column *column = self.gather.column
        cdef const char *entry = level.data + 16 * (level.offset + at)
        cdef int64_t which = bv_int32(entry + 8), start = bv_int32(entry + 12)
        count[0] = bv_int32(entry)
        if 0 <= count[0] <= 12:
            return entry + 4
        buffers = self.source.chunks[self.chunk_of(self.gather.failed)][column.depth - 1].texts
        if count[0] < 0 or start < 0 or not 0 <= which < len(buffers):
            self.check(BV_BAD_OFFSETS)
        if start + count[0] > len(buffers[which]):
            self.check(BV_BAD_OFFSETS)
        return address_of(buffers[which]) + start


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
    out = empty(dtype, (len(lengths), width))
    cdef char *data = address_of(out)
    cdef const char *item = one
    cdef const int64_t *taken = <int64_t *>address_of(lengths)
    cdef int64_t count = len(lengths), itemsize = len(one)
    with nogil:
        bv_mask(data, taken, count, width, pad_left, item, itemsize)
    return out


def offsets(lengths):
    """Zero, and then the running sum of the lengths: as int32, if that can hold it."""
    cdef const int64_t *taken = <int64_t *>address_of(lengths)
    cdef int64_t i, total = 0, count = len(lengths)
    for i in range(count):
        total += taken[i]
    cdef bint wide = total > INT32_MAX
    out = empty(INT64 if wide else INT32, (count + 1,))
    cdef char *data = address_of(out)
    for i in range(count, -1, -1):
        if wide:
            (<int64_t *>data)[i] = total
        else:
            (<int32_t *>data)[i] = <int32_t>total
        total -= taken[i - 1] if i else 0
    return out
