# The buffer protocol, in and out.

cpdef BufferView from_buffer(source, dtype):
    """`dtype` is given when it is already known, which saves the exporter writing its format."""
    cdef BufferView v = BufferView.__new__(BufferView)
    cdef Py_buffer *buffer = &v.buffer
    cdef int d
    PyObject_GetBuffer(source, buffer, PyBUF_RECORDS_RO if dtype is None else PyBUF_STRIDES)
    if dtype is not None:
        set_type(v, dtype)
    elif buffer.format != NULL and (
        buffer.format[0] != b"B" or buffer.format[1] != 0 or buffer.itemsize != 1
    ):
        set_type(v, dtypes.from_format(<bytes>buffer.format, buffer.itemsize))
    set_ndim(v, buffer.ndim)
    v.a.data, v.locked = <char *>buffer.buf, buffer.readonly
    for d in range(buffer.ndim):
        v.a.shape[d] = buffer.len // v.a.itemsize if buffer.shape == NULL else buffer.shape[d]
        v.a.strides[d] = 0 if buffer.strides == NULL else buffer.strides[d]
    if buffer.strides == NULL:
        set_dense_strides(&v.a, v.a.strides)
    if type(source) is memoryview:
        # Before Python 3.12.7, collecting a cycle with an exported memoryview in it crashes.
        # A second memoryview holds the memory just as well, and exports nothing.
        v.owner = memoryview(source)
        PyBuffer_Release(buffer)
    return seal(v)


def has_buffer(source):
    """Whether the type has the buffer protocol."""
    return PyObject_CheckBuffer(source)


cdef inline bint asks(int flags, int wish) noexcept:
    return flags & wish == wish


cdef int fill_buffer(BufferView v, Py_buffer *out, int flags) except -1:
    cdef char order = 0
    check_readable(v)
    if v.a.kind == BV_BIT:
        raise BufferError("a buffer has no packed bits; use v.unpack_bits() or v.cast('uint8')")
    if asks(flags, PyBUF_WRITABLE) and v.locked:
        raise BufferError("the memory is read-only; use v.copy() for a writable one")
    out.format = NULL
    if asks(flags, PyBUF_FORMAT):
        text = v._type.format
        if text is None:
            raise BufferError(
                f"the buffer protocol has no {v.dtype} type; use v.cast('uint8') for the bytes"
            )
        out.format = <char *>PyUnicode_AsUTF8(text)  # lives as long as the view's type
    # Some consumers take a null pointer for a failure, even with no bytes behind it.
    out.buf = <void *>v.inline_dims if v.a.data == NULL else <void *>v.a.data
    out.len, out.itemsize, out.readonly = byte_count(v), v.a.itemsize, v.locked
    out.ndim, out.suboffsets, out.internal = v.a.ndim, NULL, NULL
    out.shape = <Py_ssize_t *>v.a.shape if v.a.ndim else NULL
    out.strides = <Py_ssize_t *>v.a.strides if v.a.ndim else NULL
    if asks(flags, PyBUF_C_CONTIGUOUS) or not asks(flags, PyBUF_STRIDES):
        order = b"C"
    elif asks(flags, PyBUF_F_CONTIGUOUS):
        order = b"F"
    elif asks(flags, PyBUF_ANY_CONTIGUOUS):
        order = b"A"
    if order and not PyBuffer_IsContiguous(out, order):
        raise BufferError("the view is not contiguous in the order asked for; use v.copy()")
    if not asks(flags, PyBUF_STRIDES):
        out.strides = NULL
    if not asks(flags, PyBUF_ND):
        out.ndim, out.shape = 1, NULL
    out.obj = v
    return 0
