# distutils: include_dirs = src/underlay_bufferview
# distutils: sources = src/underlay_bufferview/_kernels/avx2.c src/underlay_bufferview/_kernels/copy.c src/underlay_bufferview/_kernels/dispatch.c src/underlay_bufferview/_kernels/neon.c src/underlay_bufferview/_kernels/portable.c src/underlay_bufferview/_kernels/stats.c src/underlay_bufferview/_kernels/threads.c
# cython: auto_pickle=False, autotestdict=False, boundscheck=False, cdivision=True
# cython: wraparound=False
"""The native core. Its parts are compiled as one module, so that they call each other inline."""

include "declarations.pxi"

from . import devices, dtypes, encoding, formatting, threads

cdef object index, prod, SimpleNamespace
from math import prod
from operator import index
from types import SimpleNamespace

cdef object BIT = dtypes.named("bit"), BOOL = dtypes.named("bool"), UINT8 = dtypes.named("uint8")

bv_init()

include "view.pxi"
include "layout.pxi"
include "elements.pxi"
include "indexing.pxi"
include "operations.pxi"
include "buffer_protocol.pxi"
include "dlpack.pxi"
include "tensor.pxi"
include "entry.pxi"
include "builder.pxi"
