# cython: boundscheck=False, wraparound=False, auto_pickle=False, binding=False
"""The hot path: opens and closes spans, and hands them to each session that is recording.

The parts that it includes are one module so that the C compiler can inline them into each other.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memcpy, memset

from .layout cimport *

import sys
from collections import deque
from contextvars import ContextVar
from sys import modules
from threading import current_thread, get_ident, local, main_thread
from time import thread_time_ns
from weakref import ref

from .layout import OTHER_SPANS, PAUSED
from .storage import encode_line, with_checksum
from .values import MAX_TEXT, describe

cdef extern from "runtime.h":
    ctypedef struct ThreadState "PyThreadState":
        uint64_t id
        uint64_t context_ver

    ctypedef struct HeapBytes:
        int64_t used, free

    ThreadState* thread_state "PyThreadState_Get"()
    Py_ssize_t PyVectorcall_NARGS(size_t flagged_count)
    long long PyLong_AsLongLongAndOverflow(object number, int* overflow) except? -1
    void publish(uint64_t* place, uint64_t value)
    uint64_t observe(uint64_t* place)
    Py_ssize_t reference_count "Py_REFCNT"(object value)
    int64_t perf_counter()
    cpdef int64_t resident_bytes()
    void forget_resident()
    HeapBytes heap_bytes()
    int PyGC_Disable()
    int PyGC_Enable()
    void call_through(object cls, Py_ssize_t offset)
    int set_type_attribute(object cls, object name, object value) except -1

cdef enum:
    WATCH_CAPACITY = 32

MAX_WATCHED = WATCH_CAPACITY
# What is written in Python, by the modules above this one: sync, decorate and device.
callbacks = {}

include "tree.pxi"

cdef Tree tree = Tree()
cdef tuple writers = ()
cdef bint automatic = False  # whether any of them takes automatic spans and samples
cdef bint tracking = False  # whether any of them shows its open spans
cdef int64_t paused_until = 0  # no session has been paused since then
cdef object clock = None
cdef Py_ssize_t max_text = MAX_TEXT

# Each ancestor process counts the changes to its sessions in a word that we have mapped.
cdef bint stale = True
cdef int watched_count = 0
cdef uint64_t* watched[WATCH_CAPACITY]
cdef uint64_t[WATCH_CAPACITY] seen
cdef list watched_buffers = []
cdef int64_t look_again = 0  # when to look for a parent's first session, in a pool's worker

include "writer.pxi"
include "nesting.pxi"
include "frame.pxi"
include "span.pxi"
include "sampling.pxi"


cpdef inline int64_t now() except? -1:
    if clock is None:
        return perf_counter()
    return clock()


cdef inline int refresh() except -1:
    cdef bint changed = stale or (look_again and perf_counter() > look_again)
    cdef int index
    for index in range(watched_count):
        changed |= observe(watched[index]) != seen[index]
    return sync_sessions() if changed else 0


cdef int sync_sessions() except -1:
    callbacks["sync"]()
    return 0


cpdef inline bint recording() except -1:
    refresh()
    return len(writers) != 0


cpdef inline bint recording_automatically() except -1:
    refresh()
    return automatic


cdef inline str name_of(name):
    if type(name) is str:
        return <str>name
    text = getattr(name, "__span_name__", name)
    if not isinstance(text, str):
        raise TypeError(f"expected a str as the name, but got {type(name).__name__}")
    return str.__str__(text)


cdef inline bint is_plain(value) except -1:
    cdef int overflow = 0
    if type(value) is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow
    if type(value) is str:
        return len(<str>value) <= max_text
    return type(value) is float or type(value) is bool or value is None


cdef inline plain(value):
    return value if is_plain(value) else describe(value)


cdef dict plain_args(dict args):
    for value in args.values():
        if not is_plain(value):
            return {key: plain(value) for key, value in args.items()}
    return args


def add_point(int kind, name, value):
    """Record a counter or a marker now, and return the time."""
    text = name_of(name)
    cdef Writer writer
    cdef Stack stack
    cdef int64_t time = now()
    if recording():
        stack, value = current_stack(), plain(value)
        for writer in writers if stack.tree is tree else ():
            writer.header.end = max(writer.header.end, time)
            writer.detail(kind, time, (stack.thread or stack).lane, text, value)
    return time


def use_clock(function):
    """Take the time from `function` in place of `perf_counter_ns`, until it is None again."""
    global clock
    clock = function


def set_writers(tuple recording, list ancestors, bint paused, int64_t patience):
    """Record to these from now on, until an ancestor's (buffer, count) stops matching.

    `paused` says that some other session is paused. Unless `patience` is 0, sessions are also
    looked for after that many nanoseconds.
    """
    global writers, stale, watched_count, watched_buffers
    global automatic, tracking, paused_until, look_again
    if paused or paused_until == INT64_MAX:
        paused_until = INT64_MAX if paused else now()
    look_again = patience and perf_counter() + patience
    cdef bint any_automatic = any([writer.automatic for writer in recording])
    cdef bint any_tracking = any([(<Writer>writer).state != NULL for writer in recording])
    cdef int index
    cdef list addresses = [<size_t>address_of(buffer) for buffer, _ in ancestors]
    for index in range(min(len(ancestors), WATCH_CAPACITY)):
        watched[index], seen[index] = <uint64_t*><size_t>addresses[index], ancestors[index][1]
    watched_count, stale = min(len(ancestors), WATCH_CAPACITY), False
    automatic, tracking = any_automatic, any_tracking
    writers, watched_buffers = recording, ancestors


def forget():
    """Drop the paths, the open spans and the writers, and look for sessions at the next span."""
    global tree, writers, stale, cached_thread, cached_stack, spare, automatic, tracking
    global metering, next_burst
    fresh = Tree()
    forget_resident()
    automatic = tracking = metering = next_burst = 0
    writers, stale, cached_thread = (), True, 0
    tree = fresh
    cached_stack = spare = None
