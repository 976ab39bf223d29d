# Making views, and the checks that every later read relies on.

cdef inline int set_type(BufferView v, dtype) except -1:
    v._type = dtype
    v.a.itemsize = <object>PyTuple_GET_ITEM(dtype, 1)
    v.a.kind = bv_kind(<object>PyTuple_GET_ITEM(dtype, 0), v.a.itemsize)
    v.a.swap = <object>PyTuple_GET_ITEM(dtype, 2)
    return 0


cdef int set_ndim(BufferView v, ptrdiff_t ndim) except -1:
    cdef ptrdiff_t *dims
    if not 0 <= ndim <= BV_MAX_DIMS:
        raise BufferError(f"a view has 0 to {<int>BV_MAX_DIMS} dimensions, not {ndim}")
    if ndim > INLINE_DIMS:
        dims = <ptrdiff_t *>PyMem_Malloc(2 * ndim * sizeof(ptrdiff_t))
        if dims == NULL:
            raise MemoryError
        v.a.shape, v.a.strides = dims, dims + ndim
    v.a.ndim = <int>ndim
    return 0


cdef BufferView blank(dtype, ptrdiff_t ndim):
    cdef BufferView v = BufferView.__new__(BufferView)
    set_type(v, dtype)
    set_ndim(v, ndim)
    return v


cdef BufferView derive(BufferView parent, dtype, ptrdiff_t ndim):
    """A view of the same memory, whose shape and strides are still to be set and sealed."""
    cdef BufferView v = blank(dtype, ndim)
    v.owner = parent.owner if parent.derived else parent
    v.derived, v.locked = True, parent.locked
    v.a.data, v.a.bit_offset, v.handle = parent.a.data, parent.a.bit_offset, parent.handle
    v.device_type, v.device_id, v._producer = parent.device_type, parent.device_id, parent._producer
    v.storage, v.storage_address = parent.storage, parent.storage_address
    return v


cdef void set_dense_strides(const bv_array *a, ptrdiff_t *strides) noexcept:
    cdef ptrdiff_t stride = a.itemsize
    cdef int d
    for d in range(a.ndim - 1, -1, -1):
        strides[d] = stride
        stride = bv_product(stride, max(a.shape[d], 1))


cdef BufferView seal(BufferView v):
    """Count the elements, and refuse a layout whose arithmetic could overflow."""
    cdef ptrdiff_t count = 1, span = v.a.itemsize, reach, stride
    cdef bint empty = False
    cdef uintptr_t low, high
    cdef int d
    for d in range(v.a.ndim):
        if v.a.shape[d] == 0:
            empty = True
        else:
            count = bv_product(count, v.a.shape[d])
        stride = v.a.strides[d]
        reach = -1
        if -BV_MAX_SPAN <= stride <= BV_MAX_SPAN:
            reach = bv_product(max(v.a.shape[d], 1) - 1, stride if stride > 0 else -stride)
        if reach < 0 or reach > BV_MAX_SPAN - span:
            count = -1
            break
        span += reach
    if bv_product(count, v.a.itemsize) < 0:
        raise BufferError(f"the shape {v.shape} is negative, or overflows with strides {v.strides}")
    v.size = 0 if empty else count
    if v.size:
        bounds(v, &low, &high)
        if not 0 < low <= <uintptr_t>v.a.data < high:
            raise BufferError(f"{v.size} elements cannot lie at address {v.address:#x}")
    return v


cdef void bounds(BufferView v, uintptr_t *low, uintptr_t *high) noexcept:
    """The first byte that a view touches, and the one after its last. It must not be empty."""
    cdef ptrdiff_t below = v.a.bit_offset, above = v.a.bit_offset, reach
    cdef int d, shift = 3 if v.a.kind == BV_BIT else 0
    for d in range(v.a.ndim):
        reach = (v.a.shape[d] - 1) * v.a.strides[d]
        below += min(reach, 0)
        above += max(reach, 0)
    low[0] = <uintptr_t>v.a.data + <uintptr_t>(below >> shift)
    high[0] = <uintptr_t>v.a.data + <uintptr_t>((above >> shift) + v.a.itemsize)


cdef bint lies_within(BufferView v, uintptr_t start, uintptr_t nbytes) noexcept:
    cdef uintptr_t low, high
    if v.size == 0:
        return True
    bounds(v, &low, &high)
    return start <= low and high - start <= nbytes


cdef void advance(BufferView v, ptrdiff_t offset) noexcept:
    if v.a.kind == BV_BIT:
        offset += v.a.bit_offset
        v.a.bit_offset = offset & 7
        offset >>= 3
    v.a.data = <char *>(<uintptr_t>v.a.data + <uintptr_t>offset)


cdef bint is_contiguous(BufferView v) noexcept:
    cdef ptrdiff_t stride = v.a.itemsize
    cdef int d
    for d in range(v.a.ndim - 1, -1, -1):
        if v.a.shape[d] != 1 and v.a.strides[d] != stride:
            return v.size == 0
        stride *= v.a.shape[d]
    return True


cdef ptrdiff_t byte_count(BufferView v) noexcept:
    if v.a.kind == BV_BIT and v.size:
        return (v.a.bit_offset + v.size + 7) >> 3
    return v.size * v.a.itemsize


cdef tuple as_tuple(const ptrdiff_t *values, int count):
    return tuple([values[d] for d in range(count)])


cdef int check_unmoved(BufferView v) except -1:
    if v.storage is not None and <uintptr_t>v.storage.data_ptr() != v.storage_address:
        raise BufferError(
            "the tensor's memory has moved since it was viewed, as share_memory_() or resize_() "
            "moves it; call view(tensor) again"
        )
    return 0


cdef inline int check_readable(BufferView v) except -1:
    if v.device_type != CPU:
        refuse_device(v)
    return 0 if v.storage is None else check_unmoved(v)


cdef int refuse_device(BufferView v) except -1:
    raise BufferError(
        f"the memory is on {v.device}, which the host cannot read; "
        "bring it over first, as with view(v.torch().cpu())"
    )


cdef BufferView allocate(dtype, ptrdiff_t ndim, const ptrdiff_t *shape):
    """New, uninitialised memory in a shape that another view has already had checked."""
    cdef BufferView v = blank(dtype, ndim)
    cdef int d
    v.size = 1
    for d in range(ndim):
        v.a.shape[d] = shape[d]
        v.size *= shape[d]
    set_dense_strides(&v.a, v.a.strides)
    cdef ptrdiff_t nbytes = byte_count(v)
    v.resource = PyMem_RawMalloc(nbytes + 63)
    if v.resource == NULL:
        raise MemoryError(f"cannot allocate {nbytes} bytes")
    v.release = PyMem_RawFree
    v.a.data = <char *>v.resource + (-<uintptr_t>v.resource & 63)
    bv_advise_huge_pages(v.a.data, nbytes)
    return v


def empty(dtype, shape):
    """New, uninitialised memory."""
    cdef ptrdiff_t lengths[BV_MAX_DIMS]
    cdef ptrdiff_t d, nbytes = dtype.itemsize
    if len(shape) > BV_MAX_DIMS:
        raise BufferError(f"a view has 0 to {<int>BV_MAX_DIMS} dimensions, not {len(shape)}")
    for d in range(len(shape)):
        lengths[d] = shape[d]
        nbytes = bv_product(nbytes, lengths[d] or 1)
    if nbytes < 0:
        raise MemoryError(f"cannot allocate {dtype.name} of shape {tuple(shape)}")
    return allocate(dtype, len(shape), lengths)


def window(BufferView raw not None, dtype, shape, strides, offset):
    """A read-only view of part of `raw`, which is flat bytes."""
    cdef BufferView v = describe(
        raw.address, shape, strides, dtype, raw, True, offset=offset, within=(raw.address, raw.size)
    )
    v.storage, v.storage_address = raw.storage, raw.storage_address
    return v


def describe(address, shape, strides, dtype, owner, readonly, *, offset=0, within=None):
    """A view from plain facts. `offset` is in the strides' unit; `within` is (address, nbytes)."""
    cdef BufferView v = blank(dtype, len(shape))
    cdef int d
    if strides is not None and len(strides) != v.a.ndim:
        raise BufferError(f"the strides {strides} do not match the shape {shape}")
    try:
        v.a.data = <char *><uintptr_t>index(address)
        advance(v, index(offset))
        for d in range(v.a.ndim):
            v.a.shape[d] = index(shape[d])
            v.a.strides[d] = 0 if strides is None else index(strides[d])
    except OverflowError:
        raise BufferError(
            f"the address {address}, shape {shape} or strides {strides} overflow"
        ) from None
    if strides is None:
        set_dense_strides(&v.a, v.a.strides)
    v.owner, v.locked = owner, readonly
    seal(v)
    if within is not None and not lies_within(v, within[0], within[1]):
        raise BufferError(f"the shape {v.shape} reaches outside its buffer of {within[1]} bytes")
    return v


def attach(BufferView v not None, *, device=None, producer=None, storage=None):
    """Tell a view that has just been made where it is, and what stands behind it."""
    if device is not None:
        v.device_type, v.device_id = device
    if producer is not None:
        v._producer = producer
    if storage is not None:
        v.locked = False  # a tensor is writable, whichever DLPack it came through
        if v.size:
            v.storage, v.storage_address = storage, storage.data_ptr()
    return v


def require_host(BufferView v not None):
    """Raise `BufferError` unless the host may read the view now."""
    check_readable(v)
