# distutils: sources = src/underlay_bufferview/_kernels/avx2.c src/underlay_bufferview/_kernels/avx2_stats.c src/underlay_bufferview/_kernels/bits.c src/underlay_bufferview/_kernels/copy.c src/underlay_bufferview/_kernels/dispatch.c src/underlay_bufferview/_kernels/portable.c src/underlay_bufferview/_kernels/stats.c
# cython: auto_pickle=False, autotestdict=False, boundscheck=False, cdivision=True
# cython: wraparound=False
"""The native core. Its parts are compiled as one module, so that they call each other inline."""

include "_native/declarations.pxi"

from . import _copying, _dtypes

cdef object index, prod
from math import prod
from operator import index

cdef object BIT = _dtypes.named("bit"), BOOL = _dtypes.named("bool"), UINT8 = _dtypes.named("uint8")

bv_init()

include "_native/view.pxi"
include "_native/layout.pxi"
include "_native/elements.pxi"
include "_native/indexing.pxi"
include "_native/kernels.pxi"
include "_native/buffer_protocol.pxi"
include "_native/dlpack_in.pxi"
include "_native/dlpack_out.pxi"
include "_native/entry.pxi"
include "_native/builder.pxi"

# Last, since these build on the names above.
from . import _arrow_out, _devices, _encode, _interfaces, _numpy, _sources, _text, _torch
