# view(): short cuts for plain arrays and tensors. Everything else goes to a converter.

cdef object converters = SimpleNamespace()
cdef object ndarray_type = None
# NumPy dtype -> (that very object, our type): dtypes can be equal and yet mean different things.
cdef dict numpy_types = {}
cdef tuple last_numpy_type = (None, None)


def register_converters(**named):
    """Hand the core what knows other libraries, which it never imports."""
    vars(converters).update(named)


def learn_ndarray_type(cls):
    """From now on, give NumPy's array type its short cut."""
    global ndarray_type
    ndarray_type = cls


cdef BufferView import_ndarray(array):
    global last_numpy_type
    cdef tuple known = last_numpy_type
    dtype = array.dtype
    if known[0] is not dtype:
        known = numpy_types.get(dtype)
        if known is None or known[0] is not dtype:
            if len(numpy_types) > 256:
                numpy_types.clear()
            known = numpy_types[dtype] = dtype, converters.numpy.element_type(dtype)
        last_numpy_type = known
    return from_buffer(array, known[1])


cdef BufferView view_of(source, copy=False):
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
        return from_buffer(source, None)
    return converters.import_any(source, copy)


def view(x, /, *, copy=False):
    """A `BufferView` of the memory of `x`.

    `x` is a torch tensor, a NumPy or Arrow array, a pandas or polars Series, a DLPack capsule, or
    any object with the buffer protocol, `__dlpack__`, `__array_interface__`,
    `__cuda_array_interface__` or Arrow's C interface. If the memory alone does not hold its values
    (it has a mask, nulls or a lazy sign), or it needs a gradient, `BufferError` names the call that
    resolves that.

    An Arrow column of several chunks is refused, unless `copy=None` allows them to be joined in a
    copy. `copy=True` always copies.

    As after `Tensor.numpy()`, the storage of a CPU tensor can no longer grow.

    >>> import array
    >>> view(array.array("f", [1, 2, 3]))
    <BufferView float32[3] cpu: 1.0, 2.0, 3.0>
    """
    if copy is False:
        return view_of(x)
    return copied(view_of(x, copy)) if must_copy(copy, None, "") else view_of(x, copy)
