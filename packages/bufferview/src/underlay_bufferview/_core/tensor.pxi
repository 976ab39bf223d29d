# The short cut for plain CPU tensors. `_libraries/torch.py` turns it on, and handles all others.

cdef struct TorchOffsets:  # see `_libraries/torch_internals.py`
    ptrdiff_t impl, autograd, keys, address, nbytes, resizable

cdef object tensor_type = None, storage_type = None, storage_of = None
cdef const DLExchange *tensor_exchange = NULL
cdef TorchOffsets torch_at
cdef uint64_t plain_keys


def learn_tensor_type(cls, storage_cls, internals):
    """From now on, give torch's tensor type its short cut, if this torch has the C interface."""
    global tensor_type, tensor_exchange, storage_type, storage_of, torch_at, plain_keys
    cdef const DLExchange *exchange
    capsule = getattr(cls, "__dlpack_c_exchange_api__", None)
    if PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        exchange = <DLExchange *>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        if exchange.major == 1 and exchange.describe != NULL:
            if internals is not None:
                torch_at, plain_keys = internals[0]._asdict(), internals[1]
            storage_type = None if internals is None else storage_cls
            tensor_type, tensor_exchange, storage_of = cls, exchange, cls.untyped_storage


cdef inline char *impl_of(torch_object) noexcept:
    return (<char **>(<char *><void *>torch_object + torch_at.impl))[0]


cdef inline uint64_t word(const char *at) noexcept:
    return (<const uint64_t *>at)[0]


cdef inline bint is_only_memory(tensor) except -1:
    """Whether it has no gradient and no lazy bit, which the C interface does not check."""
    cdef bint known = storage_type is not None
    if (not known or word(impl_of(tensor) + torch_at.autograd)) and tensor.requires_grad:
        return False
    if known and word(impl_of(tensor) + torch_at.keys) == plain_keys:
        return True
    return not (tensor.is_neg() or tensor.is_conj())


cdef BufferView import_plain_tensor(tensor):
    """An ordinary CPU tensor, or None for any that a converter must look at."""
    cdef DLTensor t
    cdef BufferView v
    cdef char *impl = NULL
    cdef ptrdiff_t nbytes
    try:
        if not is_only_memory(tensor):
            return None
        storage = storage_of(tensor)
        tensor_exchange.describe(<void *>tensor, &t)
        v = import_tensor(&t)
        if v.device_type != CPU or v.size == 0:
            return None
        if type(storage) is storage_type:
            impl = impl_of(storage)
            v.storage_address = word(impl + torch_at.address)
            nbytes = <ptrdiff_t>word(impl + torch_at.nbytes)  # negative if it is symbolic
        else:
            v.storage_address, nbytes = storage.data_ptr(), storage.nbytes()
        if v.storage_address == 0 or nbytes < 0 or not lies_within(v, v.storage_address, nbytes):
            return None
        # Either way, the storage can no longer be resized.
        if impl != NULL:
            impl[torch_at.resizable] = False
        elif storage.resizable():
            tensor.numpy()
    except Exception:
        return None
    # Not the tensor, which can be pointed at another storage.
    v.storage = storage
    return v
