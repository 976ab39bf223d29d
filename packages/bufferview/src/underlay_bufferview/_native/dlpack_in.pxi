# Taking a DLPack capsule.

cdef list dlpack_types = _dtypes.dlpack_table()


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
        claim(capsule, "dltensor", "used_dltensor")
        v.resource, v.release = legacy, release_legacy
    else:
        raise BufferError(
            f"expected an unused DLPack capsule, not {capsule!r}; each works once, so get another"
        )
    return v
