# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""The loops over every record of a profile: checking, adding up, ranking and laying out.

A span record whose path is 0 is void, and each loop passes over it.
"""

from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memset

from .._recording.layout cimport *

from array import array
from heapq import heappush, heapreplace

cdef int64_t TIME_LIMIT = 1LL << 61


cdef Py_ssize_t records_of(const unsigned char[::1] chunk, const SpanRecord** first) except -1:
    if chunk.shape[0]:
        first[0] = <const SpanRecord*>&chunk[0]
    return chunk.shape[0] // 32


def void_damaged(unsigned char[::1] chunk):
    """Zero each 32-byte record that fails its check, and return how many did."""
    cdef Py_ssize_t index, damaged = 0
    cdef uint64_t* words
    for index in range(chunk.shape[0] // 32):
        words = <uint64_t*>&chunk[index * 32]
        if words[3] != last_word(words[0], words[1], words[2], words[3] & 0xFFFFFFFFFFFFULL):
            memset(words, 0, 32)
            damaged += 1
    return damaged


def void_invalid(unsigned char[::1] chunk, paths, lanes):
    """Zero each span with impossible times or an unknown path or lane, and return how many."""
    cdef Py_ssize_t index, invalid = 0
    cdef SpanRecord* span
    cdef const unsigned char[::1] has_path = paths, has_lane = lanes
    assert has_path.shape[0] == has_lane.shape[0] == ID_COUNT
    for index in range(chunk.shape[0] // 32):
        span = <SpanRecord*>&chunk[index * 32]
        if span.path and not (
            has_path[span.path] and has_lane[span.lane] and -TIME_LIMIT < span.start < TIME_LIMIT
            and 0 <= span.self_time <= span.duration < TIME_LIMIT
        ):
            memset(span, 0, 32)
            invalid += 1
    return invalid


def add_up(list chunks, Py_ssize_t last_path, int64_t since=INT64_MIN, int64_t until=INT64_MAX):
    """A row like a tally's for each path that has spans between those times."""
    cdef const SpanRecord* spans = NULL
    cdef const SpanRecord* span
    cdef TallyRecord* sums
    cdef Py_ssize_t index
    cdef int64_t[::1] table = array("q", [0]) * (8 * (last_path + 1))
    for chunk in chunks:
        for index in range(records_of(chunk, &spans)):
            span = &spans[index]
            if 0 < span.path <= last_path and since <= span.start <= until - span.duration:
                sums = <TallyRecord*>&table[8 * span.path]
                sums.shortest = min(sums.shortest, span.duration) if sums.calls else span.duration
                sums.longest = max(sums.longest, span.duration)
                sums.path = span.path
                sums.calls += 1
                sums.total += span.duration
                sums.self_time += span.self_time
                sums.errors += span.flags & FAILED
                if span.flags & RECURSIVE:
                    sums.recursive += span.duration
    return [
        tuple(table[8 * index : 8 * index + 8])
        for index in range(last_path + 1)
        if table[8 * index]
    ]


def gather(
    list chunks, const int32_t[::1] groups, int64_t[::1] cursors, int64_t[::1] out, bint starts
):
    """Copy each span's duration or start to `out`, at the cursor of its path's group, if any."""
    cdef const SpanRecord* spans = NULL
    cdef const SpanRecord* span
    cdef Py_ssize_t index, group
    for chunk in chunks:
        for index in range(records_of(chunk, &spans)):
            span = &spans[index]
            group = groups[span.path] if span.path < groups.shape[0] else -1
            if 0 <= group < cursors.shape[0] and 0 <= cursors[group] < out.shape[0]:
                out[cursors[group]] = span.start if starts else span.duration
                cursors[group] += 1


def nth_smallest(int64_t[::1] values, Py_ssize_t n):
    """Quickselect, which reorders `values`."""
    cdef Py_ssize_t low = 0, high = values.shape[0] - 1, left, right
    cdef uint64_t random = 1
    cdef int64_t pivot
    if not 0 <= n <= high:
        raise IndexError(n)
    while low < high:
        random = random * 6364136223846793005ULL + 1442695040888963407ULL
        pivot = values[low + <Py_ssize_t>((random >> 16) % <uint64_t>(high - low + 1))]
        left, right = low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        if n <= right:
            high = right
        elif n >= left:
            low = left
        else:
            break
    return values[n]


def histogram(const int64_t[::1] values, weighted):
    """(middle, count) for each bucket in use, in order. `weighted` has (value, count) pairs."""
    cdef int64_t[BUCKET_COUNT] counts
    cdef Py_ssize_t index, shift
    memset(counts, 0, sizeof(counts))
    for index in range(values.shape[0]):
        counts[bucket_of(max(values[index], 0))] += 1
    for value, count in weighted:
        counts[bucket_of(max(value, 0))] += <int64_t>count
    buckets = []
    for index in range(BUCKET_COUNT):
        if counts[index]:
            shift = max(index // 32 - 1, 0)
            middle = (<int64_t>(index - 32 * shift) << shift) + ((1LL << shift) >> 1)
            buckets.append((middle, counts[index]))
    return buckets


cdef struct Placed:
    const SpanRecord* span
    int64_t start
    int64_t index
    uint32_t lane
    uint32_t spill
    uint32_t depth


cdef int by_place(const void* first, const void* second) noexcept nogil:
    cdef const Placed* a = <const Placed*>first
    cdef const Placed* b = <const Placed*>second
    if a.lane != b.lane:
        return -1 if a.lane < b.lane else 1
    if a.spill != b.spill:
        return -1 if a.spill < b.spill else 1
    if a.start != b.start:
        return -1 if a.start < b.start else 1
    if a.span.duration != b.span.duration:
        return -1 if a.span.duration > b.span.duration else 1
    return -1 if a.index > b.index else 1  # a parent is recorded after its children


cdef bint nest(Placed* placed, Py_ssize_t count) except -1:
    """Give each span its depth, or a spill lane if it would cross another. True if any did."""
    cdef int64_t[::1] ends = array("q", [0]) * (count + 1)
    cdef Py_ssize_t index, depth = 0
    cdef int64_t end
    cdef bint spilled = False
    cdef list spills = []
    for index in range(count):
        if index and placed[index].lane != placed[index - 1].lane:
            depth, spills = 0, []
        end = placed[index].start + placed[index].span.duration
        while depth and ends[depth - 1] <= placed[index].start:
            depth -= 1
        if not depth or end <= ends[depth - 1]:
            placed[index].depth, ends[depth] = depth, end
            depth += 1
        elif spills and spills[0][0] <= placed[index].start:
            placed[index].spill = spills[0][1]
            heapreplace(spills, (end, placed[index].spill))
        else:
            placed[index].spill, spilled = len(spills) + 1, True
            heappush(spills, (end, placed[index].spill))
    return spilled


def lay_out(list chunks, int64_t shift, const uint32_t[::1] names):
    """One process's spans in the timeline's order.

    Returns its columns by name, `index` being each span's place in `chunks`, and for each run of
    spans that share a band, (lane, spill, count, levels).
    """
    cdef const SpanRecord* spans = NULL
    cdef Py_ssize_t index, count = 0, seen = 0
    cdef Py_ssize_t capacity = sum([len(chunk) for chunk in chunks]) // 32 + 1
    cdef Placed* placed = <Placed*>malloc(capacity * sizeof(Placed))
    if placed == NULL:
        raise MemoryError
    try:
        for chunk in chunks:
            for index in range(records_of(chunk, &spans)):
                if 0 < spans[index].path < names.shape[0]:
                    placed[count] = Placed(
                        &spans[index], spans[index].start + shift, seen, spans[index].lane, 0, 0
                    )
                    count += 1
                seen += 1
        qsort(placed, count, sizeof(Placed), by_place)
        if nest(placed, count):
            qsort(placed, count, sizeof(Placed), by_place)
        return columns_of(placed, count, names), bands_of(placed, count)
    finally:
        free(placed)


cdef dict columns_of(const Placed* placed, Py_ssize_t count, const uint32_t[::1] names):
    codes = dict(
        start="q", duration="q", self_time="q", index="q", name="I", depth="I", path="H",
        failed="B", recursive="B",
    )
    cdef dict columns = {key: array(code, [0]) * count for key, code in codes.items()}
    cdef int64_t[::1] start = columns["start"], duration = columns["duration"]
    cdef int64_t[::1] self_time = columns["self_time"], place = columns["index"]
    cdef uint32_t[::1] name = columns["name"], depth = columns["depth"]
    cdef uint16_t[::1] path = columns["path"]
    cdef unsigned char[::1] failed = columns["failed"], recursive = columns["recursive"]
    cdef const SpanRecord* span
    cdef Py_ssize_t index
    for index in range(count):
        span = placed[index].span
        start[index], duration[index] = placed[index].start, span.duration
        self_time[index], place[index] = span.self_time, placed[index].index
        name[index], depth[index], path[index] = names[span.path], placed[index].depth, span.path
        failed[index], recursive[index] = span.flags & FAILED != 0, span.flags & RECURSIVE != 0
    return columns


cdef list bands_of(const Placed* placed, Py_ssize_t count):
    cdef list bands = []
    cdef Py_ssize_t index, first = 0
    cdef uint32_t levels = 0
    for index in range(count):
        levels = max(levels, placed[index].depth + 1)
        if (
            index + 1 == count or placed[index + 1].lane != placed[index].lane
            or placed[index + 1].spill != placed[index].spill
        ):
            bands.append((placed[index].lane, placed[index].spill, index + 1 - first, levels))
            first, levels = index + 1, 0
    return bands


def extent(list chunks):
    """The earliest start and the latest end, or nothing if there is no span."""
    cdef const SpanRecord* spans = NULL
    cdef Py_ssize_t index
    cdef int64_t first = TIME_LIMIT, last = -TIME_LIMIT
    for chunk in chunks:
        for index in range(records_of(chunk, &spans)):
            if spans[index].path:
                first = min(first, spans[index].start)
                last = max(last, spans[index].start + spans[index].duration)
    return (first, last) if first <= last else ()
