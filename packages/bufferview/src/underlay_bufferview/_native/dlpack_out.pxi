# Making a DLPack capsule.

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
        _devices.check_stream(v.device_type, stream)
    if dl_device is not None and tuple(dl_device) != (v.device_type, v.device_id):
        raise BufferError(
            f"the memory is on {v.device}, and a view cannot move it to {_devices.name(*dl_device)}"
        )
    if v.a.kind == BV_OPAQUE:
        raise BufferError(f"DLPack has no {v.dtype} type; use v.cast('uint8') for the bytes")
    obstacle = dlpack_obstacle(v)
    if obstacle is None and v.locked and not versioned:
        obstacle = "the memory is read-only, which only DLPack 1.0 can say (max_version=(1, 0))"
    # Consumers pass None when their caller has asked for nothing, so it allows no copy.
    if _copying.must_copy(False if copy is None else copy, obstacle, "DLPack", "copy=True"):
        return to_capsule(unpacked_copy(v), versioned, COPIED)
    if v._producer is not None:
        v._producer.order_before(stream)
    return to_capsule(v, versioned, READ_ONLY if v.locked else 0)
