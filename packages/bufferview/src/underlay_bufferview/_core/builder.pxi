# A buffer that grows.

cdef bytes encoded(values, dtype):
    if dtype is BIT or dtype is BOOL:
        pack = lambda values: truth_bytes(values)
    elif dtype.code >= dtypes.FLOAT8:
        pack = encoding.float8_packer(dtype.name, float8_values)
    else:
        pack = encoding.packer(dtype)
    return encoding.encode(values, dtype, pack)


def float8_values(name):
    return view_of(bytes(range(256))).cast(name).tolist()


@cython.final
cdef class BufferBuilder:
    """Builds a flat buffer of one type, piece by piece. A write that fails adds nothing.

    The bytes so far can be read and changed through `memoryview(builder)`. Until that is
    released, the builder can neither grow nor finish.

    >>> builder = BufferBuilder("int16")
    >>> builder.write_elements([1, 2])
    2
    >>> builder.write_fill(0, 2)
    >>> builder.finish().tolist()
    [1, 2, 0]
    """

    cdef object element_type
    cdef BufferView block
    cdef ptrdiff_t used, exports
    cdef int spare_bits  # of the last byte, when the type is "bit"

    def __cinit__(self, dtype):
        self.element_type = dtypes.named(dtype)
        self.block = empty(UINT8, (0,))

    def __getbuffer__(self, Py_buffer *out, int flags):
        PyBuffer_FillInfo(out, self, self.block.a.data, self.used, False, flags)
        self.exports += 1

    def __releasebuffer__(self, Py_buffer *out):
        self.exports -= 1

    def __repr__(self):
        return f"<BufferBuilder {self.element_type.name}: {self.used} bytes>"

    @property
    def size_bytes(self):
        """The bytes written so far."""
        return self.used

    @property
    def capacity_bytes(self):
        """The bytes that it can hold before it must move."""
        return self.block.size

    cdef int make_room(self, ptrdiff_t nbytes) except -1:
        if self.exports:
            raise BufferError("the builder is exported; release its views and memoryviews first")
        if not 0 <= nbytes <= BV_MAX_SPAN - self.used:
            raise ValueError(f"cannot add {nbytes} bytes")
        if self.used + nbytes > self.block.size:
            self.exports += 1  # holds off other threads while this one lets go of the GIL
            try:
                larger = empty(UINT8, (max(self.used + nbytes, 2 * self.block.size, 64),))
                transfer(flat(self.block, UINT8, self.used), larger)
            finally:
                self.exports -= 1
            self.block = larger
        return 0

    cdef int append(self, const char *data, int fill, ptrdiff_t nbytes) except -1:
        if self.spare_bits:
            raise ValueError("bytes cannot follow a partly filled byte; use write_elements")
        self.make_room(nbytes)
        self.exports += 1
        cdef void *thread = leave_python(nbytes)
        if data == NULL:
            memset(self.block.a.data + self.used, fill, nbytes)
        else:
            memcpy(self.block.a.data + self.used, data, nbytes)
        enter_python(thread)
        self.exports -= 1
        self.used += nbytes
        return 0

    cdef int append_bits(self, bytes bools) except -1:
        cdef ptrdiff_t at, i, count = len(bools)
        self.make_room((max(count - self.spare_bits, 0) + 7) >> 3)
        at = 8 * self.used - self.spare_bits
        for i in range(count):
            if at & 7 == 0:
                self.block.a.data[at >> 3] = 0
            self.block.a.data[at >> 3] |= (<const char *>bools)[i] << (at & 7)
            at += 1
        self.used, self.spare_bits = (at + 7) >> 3, -at & 7
        return 0

    cdef int check_whole_elements(self) except -1:
        if self.used % self.element_type.itemsize:
            raise ValueError(
                f"the {self.used} bytes so far end inside a {self.element_type.name} element; "
                "write the rest of its bytes first"
            )
        return 0

    def reserve_bytes(self, additional_bytes):
        """Make room, so that writing this many more bytes moves nothing."""
        self.make_room(index(additional_bytes))

    def write(self, content):
        """Append raw bytes, or an array of the builder's type. Returns the bytes added."""
        cdef BufferView v = view_of(content)
        cdef ptrdiff_t before = self.used
        check_readable(v)
        if v.a.kind == BV_BIT and self.element_type is BIT:
            self.append_bits(to_bytes(unpacked_copy(v)))
            return self.used - before
        if v._type.name != self.element_type.name and not is_bytes(v):
            raise TypeError(
                f"cannot write {v.dtype} to a builder of {self.element_type.name}; write_elements "
                "converts values, and view(x).cast('uint8') gives raw bytes"
            )
        if not is_bytes(v):
            self.check_whole_elements()
        if v.a.swap or not is_contiguous(v):
            v = copied(v)
        self.append(v.a.data, 0, byte_count(v))
        return byte_count(v)

    def write_fill(self, value, size_bytes):
        """Append the byte `value`, `size_bytes` times."""
        if not 0 <= index(value) <= 255:
            raise ValueError(f"write_fill repeats one byte, from 0 to 255, not {value}")
        self.append(NULL, value, index(size_bytes))

    def write_elements(self, values):
        """Append Python values. Returns how many.

        Floats round to the nearest value of the type, and any value that it cannot hold raises.
        """
        cdef bytes data = encoded(values, self.element_type)
        self.check_whole_elements()
        if self.element_type is BIT:
            self.append_bits(data)
        else:
            self.append(data, 0, len(data))
        return len(data) // self.element_type.itemsize

    def finish(self):
        """Hand over what was written as a writable `BufferView`, with no copy, and start afresh."""
        self.make_room(0)
        self.check_whole_elements()
        cdef BufferView out = recast(flat(self.block, UINT8, self.used), self.element_type)
        if self.spare_bits:
            out = flat(out, BIT, out.size - self.spare_bits)
        self.block, self.used, self.spare_bits = empty(UINT8, (0,)), 0, 0
        return out
