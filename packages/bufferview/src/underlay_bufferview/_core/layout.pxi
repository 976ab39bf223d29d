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
    v.a.data, v.handle = parent.a.data, parent.handle
    v.a.bit_offset = parent.a.bit_offset if v.a.kind == BV_BIT else 0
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


cdef BufferView allocate(BufferView v, const ptrdiff_t *shape):
    """Give a blank view this shape, and new, uninitialised memory."""
    cdef ptrdiff_t d, span = v.a.itemsize
    v.size = 1
    for d in range(v.a.ndim):
        span = bv_product(span, shape[d] or 1)
        if span < 0:
            raise MemoryError(f"cannot allocate {v.dtype} of shape {as_tuple(shape, v.a.ndim)}")
        v.a.shape[d] = shape[d]
        v.size *= shape[d]
    set_dense_strides(&v.a, v.a.strides)
    cdef ptrdiff_t nbytes = byte_count(v)
    v.resource, v.release = PyMem_RawMalloc(nbytes + 63), PyMem_RawFree
    if v.resource == NULL:
        raise MemoryError(f"cannot allocate {nbytes} bytes")
    v.a.data = <char *>v.resource + (-<uintptr_t>v.resource & 63)
    bv_advise_huge_pages(v.a.data, nbytes)
    return v


cpdef BufferView empty(dtype, shape):
    """New, uninitialised memory."""
    cdef BufferView v = blank(dtype, len(shape))
    for d in range(v.a.ndim):
        v.a.shape[d] = shape[d]
    return allocate(v, v.a.shape)


def describe(memory, shape, strides, dtype, owner, readonly, offset=0):
    """A view from plain facts. `offset` is in the strides' unit.

    `memory` is an address, or a contiguous view that the result must lie within.
    """
    cdef BufferView whole = memory if type(memory) is BufferView else None
    address = memory if whole is None else whole.address
    cdef BufferView v = blank(dtype, len(shape))
    cdef int d
    if strides is not None and len(strides) != v.a.ndim:
        raise BufferError(f"the strides {strides} do not match the shape {shape}")
    try:
        v.a.data = <char *><uintptr_t>index(address)
        bv_advance(&v.a, index(offset))
        for d in range(v.a.ndim):
            v.a.shape[d] = index(shape[d])
            v.a.strides[d] = 0 if strides is None else index(strides[d])
    except OverflowError:
        raise BufferError(
            f"the address {address}, shape {shape} or strides {strides} overflow"
        ) from None
    if strides is None:
        set_dense_strides(&v.a, v.a.strides)
    v.owner, v.locked = (owner, whole), readonly
    seal(v)
    if whole is None:
        return v
    if not lies_within(v, address, byte_count(whole)):
        raise BufferError(f"the shape {v.shape} reaches outside its buffer of {whole.nbytes} bytes")
    v.storage, v.storage_address = whole.storage, whole.storage_address
    return v


def attach(BufferView v not None, *, device=None, producer=None, storage=None, writable=False):
    """Tell a view that has just been made where it is, and what stands behind it."""
    if device is not None:
        v.device_type, v.device_id = device
    if producer is not None:
        v._producer = producer
    if storage is not None and v.size:
        v.storage, v.storage_address = storage, storage.data_ptr()
    if writable:
        v.locked = False
    return v


def require_host(BufferView v not None):
    """Raise `BufferError` unless the host may read the view now."""
    check_readable(v)
