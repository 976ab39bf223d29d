# The class itself: its state, and a thin method for each thing that the other files do.

cdef enum:
    INLINE_DIMS = 4


@cython.final
@cython.freelist(16)
@cython.no_gc_clear
@cython.trashcan(True)  # views of arrays of views can chain to any depth
cdef class BufferView:
    """A typed, strided window on memory that something else owns, and that it keeps alive.

    Make one with `view`. It is indexed and sliced as a NumPy array is, and passes to any consumer
    of the buffer protocol, DLPack, the Arrow C interface or the CUDA array interface.

    >>> v = view(b"abcdef").reshape(2, 3)
    >>> v[1, ::-1].tolist(), v.dtype, v.readonly
    ([102, 101, 100], 'uint8', True)
    """

    cdef bv_array a
    cdef ptrdiff_t size
    cdef ptrdiff_t inline_dims[2 * INLINE_DIMS]
    cdef readonly object _type
    cdef bint locked
    cdef int device_type, device_id
    cdef char *handle  # where a device's `data` is no address, the object that it counts from
    cdef readonly object _producer  # what orders a device's streams
    cdef object storage  # a torch storage, and where its memory was
    cdef uintptr_t storage_address
    # What keeps the memory: `owner`, and in the first view made of it any one of the rest.
    cdef object owner
    cdef bint derived
    cdef Py_buffer buffer
    cdef void *resource
    cdef void (*release)(void *) noexcept
    cdef object __weakref__

    def __cinit__(self):
        # A valid empty view, whoever calls __new__.
        self.a.shape, self.a.strides = self.inline_dims, self.inline_dims + INLINE_DIMS
        self.a.ndim, self.a.kind, self.a.itemsize = 1, BV_UINT8, 1
        self._type, self.device_type = UINT8, CPU

    def __init__(self, *args, **kwargs):
        raise TypeError("make a BufferView with view(x) or BufferView.from_address(...)")

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)
        if self.release != NULL:
            self.release(self.resource)
        if self.a.shape != self.inline_dims:
            PyMem_Free(self.a.shape)

    @staticmethod
    def from_address(address, nbytes, dtype="uint8", *, owner, readonly=False):
        """A flat view of `nbytes` of host memory at `address`, which `owner` must keep valid.

        Nothing can check the address: a wrong one crashes, as it would in C.
        """
        raw = describe(address, (nbytes,), None, UINT8, owner, readonly)
        return recast(raw, dtypes.named(dtype))

    @property
    def shape(self):
        """The length of each axis."""
        return as_tuple(self.a.shape, self.a.ndim)

    @property
    def strides(self):
        """The bytes between neighbours on each axis; for `"bit"`, the bits."""
        return as_tuple(self.a.strides, self.a.ndim)

    @property
    def ndim(self):
        """The number of axes."""
        return self.a.ndim

    @property
    def dtype(self):
        """The name of the element type, such as `"bfloat16"`. Byte order shows in `format`."""
        return self._type.name

    @property
    def device(self):
        """Where the memory is, such as `"cpu"` or `"cuda:0"`."""
        return "cpu" if self.device_type == CPU else devices.name(self.device_type, self.device_id)

    @property
    def address(self):
        """The address of the first element."""
        return <uintptr_t>self.a.data

    @property
    def bit_offset(self):
        """For `"bit"`, which bit of the byte at `address` comes first, from 0 to 7; otherwise 0."""
        return self.a.bit_offset

    @property
    def readonly(self):
        """Whether the owner forbids writing."""
        return self.locked

    @property
    def contiguous(self):
        """Whether the elements lie in row-major order with no gaps."""
        return is_contiguous(self)

    @property
    def nbytes(self):
        """The bytes that the elements take, gaps aside; for `"bit"`, with those partly used."""
        return byte_count(self)

    @property
    def size_bytes(self):
        """`nbytes`, under nanoarrow's name."""
        return byte_count(self)

    @property
    def itemsize(self):
        """The bytes in one element; 1 for `"bit"`."""
        return self.a.itemsize

    @property
    def format(self):
        """The type as the buffer protocol writes it, or `None` if it cannot."""
        return self._type.format

    @property
    def n_elements(self):
        """The number of elements on all axes together."""
        return self.size

    @property
    def element_size_bits(self):
        """The bits in one element."""
        return 1 if self.a.kind == BV_BIT else 8 * <object>self.a.itemsize

    @property
    def data_type(self):
        """nanoarrow's name for the type, such as `"double"`, or `None` if Arrow lacks it."""
        return self._type.data_type

    @property
    def data_type_id(self):
        """nanoarrow's number for the type, or `None` if Arrow has no such type."""
        return dtypes.ARROW_IDS.get(self._type.data_type)

    def __len__(self):
        if self.a.ndim == 0:
            raise TypeError("a 0-d view has no length; read its value with v[()]")
        return self.a.shape[0]

    def __getitem__(self, key):
        if type(key) is int and self.a.ndim == 1:
            return read(self, position(key, self.a.shape[0]) * self.a.strides[0])
        return subscript(self, key)

    def __iter__(self):
        return iterate(self, 0, len(self), self.a.ndim > 1)

    def __repr__(self):
        return formatting.view_repr(self)

    def tolist(self):
        """The values as nested lists of Python objects; for a 0-d view, the value itself."""
        check_readable(self)
        return listed(self, 0, 0) if self.a.ndim else read(self, 0)

    def element(self, i):
        """The value at position `i` in row-major order, whatever the number of dimensions."""
        return read(self, flat_offset(self, position(i, self.size)))

    def elements(self, offset=0, length=None):
        """An iterator over `length` values (or all the rest) from `offset`, in row-major order."""
        length = range_length(offset, length, self.size)
        return iterate(self, offset, index(offset) + length, False)

    def reshape(self, *shape):
        """The same elements in a new shape, where one length may be -1.

        Raises `BufferError` if no strides can express it.
        """
        if len(shape) == 1 and hasattr(shape[0], "__iter__"):
            return reshaped(self, shape[0])
        return reshaped(self, shape)

    def cast(self, dtype):
        """The same bytes as another type, in native order. A new item size rescales the last axis.

        >>> view(bytes([0x80, 0x3F])).cast("bfloat16").tolist()
        [1.0]
        """
        new = dtypes.named(dtype)
        return self if new.name == self._type.name else recast(self, new)

    def copy(self):
        """A writable, contiguous, 64-byte-aligned copy, in native byte order."""
        return copied(self)

    def copy_into(self, dest):
        """Copy the values into `dest`, which may overlap them. Returns the number of bytes.

        `dest` is anything that `view` takes, and writable. Either it has this type and shape, in
        any layout, or it is a flat, contiguous buffer of this type or of bytes, and large enough.
        """
        return copy_to(self, view_of(dest))

    def unpack_bits(self, offset=0, length=None):
        """A new `"bool"` view with a byte for each of `length` bits from `offset`, lowest first.

        >>> view(bytes([0b0110])).unpack_bits(0, 4).tolist()
        [False, True, True, False]
        """
        return unpacked_copy(bit_range(self, offset, length))

    def unpack_bits_into(self, dest, offset=0, length=None, dest_offset=0):
        """As `unpack_bits`, into a flat buffer of bools or bytes. Returns the number written."""
        return unpack_to(bit_range(self, offset, length), view_of(dest), dest_offset)

    def stats(self):
        """The `BufferStats` of the values, in one pass and with no temporary array.

        >>> view(bytes([0, 2, 4, 6])).stats().mean
        3.0
        """
        return measured(self)

    def numpy(self, *, copy=False):
        """A NumPy array on this memory. bfloat16 and float8 need `ml_dtypes`.

        `copy=False` shares memory or raises `BufferError`, `None` copies only if it must, and
        `True` always copies.
        """
        return converters.numpy.export(self, copy)

    def torch(self, *, copy=False, allow_readonly=False):
        """A torch tensor on this memory; `copy` is as for `numpy`.

        torch has no read-only tensors, so read-only memory is shared only with
        `allow_readonly=True`: your promise that nothing will write to the tensor.
        """
        return converters.torch.export(self, copy, allow_readonly)

    def arrow(self, *, copy=False):
        """A pyarrow array on this memory; `copy` is as for `numpy`.

        Two dimensions give a fixed-size list array, and more a fixed-shape tensor array.
        """
        return converters.arrow.to_pyarrow(self, copy)

    def __getbuffer__(self, Py_buffer *out, int flags):
        fill_buffer(self, out, flags)

    def __array__(self, dtype=None, copy=None):
        return converters.numpy.as_array(self, dtype, copy)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return export_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self):
        return self.device_type, self.device_id

    def __arrow_c_array__(self, requested_schema=None):
        return converters.arrow.to_capsules(self, requested_schema)

    @property
    def __cuda_array_interface__(self):
        if self.device_type != CUDA and self.device_type != CUDA_MANAGED:
            raise AttributeError(f"a view of {self.device} memory has no __cuda_array_interface__")
        check_unmoved(self)
        return converters.interface.cuda_interface(self)

    def __cache_key__(self):
        return self._type.name, self.shape, to_bytes(self)


# A cache key holds the name of the class, so that name does not follow this module's.
(<PyTypeObject *>BufferView).tp_name = "underlay_bufferview._core.BufferView"
