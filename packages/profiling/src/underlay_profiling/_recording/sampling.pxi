# What the sampler needs done at one instant, or at the edge of every span.

GC_SPAN = "gc.collect"

# When the sampler sees memory grow, a burst of readings at the edges of spans tells in which one.
# A burst ends at the edge where it began, since part of a step would count what one span borrows
# and the next gives back. Reading is slow, so bursts take at most a hundredth of the time.
cdef int64_t SHORTEST_BURST = 5_000_000, LONGEST_BURST = 100_000_000  # nanoseconds of reading
cdef int64_t TYPICAL_OBJECT = 48  # bytes
cdef bint metering = False
cdef int64_t last_reading = 0  # or 0 before a burst's first
cdef int64_t burst_cost = 0, burst_edge = 0, next_burst = 0

cdef int64_t collecting_since = 0
cdef object sampler = None  # its thread's id
cdef dict last_lines = {}  # the innermost one of each thread, at its last look


def start_burst():
    global metering, last_reading, burst_cost
    if not metering and perf_counter() >= next_burst:
        metering, last_reading, burst_cost = True, 0, 0


cdef int64_t bytes_in_use() except -1:
    """What malloc and Python have handed out, or resident memory if malloc is not glibc's.

    The first tells where a block was kept. Resident memory grows later, when one finds no room.
    """
    cdef int64_t used = heap_bytes().used
    return used + TYPICAL_OBJECT * sys.getallocatedblocks() if used > 500_000 else resident_bytes()


cdef int meter(Node node, bint opening) except -1:
    global metering, last_reading, burst_cost, burst_edge, next_burst
    cdef int64_t before = thread_time_ns(), edge = 2 * node.id + opening
    cdef int64_t reading = bytes_in_use()
    cdef int64_t growth = reading - last_reading if last_reading else 0
    cdef Writer writer
    burst_cost += thread_time_ns() - before
    if not last_reading:
        burst_edge = edge
    elif burst_cost > (SHORTEST_BURST if edge == burst_edge else LONGEST_BURST):
        metering, next_burst = False, perf_counter() + 100 * burst_cost
    last_reading = reading
    for writer in writers if growth else ():
        if writer.automatic:
            writer.sample(node.parent if opening else node, 0, 0, growth)
    return 0


def on_collection(str phase, info):
    """For `gc.callbacks`. A collection interrupts anything, so this leaves no span open."""
    global collecting_since
    if phase == "start":
        collecting_since = now()
    elif automatic and collecting_since:
        # One that the sampler happens to set off is the program's, and holds up its main thread.
        stack = tree.threads.get(main_thread().ident) if get_ident() == sampler else current_stack()
        if stack is not None:
            insert_span(stack, GC_SPAN, collecting_since, now())
        collecting_since = 0


def set_sampler(ident):
    global sampler, last_lines
    sampler, last_lines = ident, {}


def free_heap():
    return heap_bytes().free


def automatic_writers():
    refresh()
    return [writer for writer in writers if writer.automatic]


cdef class Stacks:
    """The tree of calls that the samples of one writer have met, for at most `limit` lines.

    A subclass's `describe(code)` gives a function's name and its file's id, as they stand in a line
    of text; None for a function to leave out; or b"" to leave out its callers too.
    """

    cdef readonly Writer writer
    cdef Py_ssize_t limit
    cdef dict ids  # by caller, function and line
    cdef dict functions  # by `id`, which no other can take, as each is kept beside its description
    cdef public int64_t sampled  # when

    def __init__(self, Writer writer, Py_ssize_t limit):
        self.writer, self.limit = writer, limit
        self.ids, self.functions, self.sampled = {}, {}, now()

    cdef int64_t find(self, list lines) except -1:
        cdef int64_t stack = 0
        for code, line in reversed(lines):
            function = self.functions.get(<size_t><PyObject*>code)
            if function is None:
                if len(self.functions) >= self.limit:
                    break
                function = self.functions[<size_t><PyObject*>code] = self.describe(code), code
            if not (text := (<tuple>function)[0]):
                stack = stack if text is None else 0
                continue
            known = self.ids.get((stack, text, line))
            if known is None:
                if len(self.ids) >= self.limit:
                    break
                known = self.ids[stack, text, line] = len(self.ids) + 1
                entry = b'["stack",%d,%d,%s,%d]' % (known, stack, text, line)
                self.writer.write(with_checksum(entry))
            stack = known
        return stack


def take_samples(targets):
    """Charge each busy thread's span and stack, in each `Stacks`, with the time since the last."""
    cdef list threads = busy_threads()
    cdef int64_t time = now(), stack
    cdef Stacks target
    for target in targets:
        for node, lines in threads:
            stack = target.find(lines)
            target.writer.sample(node, stack, time - target.sampled, 0)
            if target.writer.state != NULL:
                target.writer.state.stack, target.writer.state.stack_time = stack, time
        target.sampled = time


cdef list busy_threads():
    """The span and lines, innermost first, of each. The one that stands for the process is last.

    A thread other than the main one is taken to be idle if it has no span and has not moved.
    """
    global last_lines
    cdef list threads = [], lines
    cdef dict before = last_lines, frames
    cdef Frame top
    main = main_thread().ident
    # On Python 3.11 a collection within `_current_frames` can deadlock.
    cdef bint collecting = PyGC_Disable()
    try:
        frames, last_lines = sys._current_frames(), {}
        for ident in [ident for ident in tree.threads if ident not in frames]:
            del tree.threads[ident]
        del frames[sampler]
        for ident, frame in frames.items():
            top, lines = running_span(tree.threads.get(ident)), []
            line = last_lines[ident] = frame.f_code, frame.f_lineno
            if top is not None or ident == main or before.get(ident, line) != line:
                while frame is not None:
                    lines.append((frame.f_code, frame.f_lineno or 0))
                    frame = frame.f_back
                node = tree.root if top is None else top.node
                threads.append(((top is not None, ident == main, ident), node, lines))
    finally:
        if collecting:
            PyGC_Enable()
    threads.sort()
    return [(node, lines) for _, node, lines in threads]


cdef Frame running_span(Stack thread):
    if thread is None:
        return None
    loop = thread.loop() if thread.tasks else None
    task = None if loop is None else modules["asyncio.tasks"].current_task(loop)
    cdef Stack stack = None if task is None else thread.tasks.get(ref(task))
    return (stack or thread).top
