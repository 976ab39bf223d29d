# The bytes of a record file, as docs/profiling/format.md gives them. `layout.py` is the same
# for the Python side.

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

cdef enum:
    SPANS = 1
    DETAILS = 2
    TALLIES = 3
    TEXT = 4
    SAMPLES = 5
    STATE = 6

cdef enum:
    FAILED = 1
    RECURSIVE = 2

cdef enum:
    ARGUMENT = 1
    COUNTER = 2
    MARKER = 3

cdef enum:
    NONE = 0
    BOOL = 1
    INT = 2
    FLOAT = 3
    STRING = 4

cdef enum:
    ID_COUNT = 65536  # paths and lanes have 16-bit ids
    BUCKET_COUNT = 1888
    OPEN_SPAN_COUNT = 240

cdef struct FileHeader:
    char[8] magic
    uint64_t version
    int64_t length
    int64_t end
    int64_t covered
    int64_t paused
    int64_t dropped
    int64_t lost

cdef struct ChunkHeader:
    uint32_t kind
    uint32_t size
    uint64_t used  # the low half, and its complement in the high half, so one store commits both
    char[48] padding

cdef struct SpanRecord:
    int64_t start
    int64_t duration
    int64_t self_time
    uint16_t path
    uint16_t lane
    uint16_t flags
    uint16_t check

cdef struct TallyRecord:
    int64_t path
    int64_t calls
    int64_t total
    int64_t self_time
    int64_t shortest
    int64_t longest
    int64_t errors
    int64_t recursive

cdef struct SampleRecord:
    int64_t path
    int64_t stack
    int64_t time
    int64_t growth

cdef struct OpenSpan:
    int64_t start
    uint64_t place  # the path, and the lane above it; 0 while the slot is free

cdef struct State:
    int64_t heartbeat
    int64_t resident
    int64_t gpu
    int64_t stack
    int64_t stack_time
    int64_t exited
    OpenSpan[OPEN_SPAN_COUNT] spans


cdef inline uint64_t last_word(uint64_t a, uint64_t b, uint64_t c, uint64_t low) noexcept nogil:
    """The fourth word of a 32-byte record: 48 bits of data under a 16-bit check of it all."""
    cdef uint64_t mixed = (
        a * 0x9E3779B97F4A7C15ULL + b * 0xC2B2AE3D27D4EB4FULL + c * 0xD6E8FEB86659FD93ULL
        + (low + 1) * 0xA0761D6478BD642FULL
    )
    return low | (mixed & 0xFFFF000000000000ULL)


cdef inline int bucket_of(int64_t duration) noexcept nogil:
    """32 buckets to each doubling, so a bucket's middle is within 1.6% of all that it holds."""
    cdef int shift = 0
    while duration >= 64:
        duration >>= 1
        shift += 1
    return shift * 32 + <int>duration
