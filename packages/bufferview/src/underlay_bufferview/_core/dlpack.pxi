# DLPack capsules, in and out.

cdef enum:  # device types
    CPU = 1, CUDA = 2, CUDA_HOST = 3, ROCM = 10, ROCM_HOST = 11, CUDA_MANAGED = 13, ONE_API = 14

cdef enum:  # flags
    READ_ONLY = 1, COPIED = 2

# The structures of DLPack 1.3, laid out as its ABI fixes them.
cdef struct DLTensor:
    void *data
    int32_t device_type, device_id, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t *shape
    int64_t *strides
    uint64_t byte_offset

cdef struct DLLegacy:
    DLTensor tensor
    void *context
    void (*deleter)(DLLegacy *) noexcept

cdef struct DLVersioned:
    uint32_t major, minor
    void *context
    void (*deleter)(DLVersioned *) noexcept
    uint64_t flags
    DLTensor tensor

cdef struct DLExchange:
    uint32_t major, minor
    void *unused[4]
    int (*describe)(void *, DLTensor *) except -1  # may be NULL

cdef list dlpack_types = dtypes.dlpack_table()


cdef BufferView import_tensor(const DLTensor *t):
    """A view with the tensor's layout, and no owner yet."""
    cdef int d
    dtype = None
    if t.lanes == 1 and t.bits % 8 == 0 and t.code < 16 and t.bits <= 128:
        dtype = dlpack_types[17 * t.code + t.bits // 8]
    if dtype is None:
        raise BufferError(
            f"the DLPack type with code {t.code}, {t.bits} bits and {t.lanes} lanes is not "
            "supported; view it as bytes in its own library first"
        )
    cdef BufferView v = blank(dtype, t.ndim)
    if t.ndim and t.shape == NULL:
        raise BufferError(f"the DLPack tensor has {t.ndim} dimensions and no shape")
    for d in range(t.ndim):
        v.a.shape[d] = t.shape[d] if t.shape[d] <= BV_MAX_SPAN else -1
        v.a.strides[d] = 0 if t.strides == NULL else scaled(t.strides[d], v.a.itemsize)
    if t.strides == NULL:  # allowed before DLPack 1.2
        set_dense_strides(&v.a, v.a.strides)
    if t.device_type not in (CPU, CUDA_HOST, ROCM_HOST):  # pinned memory is host memory
        v.device_type, v.device_id = t.device_type, t.device_id
    if v.device_type not in (CPU, CUDA, CUDA_MANAGED, ROCM, ONE_API):
        v.handle = <char *>t.data
    if <uintptr_t>t.data + t.byte_offset < t.byte_offset or t.byte_offset > <uint64_t>BV_MAX_SPAN:
        raise BufferError(f"the DLPack byte offset {t.byte_offset} overflows")
    if t.data != NULL:
        v.a.data = <char *>(<uintptr_t>t.data + t.byte_offset)
    return seal(v)


cdef void release_versioned(void *managed) noexcept:
    if (<DLVersioned *>managed).deleter != NULL:
        (<DLVersioned *>managed).deleter(<DLVersioned *>managed)


cdef void release_legacy(void *managed) noexcept:
    if (<DLLegacy *>managed).deleter != NULL:
        (<DLLegacy *>managed).deleter(<DLLegacy *>managed)


cdef int claim(capsule, const char *name, const char *used) except -1:
    # Checked again here, since another thread can have run while the view was made.
    if not PyCapsule_IsValid(capsule, name):
        raise BufferError("another thread has just used this DLPack capsule")
    return PyCapsule_SetName(capsule, used)


def from_capsule(capsule):
    """A view that takes the tensor over. A capsule that is refused is left as it was."""
    cdef BufferView v
    cdef DLVersioned *versioned
    cdef DLLegacy *legacy
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        versioned = <DLVersioned *>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if versioned.major != 1:
            raise BufferError(f"the capsule is DLPack {versioned.major}; only version 1 is known")
        v = import_tensor(&versioned.tensor)
        v.locked = versioned.flags & READ_ONLY
        claim(capsule, "dltensor_versioned", "used_dltensor_versioned")
        v.resource, v.release = versioned, release_versioned
    elif PyCapsule_IsValid(capsule, "dltensor"):
        legacy = <DLLegacy *>PyCapsule_GetPointer(capsule, "dltensor")
        v = import_tensor(&legacy.tensor)
        # It has no flag for this, and only this module is known to refuse read-only memory.
        v.locked = legacy.deleter != delete_legacy
        claim(capsule, "dltensor", "used_dltensor")
        v.resource, v.release = legacy, release_legacy
    else:
        raise BufferError(
            f"expected an unused DLPack capsule, not {capsule!r}; each works once, so get another"
        )
    return v


cdef void drop(void *managed, void *context) noexcept nogil:
    # A consumer may call this from any thread, even once the interpreter has gone.
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>context)
    free(managed)


cdef void delete_versioned(DLVersioned *managed) noexcept nogil:
    drop(managed, managed.context)


cdef void delete_legacy(DLLegacy *managed) noexcept nogil:
    drop(managed, managed.context)


cdef void destroy_capsule(capsule) noexcept:
    # A consumer renames the capsule when it takes the tensor over.
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        release_versioned(PyCapsule_GetPointer(capsule, "dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, "dltensor"):
        release_legacy(PyCapsule_GetPointer(capsule, "dltensor"))


def dlpack_obstacle(BufferView v not None):
    """Why DLPack cannot safely share this layout, which a copy would mend; or None."""
    cdef int d
    if v.a.kind == BV_BIT:
        return "the bools are packed as bits"
    if v.size == 0:
        return None
    if v.a.swap:
        return "the bytes are not in native order"
    for d in range(v.a.ndim):
        if v.a.shape[d] > 1 and v.a.strides[d] < 0:
            return "a stride is negative, which would abort torch"
        if v.a.shape[d] > 1 and v.a.strides[d] % v.a.itemsize:
            return "a stride is not a multiple of the item size"
    if (<uintptr_t>v.a.data - <uintptr_t>v.handle) % v.a.itemsize:
        return "the address is not aligned to the item size"
    return None


def to_capsule(BufferView v not None, bint versioned, uint64_t flags=0):
    """A capsule for a view that has a DLPack type and no obstacle."""
    cdef int d, ndim = v.a.ndim
    cdef DLTensor t
    check_unmoved(v)
    t.code, t.bits, t.lanes = v._type.code, 8 * v.a.itemsize, 1
    cdef char *block = <char *>malloc(sizeof(DLVersioned) + 2 * ndim * sizeof(int64_t))
    if block == NULL:
        raise MemoryError
    t.data = v.a.data if v.handle == NULL else v.handle
    t.byte_offset = <uintptr_t>v.a.data - <uintptr_t>t.data
    t.device_type, t.device_id, t.ndim = v.device_type, v.device_id, ndim
    t.shape = <int64_t *>(block + sizeof(DLVersioned))
    t.strides = t.shape + ndim
    for d in range(ndim):
        # A stride that is never stepped along may be anything, but consumers still check it.
        t.shape[d], t.strides[d] = v.a.shape[d], max(v.a.strides[d] // v.a.itemsize, 0)
    Py_INCREF(v)
    if versioned:
        (<DLVersioned *>block)[0] = DLVersioned(1, 3, <void *>v, delete_versioned, flags, t)
        return PyCapsule_New(block, "dltensor_versioned", destroy_capsule)
    (<DLLegacy *>block)[0] = DLLegacy(t, <void *>v, delete_legacy)
    return PyCapsule_New(block, "dltensor", destroy_capsule)


cdef object export_dlpack(BufferView v, stream, max_version, dl_device, copy):
    cdef bint versioned = max_version is not None and max_version[0] >= 1
    if stream is not None:
        devices.check_stream(v.device_type, stream)
    if dl_device is not None and tuple(dl_device) != (v.device_type, v.device_id):
        raise BufferError(
            f"the memory is on {v.device}, and a view cannot move it to {devices.name(*dl_device)}"
        )
    if v.a.kind == BV_OPAQUE:
        raise BufferError(f"DLPack has no {v.dtype} type; use v.cast('uint8') for the bytes")
    obstacle = dlpack_obstacle(v)
    if obstacle is None and v.locked and not versioned:
        obstacle = "the memory is read-only, which only DLPack 1.0 can say (max_version=(1, 0))"
    # Consumers pass None when their caller has asked for nothing, so it allows no copy.
    if must_copy(False if copy is None else copy, obstacle, "DLPack", "copy=True"):
        return to_capsule(unpacked_copy(v), versioned, COPIED)
    if v._producer is not None:
        v._producer.order_before(stream)
    return to_capsule(v, versioned, READ_ONLY if v.locked else 0)
