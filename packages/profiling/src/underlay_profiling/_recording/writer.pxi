# Appending to one process's records for one session.
#
# The GIL is the only lock on the way. Whatever may run Python, and so let another thread in,
# happens before a place is taken; nothing does between taking a place and committing it.

cdef Py_ssize_t MAX_STRINGS = 100_000, MAX_SAMPLE_RECORDS = 200_000, MAX_PAUSES = 10_000

cdef struct Stream:
    char* first
    char* next
    char* end
    ChunkHeader* header


cdef inline void commit(Stream* stream, Py_ssize_t size) noexcept:
    stream.next += size
    cdef uint64_t used = stream.next - stream.first
    publish(&stream.header.used, used | (~used << 32))


cdef inline void append(Stream* stream, uint64_t a, uint64_t b, uint64_t c, uint64_t low) noexcept:
    cdef uint64_t* words = <uint64_t*>stream.next
    words[0], words[1], words[2], words[3] = a, b, c, last_word(a, b, c, low)
    commit(stream, 32)


cdef char* address_of(unsigned char[::1] buffer) except NULL:
    return <char*>&buffer[0]


@cython.final
cdef class Writer:
    """Writes records into the chunks that `storage` hands out."""

    cdef readonly object storage
    cdef readonly bint automatic
    cdef State* state  # NULL unless it shows what the process is doing now
    cdef dict samples, tallies  # the address of each record, which is updated in place
    cdef dict recent  # the time and growth that each has gained since a step last did its work
    cdef object pauses  # the start and end of the latest ones
    cdef int64_t paused_for, paused_since
    cdef Tree tree
    cdef object head
    cdef FileHeader* header
    cdef FileHeader last_header
    cdef Stream[7] streams
    cdef dict chunks  # keeps mapped each stream's latest, and all those of samples and tallies
    cdef dict strings
    cdef unsigned char[ID_COUNT] has_path
    cdef unsigned char[ID_COUNT] has_lane
    cdef int64_t room, span_count, string_count, open_spans, covered_until
    cdef bint closed

    def __init__(self, storage, int64_t max_records, bint standalone=False, bint automatic=False):
        self.storage, self.head = storage, storage.head
        self.header = <FileHeader*>address_of(self.head)
        self.tree = Tree() if standalone else tree
        self.room, self.automatic = max_records, automatic
        self.chunks, self.strings, self.tallies, self.samples, self.recent = {}, {}, {}, {}, {}
        self.pauses, self.paused_since = deque(maxlen=MAX_PAUSES), INT64_MAX

    def show_state(self):
        """From now on, keep the open spans where another process can read them."""
        if self.reserve(STATE, sizeof(State)):
            self.state = <State*>self.streams[STATE].next
            self.state.heartbeat = now()
            commit(&self.streams[STATE], sizeof(State))
        if self.automatic:  # now, and not within the first step
            self.reserve(SPANS, sizeof(SpanRecord))
            self.reserve(SAMPLES, sizeof(SampleRecord))

    def close(self):
        """Write no more. Spans that are still open hold on to the writer, but not its memory."""
        self.closed, self.state = True, NULL
        self.last_header = self.header[0]
        self.header, self.head = &self.last_header, None  # after a fork, that one is the parent's
        memset(self.streams, 0, sizeof(self.streams))
        self.chunks, self.strings, self.tallies, self.samples, self.recent = {}, {}, {}, {}, {}
        self.storage = None

    def set_paused(self, bint paused, int64_t since, int64_t paused_for):
        """It has been paused, or running, `since` then. Earlier pauses took `paused_for` in all."""
        global paused_until
        self.paused_since = since if paused else INT64_MAX
        if paused_for > self.paused_for:
            self.pauses.append((since - (paused_for - self.paused_for), since))
            self.header.paused = self.paused_for = paused_for
            paused_until = max(paused_until, since)
            if self.automatic:
                self.detail(COUNTER, since, self.own_lane(), PAUSED, paused_for / 1e9)

    cdef int64_t paused_within(self, int64_t start, int64_t end) except -1:
        cdef int64_t first, last, paused = end - min(max(start, self.paused_since), end)
        for first, last in reversed(self.pauses):
            if last <= start:
                break
            paused += max(min(last, end) - max(first, start), 0)
        return paused

    def set_end(self, int64_t time):
        self.header.end = time
        self.header.paused = self.paused_for + time - min(self.paused_since, time)

    def set_exited(self):
        if self.state != NULL:
            self.state.heartbeat, self.state.exited = now(), 1

    def set_memory(self, int64_t time, int64_t resident, int64_t gpu):
        self.header.end = max(self.header.end, time)
        if self.state != NULL:
            self.state.heartbeat, self.state.resident, self.state.gpu = time, resident, gpu

    def add_counter(self, int64_t time, str name, double value):
        """Record a counter whatever the limit on records. The caller keeps their number down."""
        self.room += 1
        self.detail(COUNTER, time, self.own_lane(), name, value)

    def forget_growth(self):
        global last_reading
        self.recent, last_reading = {}, 0
        for address in self.samples.values():
            (<SampleRecord*><size_t>address).growth = 0

    cdef Lane own_lane(self):
        return self.tree.lane("device", "process")

    cdef int sample(self, Node node, int64_t stack, int64_t time, int64_t growth) except -1:
        cdef SampleRecord* sample
        key = stack * ID_COUNT + node.id
        address = self.samples.get(key)
        if address is not None:
            sample = <SampleRecord*><size_t>address
        elif stack and len(self.samples) >= MAX_SAMPLE_RECORDS:
            return self.sample(node, 0, time, growth)
        elif self.define_path(node) and self.reserve(SAMPLES, sizeof(SampleRecord)):
            sample = <SampleRecord*>self.streams[SAMPLES].next
            sample.path, sample.stack = node.id, stack
            commit(&self.streams[SAMPLES], sizeof(SampleRecord))
            self.samples[key] = <size_t>sample
        else:
            return 0
        sample.time += time
        sample.growth += growth
        earlier_time, earlier_growth = self.recent.get(key, (0, 0))
        self.recent[key] = earlier_time + time, earlier_growth + growth
        return 0

    cdef int move_recent_samples(self, Node node) except -1:
        recent, self.recent = self.recent, {}
        for key, (time, growth) in recent.items():
            if key % ID_COUNT == node.id:
                self.sample(node, key // ID_COUNT, -time, -growth)
                self.sample(node.parent, key // ID_COUNT, time, growth)
        self.recent = {}
        return 0

    cdef int show_open(self, Node node, Lane lane, int64_t start, bint is_open) except -1:
        cdef uint64_t place = node.id | (<uint64_t>lane.id << 16)
        cdef OpenSpan* slot
        cdef int index
        if is_open and self.state != NULL:
            if not self.has_path[node.id]:
                self.define_path(node)
            if not self.has_lane[lane.id]:
                self.define_lane(lane)
        if self.state == NULL:
            return 0
        self.state.heartbeat = max(self.state.heartbeat, start)
        for index in range(OPEN_SPAN_COUNT):
            slot = &self.state.spans[index]
            if not slot.place if is_open else slot.place == place and slot.start == start:
                slot.start = start
                publish(&slot.place, place if is_open else 0)
                break
        return 0

    def add(self, name, int64_t start, int64_t end):
        """Record a span with no parent, in a lane of its own."""
        cdef Node node = self.tree.child(self.tree.root, name_of(name))
        cdef Lane lane = self.tree.lane("device", "recorded")
        self.span(node, lane, start, end - start, end - start, 0, None)

    cdef inline bint reserve(self, int kind, Py_ssize_t size) except -1:
        """Whether `size` bytes are free in a stream, after making them so if need be."""
        return self.streams[kind].end - self.streams[kind].next >= size or self.grow(kind, size)

    cdef bint grow(self, int kind, Py_ssize_t size) except -1:
        cdef Stream* stream = &self.streams[kind]
        cdef char* base
        # Leaving the lock runs Python too, so look again afterwards.
        while stream.end - stream.next < size:
            storage = self.storage
            if self.closed:
                return False
            with storage.lock:
                if stream.end - stream.next >= size:
                    continue
                chunk = storage.new_chunk(kind, size)
                if self.closed:
                    return False
                if chunk is None:
                    self.header.lost += 1
                    return False
                base = address_of(chunk)
                self.header.length = storage.length
                if stream.end - stream.next >= size:
                    continue  # a signal handler's span got a later chunk, and order matters
                stream.header = <ChunkHeader*>base
                stream.first = stream.next = base + sizeof(ChunkHeader)
                stream.end = base + stream.header.size
                self.chunks[<size_t>base if kind == TALLIES or kind == SAMPLES else kind] = chunk
        return True

    cpdef bint define(self, tuple entry) except -1:
        return self.write(encode_line(entry))

    cdef bint write(self, bytes line) except -1:
        if not self.reserve(TEXT, len(line)):
            return False
        memcpy(self.streams[TEXT].next, <char*>line, len(line))
        commit(&self.streams[TEXT], len(line))
        return True

    cdef bint define_path(self, Node node) except -1:
        cdef list missing = []
        while node.id and not self.has_path[node.id]:
            missing.append(node)
            node = node.parent
        for node in reversed(missing):
            if not self.define(("path", node.id, node.parent.id, node.name)):
                return False
            self.has_path[node.id] = True
        return True

    cdef bint define_lane(self, Lane lane) except -1:
        self.has_lane[lane.id] = self.define(("lane", lane.id, lane.kind, lane.name))
        return self.has_lane[lane.id]

    cdef int64_t string_id(self, str text) except -1:
        """0 if there is no room for one more."""
        known = self.strings.get(text)
        if known is not None:
            return known
        if self.string_count >= MAX_STRINGS:
            return 0
        self.string_count += 1
        known = self.string_count
        if not self.define(("string", known, text)):
            return 0
        self.strings[text] = known
        return known

    cdef inline void cover(self, int64_t time) noexcept:
        """Account for the time since a span last opened or closed."""
        if time > self.covered_until:
            if self.open_spans:
                self.header.covered += time - self.covered_until
            self.covered_until = time

    cdef inline int span(
        self, Node node, Lane lane, int64_t start, int64_t duration, int64_t self_time,
        uint64_t flags, dict args,
    ) except -1:
        if self.closed or not (self.has_path[node.id] or self.define_path(node)):
            return 0
        if start + duration > self.header.end:
            self.header.end = start + duration
        if self.room <= 0:
            return self.tally(node, duration, self_time, flags)
        if not ((self.has_lane[lane.id] or self.define_lane(lane)) and self.reserve(SPANS, 32)):
            return 0
        append(
            &self.streams[SPANS], start, duration, self_time,
            node.id | (<uint64_t>lane.id << 16) | (flags << 32),
        )
        cdef int64_t index = self.span_count
        self.span_count += 1
        self.room -= 1
        if args is not None:
            for key, value in args.items():
                self.detail(ARGUMENT, index, lane, key, value)
        return 0

    cdef int detail(self, uint64_t kind, int64_t at, Lane lane, str name, value) except -1:
        """Record a span's argument, a counter or a marker. `value` has been through `plain`."""
        cdef int64_t bits = 0, name_id
        cdef uint64_t value_type = NONE
        cdef double real
        if self.closed:
            return 0
        name_id = self.string_id(name) if self.room > 0 else 0
        if type(value) is float:
            value_type, real = FLOAT, value
            memcpy(&bits, &real, 8)
        elif type(value) is str:
            value_type, bits = STRING, self.string_id(value) if name_id else 0
        elif value is not None:
            value_type, bits = BOOL if type(value) is bool else INT, value
        if not name_id or (value_type == STRING and not bits):
            self.header.dropped += 1
        elif (self.has_lane[lane.id] or self.define_lane(lane)) and self.reserve(DETAILS, 32):
            append(
                &self.streams[DETAILS], at, bits, name_id,
                kind | (<uint64_t>lane.id << 16) | (value_type << 32),
            )
            self.room -= 1
        return 0

    cdef int tally(self, Node node, int64_t duration, int64_t self_time, uint64_t flags) except -1:
        cdef TallyRecord* tally
        key = node.id * BUCKET_COUNT + bucket_of(duration)
        address = self.tallies.get(key)
        if address is None:
            if not self.reserve(TALLIES, sizeof(TallyRecord)):
                return 0
            tally = <TallyRecord*>self.streams[TALLIES].next
            tally.path, tally.shortest, tally.longest = node.id, duration, duration
            commit(&self.streams[TALLIES], sizeof(TallyRecord))
            self.tallies[key] = <size_t>tally
        else:
            tally = <TallyRecord*><size_t>address
        tally.shortest = min(tally.shortest, duration)
        tally.longest = max(tally.longest, duration)
        tally.total += duration
        tally.self_time += self_time
        tally.errors += flags & FAILED
        if flags & RECURSIVE:
            tally.recursive += duration
        tally.calls += 1
        return 0
