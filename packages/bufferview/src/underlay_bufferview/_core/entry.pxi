# view(): short cuts for plain arrays and tensors. Everything else goes to a converter.

cdef object converters = None
cdef object ndarray_type = None
cdef object tensor_type = None
cdef const DLExchange *tensor_exchange = NULL
# NumPy dtype -> (that very object, our type): dtypes can be equal and yet mean different things.
cdef dict numpy_types = {}
cdef tuple last_numpy_type = (None, None)


def register_converters(functions):
    """Hand the core the functions that know other libraries, which it never imports."""
    global converters
    converters = functions


def learn_ndarray_type(cls):
    """From now on, give NumPy's array type its short cut."""
    global ndarray_type
    ndarray_type = cls


def learn_tensor_type(cls):
    """From now on, give torch's tensor type its short cut, if this torch has the C interface."""
    global tensor_type, tensor_exchange
    cdef const DLExchange *exchange
    capsule = getattr(cls, "__dlpack_c_exchange_api__", None)
    if PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        exchange = <DLExchange *>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        if exchange.major == 1 and exchange.describe != NULL:
            tensor_type, tensor_exchange = cls, exchange


cdef BufferView import_ndarray(array):
    global last_numpy_type
    cdef tuple known = last_numpy_type
    dtype = array.dtype
    if known[0] is not dtype:
        known = numpy_types.get(dtype)
        if known is None or known[0] is not dtype:
            if len(numpy_types) > 256:
                numpy_types.clear()
            known = numpy_types[dtype] = dtype, converters.numpy_element_type(dtype)
        last_numpy_type = known
    return import_buffer(array, known[1])


cdef BufferView import_plain_tensor(tensor):
    """An ordinary CPU tensor, or None for any that a converter must look at."""
    cdef DLTensor t
    cdef BufferView v
    try:
        # The C interface makes none of these checks.
        if tensor.requires_grad:
            return None
        storage = tensor.untyped_storage()
        tensor_exchange.describe(<void *>tensor, &t)
        v = import_tensor(&t)
        if v.device_type != CPU or v.size == 0:
            return None
        v.storage_address = storage.data_ptr()
        if v.storage_address == 0 or not lies_within(v, v.storage_address, storage.nbytes()):
            return None
        if storage.resizable():
            if v.a.kind >= BV_BFLOAT16 and v.a.kind <= BV_COMPLEX32:
                return None
            tensor.numpy()  # fixes the storage's size, and refuses both of the lazy bits
        elif tensor.is_neg() or (v.a.kind >= BV_COMPLEX32 and tensor.is_conj()):
            return None
    except Exception:
        return None
    # Not the tensor, which can be pointed at another storage.
    v.storage = storage
    return v


cdef BufferView view_of(source):
    cdef BufferView v
    cdef object cls = type(source)
    if cls is ndarray_type:
        return import_ndarray(source)
    if cls is tensor_type:
        v = import_plain_tensor(source)
        if v is not None:
            return v
    elif cls is BufferView:
        return <BufferView>source
    elif cls is bytes or cls is bytearray or cls is memoryview:
        return import_buffer(source, None)
    return converters.import_any(source)


def view(x, /):
    """A `BufferView` of the memory of `x`, never a copy.

    `x` is a torch tensor, a NumPy or Arrow array, a DLPack capsule, or any object with the buffer
    protocol, `__dlpack__`, `__array_interface__`, `__cuda_array_interface__` or
    `__arrow_c_array__`. If the memory alone does not hold its values (it has a mask, nulls or a
    lazy sign), or it needs a gradient, `BufferError` names the call that resolves that.

    As after `Tensor.numpy()`, the storage of a CPU tensor can no longer grow.

    >>> import array
    >>> view(array.array("f", [1, 2, 3]))
    <BufferView float32[3] cpu: 1.0, 2.0, 3.0>
    """
    return view_of(x)
