# The C that the core calls.

cimport cython
from cpython.buffer cimport (
    PyBUF_ANY_CONTIGUOUS, PyBUF_C_CONTIGUOUS, PyBUF_F_CONTIGUOUS, PyBUF_FORMAT, PyBUF_ND,
    PyBUF_RECORDS_RO, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_FillInfo, PyBuffer_IsContiguous,
    PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_RawFree, PyMem_RawMalloc
from cpython.number cimport PyNumber_AsSsize_t
from cpython.object cimport PyTypeObject
from cpython.pycapsule cimport (
    PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName,
)
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.sequence cimport PySequence_Fast, PySequence_Fast_ITEMS
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from cpython.tuple cimport PyTuple_GET_ITEM
from cpython.unicode cimport PyUnicode_AsUTF8
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset


cdef extern from "Python.h":
    void *Py_True
    void *Py_False
    int Py_IsInitialized() nogil
    ctypedef struct PyThreadState
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *) nogil


cdef extern from "_core/boxing.h":
    object bv_box(int, const char *)
    int bv_box_all(object, int, const char *, ptrdiff_t) except -1


cdef extern from "_core/platform.h" nogil:
    const ptrdiff_t BV_MAX_SPAN
    ptrdiff_t bv_product(ptrdiff_t, ptrdiff_t)
    bint bv_is_small(object)
    void bv_advise_huge_pages(char *, ptrdiff_t)


cdef extern from "_kernels/kernels.h" nogil:
    enum:
        BV_MAX_DIMS, BV_PIECE_BYTES
        BV_BIT, BV_BOOL, BV_INT8, BV_INT64, BV_UINT8, BV_UINT64, BV_FLOAT16, BV_BFLOAT16
        BV_COMPLEX32, BV_OPAQUE

    ctypedef struct bv_array:
        char *data
        ptrdiff_t *shape
        ptrdiff_t *strides
        ptrdiff_t itemsize
        int ndim, kind, swap, bit_offset

    ctypedef struct bv_summary:
        int64_t count, nan, posinf, neginf, zeros
        double min, max, mean, std
        uint64_t exact_min, exact_max

    int bv_kind(int, ptrdiff_t)
    bint bv_bit(const char *, ptrdiff_t)
    void bv_advance(bv_array *, ptrdiff_t)
    void bv_init()
    const char *bv_variant_name(int)
    void bv_use_variant(int)
    void bv_copy(char *, const ptrdiff_t *, const bv_array *, int)
    void bv_swap_bytes(char *, ptrdiff_t, int)
    void bv_unpack(char *, const ptrdiff_t *, const bv_array *)
    void bv_pack(char *, const char *, ptrdiff_t)
    void bv_stats(const bv_array *, bv_summary *, int)
