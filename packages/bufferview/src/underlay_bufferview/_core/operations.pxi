# Copies, bits and statistics: the checks around each kernel, and the GIL.

cdef enum:
    # Below this many bytes, taking the GIL back can cost more than the work.
    LARGE = 1 << 16


cdef inline void *leave_python(ptrdiff_t nbytes) noexcept:
    return <void *>PyEval_SaveThread() if nbytes >= LARGE else NULL


cdef inline void enter_python(void *thread) noexcept:
    if thread != NULL:
        PyEval_RestoreThread(<PyThreadState *>thread)


cdef inline int threads_for(BufferView v) except -1:
    return threads.available() if v.size * v.a.itemsize >= 2 * BV_PIECE_BYTES else 1


cdef int transfer(BufferView v, BufferView dest) except -1:
    """Copy to a separate view of the same shape; bits arrive as one byte each."""
    if v.size == 0:
        return 0
    cdef int count = threads_for(v)
    cdef void *thread = leave_python(v.size * v.a.itemsize)
    if v.a.kind == BV_BIT:
        bv_unpack(dest.a.data, dest.a.strides, &v.a)
    else:
        bv_copy(dest.a.data, dest.a.strides, &v.a, count)
    if v.a.swap != dest.a.swap:  # only ever with a contiguous destination
        bv_swap_bytes(dest.a.data, v.size * v.a.itemsize, v.a.swap | dest.a.swap)
    enter_python(thread)
    return 0


cdef BufferView copied_as(BufferView v, dtype):
    check_readable(v)
    cdef BufferView out = allocate(blank(dtype, v.a.ndim), v.a.shape)
    transfer(v, out)
    return out


cdef BufferView packed(BufferView v):
    check_readable(v)
    if v.a.kind == BV_BIT or not is_contiguous(v):
        v = copied_as(v, BOOL)
    cdef BufferView out = allocate(blank(BIT, v.a.ndim), v.a.shape)
    cdef void *thread = leave_python(v.size)
    if v.size:
        bv_pack(out.a.data, v.a.data, v.size)
    enter_python(thread)
    return out


cpdef BufferView unpacked_copy(BufferView v):
    """As `v.copy()`, but bits become bools."""
    if v.a.kind == BV_BIT:
        return copied_as(v, BOOL)
    return copied_as(v, dtypes.named(v._type.name) if v.a.swap else v._type)


cdef BufferView copied(BufferView v):
    return packed(v) if v.a.kind == BV_BIT else unpacked_copy(v)


def must_copy(copy, obstacle, target, way_out="copy=None"):
    """Whether to copy, given `copy=` and the reason, if any, why memory cannot be shared."""
    if copy is not None and not isinstance(copy, bool):
        raise TypeError(f"copy must be False, None or True, not {copy!r}")
    if copy is False and obstacle:
        raise BufferError(
            f"cannot share this memory with {target}: {obstacle}; pass {way_out} to allow a copy"
        )
    return bool(copy or obstacle)


cdef bytes to_bytes(BufferView v):
    check_readable(v)
    if v.a.kind == BV_BIT or v.a.swap or not is_contiguous(v):
        v = copied(v)
    return PyBytes_FromStringAndSize(v.a.data, byte_count(v))


cdef bint is_bytes(BufferView v) noexcept:
    return v.a.kind in (BV_UINT8, BV_INT8, BV_OPAQUE) and v.a.itemsize == 1


cdef bint overlap(BufferView a, BufferView b) noexcept:
    cdef uintptr_t a_low, a_high, b_low, b_high
    if a.size == 0 or b.size == 0:
        return False
    bounds(a, &a_low, &a_high)
    bounds(b, &b_low, &b_high)
    return a_low < b_high and b_low < a_high


cdef int check_writable(BufferView dest) except -1:
    cdef int d
    check_readable(dest)
    if dest.locked:
        raise BufferError("the destination is read-only; pass a writable one, such as a bytearray")
    for d in range(dest.a.ndim):
        if dest.size and dest.a.shape[d] > 1 and dest.a.strides[d] == 0:
            raise BufferError("the destination is broadcast, so its elements share memory")
    return 0


cdef ptrdiff_t copy_to(BufferView v, BufferView dest) except -1:
    cdef bint same_type = v._type.name == dest._type.name
    check_readable(v)
    check_writable(dest)
    if dest.a.kind == BV_BIT:
        raise BufferError("cannot copy into packed bits; copy into bytes, or use unpack_bits_into")
    if not same_type and not is_bytes(dest):
        raise TypeError(f"cannot copy {v.dtype} into {dest.dtype}; nothing is converted")
    if v.a.kind == BV_BIT:
        v = bytes_of_bits(packed(v))
    if not same_type or v.shape != dest.shape:
        if dest.a.ndim != 1 or not is_contiguous(dest) or byte_count(dest) < byte_count(v):
            raise ValueError(
                f"the destination is {dest.dtype} of shape {dest.shape}; expected {v.dtype} of "
                f"shape {v.shape}, or a flat, contiguous buffer of at least {v.nbytes} bytes"
            )
        dtype = dest._type if same_type else dtypes.named(v._type.name)
        dest = reshaped(flat(dest, dtype, v.size), v.shape)
    if overlap(v, dest) or (v.a.swap != dest.a.swap and not is_contiguous(dest)):
        v = copied_as(v, dest._type)
    transfer(v, dest)
    return byte_count(v)


cdef BufferView bit_range(BufferView v, offset, length):
    """Part of a view of bits or bytes, as a flat view of bits."""
    cdef ptrdiff_t size = v.size, stride = 1
    check_readable(v)
    if v.a.kind != BV_BIT and not is_bytes(v):
        raise TypeError(f"only bits and bytes can be unpacked, not {v.dtype}; cast('uint8') first")
    if v.a.kind == BV_BIT and v.a.ndim == 1:
        stride = v.a.strides[0]
    elif not is_contiguous(v):
        v = copied(v)
    if v.a.kind != BV_BIT:
        size = bv_product(size, 8)
    size = range_length(offset, length, size)
    return line(v, BIT, <ptrdiff_t>offset * stride, size, stride)


cdef ptrdiff_t unpack_to(BufferView bits, BufferView dest, dest_offset) except -1:
    check_writable(dest)
    if dest.a.kind != BV_BOOL and not is_bytes(dest):
        raise TypeError(f"bits unpack into bools or bytes, not {dest.dtype}")
    if dest.a.ndim != 1:
        dest = reshaped(dest, (-1,))
    range_length(dest_offset, bits.size, dest.size)
    cdef ptrdiff_t stride = dest.a.strides[0]
    dest = line(dest, BOOL, <ptrdiff_t>dest_offset * stride, bits.size, stride)
    transfer(unpacked_copy(bits) if overlap(bits, dest) else bits, dest)
    return bits.size


cdef bytes truth_bytes(values):
    """A byte for each value of a list or tuple: 1 unless it is zero."""
    values = PySequence_Fast(values, "expected a list")
    cdef Py_ssize_t i, bools = 0, count = len(values)
    cdef bytes out = PyBytes_FromStringAndSize(NULL, count)
    cdef char *data = out
    # Plain bools are known by their addresses, which runs no Python and touches no object.
    cdef void **items = <void **>PySequence_Fast_ITEMS(values)
    for i in range(count):
        data[i] = items[i] == Py_True
        bools += (items[i] == Py_True) | (items[i] == Py_False)
    if bools == count:
        return out
    # Only numbers count: "False", None and lists have a truth that nobody meant.
    return bytes([(x if isinstance(x, int) else encoding.number(x)) != 0 for x in values])


def pack_bits(bools):
    """A new `"bit"` view of the same shape, with a bit set for each value that is not zero.

    `bools` is a list, or anything that `view` takes with one byte for each element. The first
    value goes to the lowest bit, as in Arrow.

    >>> bits = pack_bits([True, False, True])
    >>> len(bits), bits.cast("uint8").tolist()
    (3, [5])
    """
    if isinstance(bools, (list, tuple)):
        bools = truth_bytes(bools)
    cdef BufferView v = view_of(bools)
    if v.a.kind != BV_BOOL and v.a.kind != BV_BIT and not is_bytes(v):
        raise TypeError(f"pack_bits takes bools or bytes, not {v.dtype}; pass x != 0")
    return packed(v)


cdef object _stats = None  # imported on first use, as `dataclasses` is slow to load


cdef object measured(BufferView v):
    global _stats
    cdef bv_summary s
    cdef void *thread
    if _stats is None:
        from . import stats as module
        _stats = module
    check_readable(v)
    if v.a.kind >= BV_COMPLEX32:
        raise TypeError(f"stats() needs real numbers, not {v.dtype}; cast to one, or use summarize")
    if v.size == 0:
        return _stats.without_finite_values(0, 0, 0)
    cdef int count = threads_for(v)
    thread = leave_python(v.size * v.a.itemsize)
    bv_stats(&v.a, &s, count)
    enter_python(thread)
    if s.count == 0:
        return _stats.without_finite_values(s.nan, s.posinf, s.neginf)
    cdef object least = s.min, most = s.max
    if v.a.kind == BV_UINT64:
        least, most = s.exact_min, s.exact_max
    elif v.a.kind == BV_INT64:
        least, most = <int64_t>s.exact_min, <int64_t>s.exact_max
    elif v.a.kind < BV_FLOAT16:
        least, most = <int64_t>s.min, <int64_t>s.max
    return _stats.BufferStats(
        s.count, least, most, s.mean, s.std, s.nan, s.posinf, s.neginf, s.zeros
    )


def kernel_variants():
    """The names of the kernel variants that this CPU can run. The last is the one used."""
    names = []
    while bv_variant_name(len(names)) != NULL:
        names.append(bv_variant_name(len(names)).decode())
    return names


def use_kernel_variant(name):
    """Switch variants for the whole process, so that tests and benchmarks can run each."""
    bv_use_variant(kernel_variants().index(name))
