# Elements as Python objects.

cdef inline bint is_plain(BufferView v) noexcept:
    return v.a.kind != BV_BIT and v.a.kind != BV_OPAQUE and not v.a.swap


cdef object box_other(BufferView v, ptrdiff_t offset):
    cdef char native[16]
    if v.a.kind == BV_BIT:
        return bv_bit(v.a.data, v.a.bit_offset + offset)
    if v.a.kind == BV_OPAQUE:
        return v._type.codec.decode(PyBytes_FromStringAndSize(v.a.data + offset, v.a.itemsize))
    memcpy(native, v.a.data + offset, v.a.itemsize)
    bv_swap_bytes(native, v.a.itemsize, v.a.swap)
    return bv_box(v.a.kind, native)


cdef inline object read(BufferView v, ptrdiff_t offset):
    check_readable(v)
    return bv_box(v.a.kind, v.a.data + offset) if is_plain(v) else box_other(v, offset)


cdef list listed(BufferView v, int axis, ptrdiff_t offset):
    cdef ptrdiff_t i, count = v.a.shape[axis], stride = v.a.strides[axis]
    cdef bint innermost = axis == v.a.ndim - 1
    cdef list items = PyList_New(count)
    if innermost and count and is_plain(v):
        bv_box_all(items, v.a.kind, v.a.data + offset, stride)
        return items
    for i in range(count):
        item = box_other(v, offset) if innermost else listed(v, axis + 1, offset)
        Py_INCREF(item)
        PyList_SET_ITEM(items, i, item)
        offset += stride
    return items


cdef ptrdiff_t flat_offset(BufferView v, ptrdiff_t i) noexcept:
    cdef ptrdiff_t offset = 0
    cdef int d
    for d in range(v.a.ndim - 1, 0, -1):
        offset += i % v.a.shape[d] * v.a.strides[d]
        i //= v.a.shape[d]
    return offset + i * v.a.strides[0]


cdef ptrdiff_t range_length(offset, length, ptrdiff_t size) except -1:
    offset = index(offset)
    length = size - offset if length is None else index(length)
    if offset < 0 or length < 0 or offset + length > size:
        raise IndexError(f"offset {offset} and length {length} do not fit in {size} elements")
    return length


@cython.final
@cython.internal
cdef class ViewIterator:
    cdef BufferView source
    cdef ptrdiff_t at, stop
    cdef bint rows

    def __iter__(self):
        return self

    def __next__(self):
        if self.at >= self.stop:
            raise StopIteration
        self.at += 1
        if self.rows:
            return subscript(self.source, self.at - 1)
        return read(self.source, flat_offset(self.source, self.at - 1))

    def __length_hint__(self):
        return self.stop - self.at


cdef object iterate(BufferView v, ptrdiff_t start, ptrdiff_t stop, bint rows):
    cdef ViewIterator it = ViewIterator.__new__(ViewIterator)
    it.source, it.at, it.stop, it.rows = v, start, stop, rows
    return it
