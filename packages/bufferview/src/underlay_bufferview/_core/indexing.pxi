# New views of the same memory: subscripts, shapes and casts.

cdef inline ptrdiff_t position(key, ptrdiff_t size) except -1:
    cdef ptrdiff_t i = <Py_ssize_t>key if type(key) is int and bv_is_small(key) else any_index(key)
    if i < 0:
        i += size
    if <size_t>i >= <size_t>size:
        refuse_index(key, size)
    return i


cdef ptrdiff_t any_index(key) except? -1:
    # NumPy reads bools and arrays as masks or lists of rows, which no view can express.
    if type(key) is not int and (
        type(key) is bool or not hasattr(key, "__index__") or getattr(key, "ndim", 0) != 0
        or (hasattr(key, "item") and type(key.item()) is bool)
    ):
        raise TypeError(
            f"a view takes integers, slices, ... and None as indices, not {type(key).__name__}; "
            "masks and lists of indices need a copy, as in v.numpy()[key]"
        )
    return PyNumber_AsSsize_t(key, IndexError)


cdef int refuse_index(key, ptrdiff_t size) except -1:
    raise IndexError(f"index {key} is out of range for a length of {size}")


cdef object subscript(BufferView v, key):
    cdef tuple keys = tuple(key) if isinstance(key, tuple) else (key,)
    cdef Py_ssize_t picks = 0, slices = 0, new_axes = 0, ellipses = 0, start, stop, step
    cdef ptrdiff_t offset = 0
    cdef int axis = 0, d = 0
    cdef BufferView out = None
    for item in keys:
        if item is None:
            new_axes += 1
        elif item is Ellipsis:
            ellipses += 1
        elif type(item) is slice:
            slices += 1
        else:
            picks += 1
    if picks + slices > v.a.ndim:
        raise IndexError(f"{picks + slices} indices are too many for {v.a.ndim} dimensions")
    if ellipses > 1:
        raise IndexError("an index can hold only one ellipsis (...)")
    if picks == v.a.ndim == len(keys):
        for d in range(v.a.ndim):
            offset += position(keys[d], v.a.shape[d]) * v.a.strides[d]
        return read(v, offset)

    out = derive(v, v._type, v.a.ndim - picks + new_axes)
    for item in keys if ellipses else keys + (Ellipsis,):
        if item is None:
            out.a.shape[d], out.a.strides[d] = 1, 0
            d += 1
        elif item is Ellipsis:
            for _ in range(v.a.ndim - picks - slices):
                out.a.shape[d], out.a.strides[d] = v.a.shape[axis], v.a.strides[axis]
                d, axis = d + 1, axis + 1
        elif type(item) is slice:
            PySlice_Unpack(item, &start, &stop, &step)
            out.a.shape[d] = PySlice_AdjustIndices(v.a.shape[axis], &start, &stop, step)
            # The step of a slice with one element can be large enough to overflow.
            out.a.strides[d] = v.a.strides[axis] * (step if out.a.shape[d] > 1 else 1)
            offset += start * v.a.strides[axis] if out.a.shape[d] else 0
            d, axis = d + 1, axis + 1
        else:
            offset += position(item, v.a.shape[axis]) * v.a.strides[axis]
            axis += 1
    if v.size:
        bv_advance(&out.a, offset)
    return seal(out)


cdef BufferView reshaped(BufferView v, shape):
    cdef list lengths = [index(length) for length in shape]
    cdef BufferView out = derive(v, v._type, len(lengths))
    cdef int d
    known = -prod(lengths)
    if lengths.count(-1) == 1 and known > 0:
        lengths[lengths.index(-1)] = <object>v.size // known
    if prod(lengths) != v.size or (lengths and min(lengths) < 0):
        raise ValueError(f"cannot reshape {v.size} elements, of shape {v.shape}, to {tuple(shape)}")
    for d in range(out.a.ndim):
        out.a.shape[d] = lengths[d]
    if is_contiguous(v):
        set_dense_strides(&out.a, out.a.strides)
    elif not restride(&v.a, &out.a):
        raise BufferError(
            f"shape {v.shape} with strides {v.strides} cannot become {tuple(lengths)} without a "
            "copy; use v.copy().reshape(...)"
        )
    return seal(out)


cdef bint restride(const bv_array *old, bv_array *new) noexcept:
    """From the last axis back, cut each new axis out of an evenly spaced run of old ones."""
    cdef ptrdiff_t left = 1, stride = old.itemsize
    cdef int d, axis = old.ndim - 1
    for d in range(new.ndim - 1, -1, -1):
        while left % new.shape[d]:
            if left == 1:
                stride = old.strides[axis]
            elif old.shape[axis] != 1 and old.strides[axis] != stride * left:
                return False
            left *= old.shape[axis]
            axis -= 1
        new.strides[d] = stride
        left //= new.shape[d]
        stride = stride * new.shape[d] if left > 1 else old.itemsize
    return True


cdef BufferView recast(BufferView v, dtype):
    cdef BufferView out
    cdef ptrdiff_t nbytes
    cdef int d, last
    if v.a.kind == BV_BIT:
        v = bytes_of_bits(v)
    if v.a.ndim == 0 and (dtype is BIT or dtype.itemsize != v.a.itemsize):
        v = flat(v, v._type, 1)
    out = derive(v, dtype, v.a.ndim)
    for d in range(v.a.ndim):
        out.a.shape[d], out.a.strides[d] = v.a.shape[d], v.a.strides[d]
    if out.a.itemsize == v.a.itemsize and dtype is not BIT:
        return seal(out)
    last = v.a.ndim - 1
    nbytes = v.a.shape[last] * v.a.itemsize
    if v.size and v.a.shape[last] > 1 and v.a.strides[last] != v.a.itemsize:
        raise BufferError(
            f"a cast from {v.dtype} to {dtype.name} needs a contiguous last axis; "
            "use v.copy().cast(...)"
        )
    if nbytes % out.a.itemsize:
        raise ValueError(f"{nbytes} bytes are not a whole number of {dtype.name} elements")
    out.a.shape[last], out.a.strides[last] = nbytes // out.a.itemsize, out.a.itemsize
    if dtype is BIT:
        out.a.shape[last] = bv_product(nbytes, 8)
        for d in range(last):
            out.a.strides[d] = scaled(v.a.strides[d], 8)
    return seal(out)


cdef ptrdiff_t scaled(int64_t stride, ptrdiff_t unit) noexcept:
    """stride * unit, or on overflow a value that `seal` refuses."""
    cdef ptrdiff_t size = -1
    if -BV_MAX_SPAN <= stride <= BV_MAX_SPAN:
        size = bv_product(stride if stride > 0 else -stride, unit)
    if size < 0:
        return BV_MAX_SPAN + 1
    return size if stride > 0 else -size


cdef BufferView line(BufferView v, dtype, ptrdiff_t offset, ptrdiff_t count, ptrdiff_t stride):
    """A view of one axis on the same memory. The caller has checked that it lies within `v`."""
    cdef BufferView out = derive(v, dtype, 1)
    out.a.shape[0], out.a.strides[0] = count, stride
    bv_advance(&out.a, offset)
    return seal(out)


cdef BufferView flat(BufferView v, dtype, ptrdiff_t count):
    return line(v, dtype, 0, count, dtype.itemsize)


cdef BufferView bytes_of_bits(BufferView v):
    if v.a.bit_offset or not is_contiguous(v):
        raise BufferError(
            "only contiguous bits that start at the edge of a byte can be cast; "
            "use v.copy().cast(...), or v.unpack_bits()"
        )
    return flat(v, UINT8, byte_count(v))


def raw_bytes(BufferView v not None):
    """Every byte from the first that a view touches to the last, gaps included."""
    cdef uintptr_t low = <uintptr_t>v.a.data, high = low
    if v.size:
        bounds(v, &low, &high)
    return line(v, UINT8, low - <uintptr_t>v.a.data, high - low, 1)
