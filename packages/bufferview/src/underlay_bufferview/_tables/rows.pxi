# The rows of one batch: find them, measure them, and copy them.

cdef enum:
    # Shuffled rows are all cache misses, so the start of each is asked for this many rows early.
    ROWS_AHEAD = 2
    BYTES_AHEAD = 2048


@cython.final
cdef class Rows:
    """Some rows of a column, found but not yet copied. `indices` is a dense view of int64."""

    cdef Column column
    cdef bytearray memory
    cdef Run *rows
    cdef int64_t count, max_length
    cdef int64_t current  # the row that is being read, which an error names
    cdef int64_t sizes[BV_MAX_DIMS]  # the length of each level's lists, below the ragged one
    cdef int64_t blocks[BV_MAX_DIMS]  # the values that one position of each level holds
    cdef bint fills  # whether a null is filled, or is an error
    cdef const char *fill  # one element of the result
    cdef int kind  # of the result
    cdef int64_t itemsize  # of the result; 0 if the rows are only checked
    cdef int64_t first_value
    cdef readonly object lengths

    def __cinit__(self, Column column not None, indices, int64_t max_length):
        cdef const int64_t *wanted = <int64_t *>address_of(indices)
        self.column, self.count, self.max_length = column, len(indices), max_length
        self.memory = bytearray(self.count * sizeof(Run))
        self.rows = <Run *><char *>self.memory
        with nogil:
            for i in range(self.count):
                self.locate(wanted[i], self.row(i))

    cdef inline Run *row(self, int64_t i) noexcept nogil:
        self.current = i
        return &self.rows[i]

    cdef int fail(self, const char *problem) except -1 with gil:
        raise RowError(problem.decode(), self.current)

    cdef inline int locate(self, int64_t row, Run *out) except -1 nogil:
        cdef const int64_t *starts = self.column.starts
        cdef int64_t chunk = 0, half, left = self.column.chunks, length = starts[left]
        row += length if row < 0 else 0
        if not 0 <= row < length:
            self.fail("index")
        while left > 1:  # a binary search with no branch to mispredict
            half = left >> 1
            chunk = chunk + half if starts[chunk + half] <= row else chunk
            left -= half
        cdef const Level *level = self.column.levels + chunk * self.column.depth
        out[0] = Run(level, row - starts[chunk], 1, 1)
        if level.kind == LIST32 or level.kind == LIST64:
            row = level.offset + out.first
            BV_PREFETCH(<uintptr_t>level.data + row * (4 if level.kind == LIST32 else 8))
        return 0

    cdef inline int descend(self, const Level *level, int64_t at, Run *out) except -1 nogil:
        """Find the run that a position stands for in the next level."""
        at += level.offset
        if level.kind == FIXED:
            out[0] = Run(level + 1, at * level.scale, level.size, level.step)
            return 0
        cdef int64_t start = list_offset(level, at), end = list_offset(level, at + 1)
        if not 0 <= start <= end <= level.limit:
            self.fail("offsets")
        out[0] = Run(level + 1, start, end - start, 1)
        return 0

    def measure(self, bint fills):
        """The longest row, the sum of their lengths, and the size of each level below that."""
        cdef int d, top = self.column.ragged + 1, last = self.column.depth - 1, deepest = -1
        cdef int64_t longest = 0, total = 0
        self.fills, self.lengths = fills, empty(INT64, (self.count,))
        cdef int64_t *lengths = <int64_t *>address_of(self.lengths)
        for d in range(top, last):
            self.sizes[d] = self.column.levels[d].size
            if self.column.levels[d].kind != FIXED:
                self.sizes[d], deepest = -1, d
        with nogil:
            for i in range(self.count):
                row = self.row(i)
                if top:
                    self.enter_list(row, row.level + top)
                if deepest >= 0:
                    self.find_sizes(row, deepest)
                lengths[i] = row.count
                longest, total = max(longest, row.count), total + row.count
        self.blocks[last] = 1
        for d in range(last - 1, top - 1, -1):
            self.sizes[d] = max(self.sizes[d], 0)
            # Unsigned, so that a shape which overflows is left for the allocation to refuse.
            self.blocks[d] = <uint64_t>self.sizes[d] * <uint64_t>self.blocks[d + 1]
        return longest, total, [self.sizes[d] for d in range(last)]

    cdef inline int enter_list(self, Run *row, const Level *below) except -1 nogil:
        """Move a row down to the values of its ragged list. A null list is filled as empty."""
        while row.level < below:
            if is_null(row.level, row.first):
                row[0] = Run(below, 0, 0, 1)
                return 0 if self.fills else self.fail("null")
            self.descend(row.level, row.first, row)
        row.count = min(row.count, self.max_length)
        return 0

    cdef int find_sizes(self, const Run *run, int deepest) except -1 nogil:
        """Take the size of each inner list from the first that is met, down to the deepest."""
        cdef Run inner
        for i in range(run.count):
            if self.sizes[deepest] >= 0:
                break
            if not is_null(run.level, run.first + i * run.step):
                self.descend(run.level, run.first + i * run.step, &inner)
                if self.sizes[run.level.depth] < 0:
                    self.sizes[run.level.depth] = inner.count
                self.find_sizes(&inner, deepest)
        return 0

    def check(self):
        """After `measure`, check one row without copying it. Returns its chunk, and the position
        of its first value.
        """
        cdef char nowhere
        self.first_value = -1
        with nogil:
            self.copy_run(self.rows, &nowhere)
        return self.rows.level.chunk, max(self.first_value, 0)

    def copy_to(self, dest, const char *fill, const char *pad, int64_t width, bint pad_left):
        """After `measure`, fill `dest`, padding each row that is shorter than `width`."""
        cdef char *at = address_of(dest)
        cdef int64_t block = self.blocks[self.column.ragged + 1], values, padding
        cdef int64_t size = dest.itemsize
        self.kind, self.itemsize, self.fill = bv_kind(dest._type.code, size), size, fill
        with nogil:
            for i in range(self.count):
                row = self.row(i)
                if i + ROWS_AHEAD < self.count:
                    self.prefetch(row + ROWS_AHEAD)
                values, padding = row.count * block, max(width - row.count, 0) * block
                self.copy_run(row, at + padding * size if pad_left else at)
                if padding:
                    repeat(at if pad_left else at + values * size, pad, padding, size)
                at += (values + padding) * size

    cdef inline void prefetch(self, const Run *row) noexcept nogil:
        # The addresses are only hints, so they need not be right for every chain.
        cdef const Level *level = row.level
        cdef uint64_t first = row.first, nbytes = <uint64_t>row.count * self.column.itemsize, done
        while level.kind == FIXED:
            first, nbytes = (level.offset + first) * level.scale, nbytes * level.size
            level += 1
        if level.kind == VALUES and self.column.kind != BV_BIT:
            for done in range(0, min(nbytes + 63, <uint64_t>BYTES_AHEAD), 64):
                BV_PREFETCH(<uintptr_t>level.data + (level.offset + first) * level.scale + done)

    cdef int copy_run(self, const Run *run, char *dest) except -1 nogil:
        cdef int64_t block = self.blocks[run.level.depth], done = 0
        cdef int64_t nbytes = block * self.itemsize
        for i in range(run.count if run.level.valid != NULL else 0):
            if is_null(run.level, run.first + i * run.step):
                self.copy_valid(run, done, i, dest + done * nbytes)
                self.fill_nulls(dest + i * nbytes, block)
                done = i + 1
        return self.copy_valid(run, done, run.count, dest + done * nbytes)

    cdef int fill_nulls(self, char *dest, int64_t count) except -1 nogil:
        if not self.fills:
            self.fail("null")
        repeat(dest, self.fill, count, self.itemsize)
        return 0

    cdef inline int copy_valid(self, const Run *run, int64_t start, int64_t stop,
                               char *dest) except -1 nogil:
        """Copy a part of a run that has no null."""
        cdef const Level *level = run.level
        cdef int64_t first = run.first + start * run.step, count = stop - start
        cdef Run inner
        if count == 0:
            return 0
        if level.kind == VALUES:
            return self.copy_values(level, level.offset + first, count, run.step, dest)
        if level.kind == FIXED and run.step * level.scale == level.size * level.step:
            # Each position continues the last, so together they are one run of the next level.
            self.descend(level, first, &inner)
            inner.count *= count
            return self.copy_run(&inner, dest)
        for i in range(count):
            self.descend(level, first + i * run.step, &inner)
            if inner.count != self.sizes[level.depth]:
                self.fail("uneven")
            self.copy_run(&inner, dest + i * self.itemsize * self.blocks[level.depth])
        return 0

    cdef inline int copy_values(self, const Level *level, int64_t first, int64_t count,
                                int64_t step, char *dest) except -1 nogil:
        cdef int kind = self.column.kind
        cdef int64_t size = self.itemsize, stride = step * level.scale
        cdef char bit
        if size == 0:
            if self.first_value < 0:
                self.first_value = first
            return 0
        if kind == BV_BIT:
            for i in range(count):
                bit = bv_bit(level.data, first + i * step)
                if self.kind == BV_BOOL:
                    dest[i] = bit
                else:
                    bv_convert(dest + i * size, self.kind, &bit, BV_BOOL, 0, 1)
            return 0
        cdef const char *source = level.data + first * level.scale
        if level.codes != NULL:
            for i in range(count):
                self.copy_code(level, source + i * stride, dest + i * size)
        elif self.kind != kind:
            if not bv_convert(dest, self.kind, source, kind, stride, count):
                self.fail("unfit")
        elif stride == size:
            memcpy(dest, source, count * size)
        else:
            for i in range(count):
                memcpy(dest + i * size, source + i * stride, size)
        return 0

    cdef int copy_code(self, const Level *level, const char *source, char *dest) except -1 nogil:
        cdef int64_t code
        cdef bint fits = bv_convert(<char *>&code, BV_INT64, source, self.column.kind, 0, 1)
        if not (fits and 0 <= code < level.limit):
            self.fail("code")
        code = bv_int64(level.codes + 8 * code)
        if code < 0:
            self.fill_nulls(dest, 1)
        elif not bv_convert(dest, self.kind, <char *>&code, BV_INT64, 0, 1):
            self.fail("unfit")
        return 0

    def strings(self, fill):
        """Each row as a `str` or `bytes`, inside a list for each of the layout's axes."""
        cdef bint text = self.column.layout.strings is str
        cdef list out = []
        for i in range(self.count):
            row = self.row(i)
            out.append(self.string(row.level, row.first, text, fill))
        return out

    cdef object string(self, const Level *level, int64_t at, bint text, fill):
        cdef const char *data
        cdef Run run
        if is_null(level, at):
            if fill is None:
                self.fail("null")
            return [] if level.depth <= self.column.last_axis else fill
        if level.kind == TEXT_VIEWS:
            data = self.viewed_text(level, at, &run.count)
        else:
            self.descend(level, at, &run)
            if level.axis:
                if level.depth == self.column.ragged:
                    run.count = min(run.count, self.max_length)
                return [
                    self.string(run.level, run.first + i * run.step, text, fill)
                    for i in range(run.count)
                ]
            if run.level.kind != VALUES:  # a struct
                return self.string(run.level, run.first, text, fill)
            data = run.level.data + run.first if run.count else <const char *>NULL
        if not text:
            return PyBytes_FromStringAndSize(data, run.count)
        try:
            return PyUnicode_DecodeUTF8(data, run.count, NULL)
        except UnicodeDecodeError:
            self.fail("text")

    cdef const char *viewed_text(self, const Level *level, int64_t at, int64_t *size) except NULL:
        """Arrow's string views: a length, and then the text itself or where it lies."""
        cdef const char *entry = level.data + 16 * (level.offset + at)
        cdef int64_t which = bv_int32(entry + 8), start = bv_int32(entry + 12)
        size[0] = bv_int32(entry)
        if 0 <= size[0] <= 12:
            return entry + 4
        texts = self.column.layout.chunks[level.chunk][level.depth].texts
        if not (0 <= which < len(texts) and 0 <= start < start + size[0] <= len(texts[which])):
            self.fail("offsets")
        return address_of(texts[which]) + start
