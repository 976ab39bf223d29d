# One run of a span, from its opening to its record.


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Frame:
    cdef Node node
    cdef Lane lane
    cdef Stack stack
    cdef Frame parent
    cdef Frame outer  # if this is a recursive call, the enclosing one of the same name
    cdef tuple writers  # those that were recording as it opened
    cdef dict args
    cdef object timer
    cdef readonly int64_t start
    cdef int64_t covered, covered_until  # by its children, who may overlap if they are tasks
    cdef int open_children
    cdef bint is_open, stacked, within_recursion

    def close(self, bint failed=False):
        """End the span, record it and return the time. Any thread may call this, and often."""
        cdef int64_t end = read_clock()
        close_frame(self, end, FAILED if failed else 0)
        return end

    def record_as(self, str lane, int64_t start, int64_t duration, int64_t self_time, bint failed):
        """Record a closed span with the times that a device's timer measured."""
        self.lane = self.stack.tree.lane("device", lane)
        self.record(start, duration, self_time, FAILED if failed else 0)

    cdef inline void cover(self, int64_t time) noexcept:
        if time > self.covered_until:
            if self.open_children:
                self.covered += time - self.covered_until
            self.covered_until = time

    cdef inline int leave(self, int64_t end) except -1:
        cdef Py_ssize_t index
        cdef Stack stack = self.stack
        cdef bint below
        self.is_open = False
        self.cover(end)
        for index in range(len(self.writers)):
            (<Writer>self.writers[index]).cover(end)
            (<Writer>self.writers[index]).open_spans -= 1
        if self.parent is not None:
            self.parent.cover(end)
            self.parent.open_children -= 1
        if self.stacked:
            # Any that are still open above it belong to suspended generators.
            while stack.top is not self and stack.top is not None:
                stack.top.stacked = False
                stack.top = stack.top.parent
            self.stacked = False
            below = self.parent is not None and self.parent.stacked and self.parent.stack is stack
            stack.top = self.parent if below else None
            if stack.thread is not None and stack.top is None:
                stack.vacate()
        # A task that starts later looks past a task's closed span for one that is open.
        self.parent = None if stack.thread is None else still_open(self.parent)
        return 0

    cdef inline int record(
        self, int64_t start, int64_t duration, int64_t self_time, uint64_t flags
    ) except -1:
        cdef Py_ssize_t index
        cdef bint recursive
        for index in range(len(self.writers)):
            writer = self.writers[index]
            recursive = self.outer is not None and writer in self.outer.writers
            (<Writer>writer).span(
                self.node, self.lane, start, duration, self_time,
                flags | RECURSIVE if recursive else flags, self.args,
            )
        return 0


cdef Frame spare = None


cdef inline void recycle(Frame frame) noexcept:
    """Keep a simple closed frame that only the caller holds: most of it will suit the next span."""
    global spare
    if (
        reference_count(frame) == 1 and frame.args is None and frame.parent is None
        and not (frame.within_recursion or frame.open_children) and frame.stack.tree is tree
    ):
        frame.covered = 0
        spare = frame


cdef inline Frame still_open(Frame frame):
    while frame is not None and not frame.is_open:
        frame = frame.parent
    return frame


cdef inline Frame new_frame(Stack stack, str name, dict args):
    """A frame that knows its place, but is not open yet. None if the sessions just changed."""
    global spare
    cdef Frame frame = spare
    if frame is None:
        frame = Frame.__new__(Frame)
    else:
        spare = None
    if args is not None:
        frame.args = plain_args(args)
    cdef Frame parent = stack.parent()
    frame.node = stack.tree.child(stack.tree.root if parent is None else parent.node, name)
    if parent is not None and (parent.within_recursion or frame.node.depth <= parent.node.depth):
        find_outer(frame, parent)
    frame.stack, frame.parent, frame.lane, frame.writers = stack, parent, stack.lane, writers
    return frame if stack.tree is tree else None


cdef int find_outer(Frame frame, Frame ancestor) except -1:
    frame.within_recursion = True
    while ancestor is not None and ancestor.node.name != frame.node.name:
        ancestor = ancestor.parent
    if ancestor is not None:
        frame.outer, frame.node = ancestor, ancestor.node
    return 0


cdef inline Frame open_frame(str name, dict args):
    cdef Py_ssize_t index
    cdef Stack stack = current_stack()
    cdef Frame frame = new_frame(stack, name, args)
    if frame is None:
        return None
    if stack.thread is not None:
        if stack.top is None:
            stack.occupy()
            frame.lane = stack.lane
        inherited.set(frame)
    # The clock is read last on the way in and first on the way out.
    cdef int64_t start = read_clock()
    stack.top = frame
    frame.is_open = frame.stacked = True
    frame.start = frame.covered_until = start
    if frame.parent is not None:
        frame.parent.cover(start)
        frame.parent.open_children += 1
    for index in range(len(frame.writers)):
        (<Writer>frame.writers[index]).cover(start)
        (<Writer>frame.writers[index]).open_spans += 1
    return frame


cdef inline int close_frame(Frame frame, int64_t end, uint64_t flags) except -1:
    if not frame.is_open:
        return 0
    frame.leave(end)
    if frame.outer is not None and not frame.outer.is_open:
        frame.outer = None
    refresh()
    if frame.timer is not None:
        timer, frame.timer = frame.timer, None
        timer.finish(frame, flags != 0)
        return 0
    cdef int64_t duration = max(end - frame.start, 0)
    return frame.record(frame.start, duration, max(duration - frame.covered, 0), flags)


def open_span(name, lane=None, dict args=None):
    """Open a span that `close` ends, in the device lane `lane` if given. None if not recording."""
    text = name_of(name)
    cdef Frame frame = open_frame(text, args) if recording() else None
    if frame is not None and lane is not None:
        frame.lane = frame.stack.tree.lane("device", str(lane))
    return frame


def add_span(name, int64_t start, int64_t end):
    """Record a span that is over, inside the span that is open now."""
    text = name_of(name)
    cdef Frame frame = new_frame(current_stack(), text, None) if recording() else None
    if frame is None:
        return
    cdef Frame parent = frame.parent
    cdef int64_t until = min(end, read_clock())
    if parent is not None and not parent.open_children and until > parent.covered_until:
        parent.covered += max(until - max(start, parent.covered_until), 0)
        parent.covered_until = until
    frame.record(start, end - start, end - start, 0)
