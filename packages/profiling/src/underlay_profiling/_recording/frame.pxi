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
    cdef dict paused  # by writer, how long it was paused while this had no child open
    cdef public object on_cut  # called if its parent is about to close before it
    cdef readonly bint is_open
    cdef bint stacked, within_recursion, tracked

    def close(self, bint failed=False):
        """End the span, record it and return the time. Any thread may call this, and often."""
        cdef int64_t end = now()
        close_frame(self, end, FAILED if failed else 0)
        return end

    def is_innermost(self):
        return self.is_open and self.stack.top is self

    def keep_samples(self):
        cdef Writer writer
        for writer in self.writers:
            writer.recent.clear()

    def close_as(self, str name, int64_t worked_until=0):
        """End a span whose name and end were not known in advance. With no `name`, drop it.

        Given `worked_until`, it ended back then, or with a child that ended soon after. Its samples
        since `keep_samples`, and any child that is still open, move up to its parent.
        """
        cdef Tree paths = self.stack.tree
        cdef Writer writer
        cdef int64_t end = self.covered_until if worked_until else now()
        if worked_until and end - worked_until > worked_until - self.start:
            end = max(worked_until, self.start)
        cdef Frame inner = self.stack.top
        cdef list above = []
        if not self.is_open:
            return
        if self.stack.top is not self and not worked_until:
            worked_until = end = self.covered_until
        while self.stacked and inner is not self:
            above.append(inner)
            inner = inner.parent
        if above:
            inner = above[len(above) - 1]
            inner.parent, self.stacked = self.parent, False
            if self.parent is not None:
                self.parent.open_children += 1
        for inner in reversed(above):
            inner.track(False)
            place = inner.parent.node if inner.parent else paths.root
            inner.node = paths.child(place, inner.node.name)
            inner.track(True)
        self.leave(end)
        self.on_cut = None
        for writer in self.writers if worked_until else ():
            writer.move_recent_samples(self.node)
        if name is not None:
            self.node = paths.child(self.node.parent, name)
            self.record(self.start, end - self.start, max(end - self.start - self.covered, 0), 0)

    def record_as(self, str lane, int64_t start, int64_t duration, int64_t self_time, bint failed):
        """Record a closed span with the times that a device's timer measured."""
        self.lane, self.paused = self.stack.tree.lane("device", lane), None
        self.record(start, duration, self_time, FAILED if failed else 0)

    cdef inline int cover(self, int64_t time) except -1:
        cdef int64_t since = self.covered_until
        if time > since:
            self.covered_until = time
            if self.open_children:
                self.covered += time - since
            elif paused_until > since:
                self.count_pauses(since, time)
        return 0

    cdef int count_pauses(self, int64_t start, int64_t end) except -1:
        cdef Writer writer
        self.paused = self.paused or {}
        for writer in self.writers:
            self.paused[writer] = self.paused.get(writer, 0) + writer.paused_within(start, end)
        return 0

    cdef int track(self, bint is_open) except -1:
        cdef Writer writer
        self.tracked = is_open
        for writer in self.writers:
            writer.show_open(self.node, self.lane, self.start, is_open)
        return 0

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
        if self.tracked:
            self.track(False)
            if metering:
                meter(self.node, False)
        return 0

    cdef inline int record(
        self, int64_t start, int64_t duration, int64_t self_time, uint64_t flags
    ) except -1:
        cdef Py_ssize_t index
        cdef bint recursive
        cdef int64_t paused
        for index in range(len(self.writers)):
            writer = self.writers[index]
            recursive = self.outer is not None and writer in self.outer.writers
            paused = 0 if self.paused is None else self.paused.get(writer, 0)
            (<Writer>writer).span(
                self.node, self.lane, start, duration, max(self_time - paused, 0),
                flags | RECURSIVE if recursive else flags, self.args,
            )
        return 0


cdef Frame spare = None


cdef inline void recycle(Frame frame) noexcept:
    """Keep a simple closed frame that only the caller holds: most of it will suit the next span."""
    global spare
    if (
        reference_count(frame) == 1 and frame.args is None and frame.parent is None
        and frame.paused is None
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
    cdef int64_t start = now()
    stack.top = frame
    frame.is_open = frame.stacked = True
    frame.start = frame.covered_until = start
    if frame.parent is not None:
        frame.parent.cover(start)
        frame.parent.open_children += 1
    for index in range(len(frame.writers)):
        (<Writer>frame.writers[index]).cover(start)
        (<Writer>frame.writers[index]).open_spans += 1
    if tracking:
        frame.track(True)
        if metering:
            meter(frame.node, True)
    return frame


cdef int cut_child(Frame frame) except -1:
    cdef Frame child = frame.stack.top
    if child is not None and child.parent is frame and child.on_cut is not None:
        child.on_cut()
    return 0


cdef inline int close_frame(Frame frame, int64_t end, uint64_t flags) except -1:
    refresh()  # first, to learn of a pause
    if frame.open_children:
        cut_child(frame)
    if not frame.is_open:
        return 0
    frame.leave(end)
    if frame.outer is not None and not frame.outer.is_open:
        frame.outer = None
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
        frame.track(False)
        frame.lane = frame.stack.tree.lane("device", str(lane))
        frame.track(True)
    return frame


def add_span(name, int64_t start, int64_t end):
    """Record a span that is over, inside the span that is open now."""
    text = name_of(name)
    if recording():
        insert_span(current_stack(), text, start, end)


def add_span_aside(str name, str lane, int64_t start, int64_t end):
    """Record a span that others overlap, outside the tree, and with no time of its own."""
    cdef Writer writer
    for writer in writers:
        writer.span(
            tree.child(tree.root, name), tree.lane("device", lane), start, end - start, 0, 0, None
        )


cdef int insert_span(Stack stack, str name, int64_t start, int64_t end) except -1:
    cdef Frame frame = new_frame(stack, name, None)
    if frame is None:
        return 0
    cdef Frame parent = frame.parent
    cdef Writer writer
    cdef int64_t until = min(end, now())
    if parent is not None and not parent.open_children and until > parent.covered_until:
        parent.cover(start)
        parent.covered += until - parent.covered_until
        parent.covered_until = until
    for writer in frame.writers:
        if not writer.open_spans and start >= writer.covered_until and writer.automatic:
            writer.header.covered += max(until - start, 0)
            writer.covered_until = until
    return frame.record(start, end - start, end - start, 0)
