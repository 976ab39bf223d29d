# Which thread or asyncio task is running, and so which span a new one nests in.
#
# A context variable alone would do, but setting one costs more than all the rest of a span. So
# each thread and task has a plain stack, and the variable only tells a new task its parent.

cdef object inherited = ContextVar("underlay_profiling_parent", default=None)
cdef object per_thread = local()
cdef Stack cached_stack = None
cdef uint64_t cached_thread = 0, cached_context = 0


@cython.final
@cython.internal
cdef class Stack:
    cdef Tree tree
    cdef Frame top
    cdef Lane lane
    cdef object key  # the same for as long as the thread or task lives
    cdef Stack thread  # for a task, the stack of the thread that runs it
    cdef dict tasks  # for a thread, the stacks of its tasks that have a span open
    cdef list free_lanes  # a million short tasks need only as many lanes as run at once
    cdef int lane_count
    cdef object loop  # for a thread, a weak reference to the event loop that it ran last

    cdef int occupy(self) except -1:
        """Give a task a lane, as its first span opens."""
        cdef Stack thread = self.thread
        if thread.free_lanes:
            self.lane = thread.free_lanes.pop()
        else:
            thread.lane_count += 1
            name = f"{thread.lane.name} task {thread.lane_count}"
            self.lane = self.tree.lane("task", name, thread.key)
        thread.tasks[self.key] = self
        return 0

    cdef int vacate(self) except -1:
        self.thread.tasks.pop(self.key, None)
        self.thread.free_lanes.append(self.lane)
        return 0

    cdef inline Frame parent(self):
        """The open span that a new one here nests in, if any."""
        return self.top if self.top is not None or self.thread is None else self.creator()

    cdef Frame creator(self):
        cdef Frame frame = still_open(inherited.get())
        return frame if frame is not None and frame.stack.tree is self.tree else self.thread.top


cdef inline Stack current_stack():
    # Python counts each switch of context, and a task never runs without one.
    cdef ThreadState* state = thread_state()
    if state.id == cached_thread and state.context_ver == cached_context:
        return cached_stack
    return find_stack()


cdef Stack find_stack():
    global cached_stack, cached_thread, cached_context
    cdef Stack stack = getattr(per_thread, "stack", None), thread
    if stack is None or stack.tree is not tree:
        stack = Stack.__new__(Stack)
        stack.tree, stack.key, stack.tasks, stack.free_lanes = tree, get_ident(), {}, []
        stack.lane = stack.tree.lane("thread", str(current_thread().name), stack.key)
        per_thread.stack = stack.tree.threads[stack.key] = stack
    task = current_task()
    if task is not None:
        thread, key, stack.loop = stack, ref(task), ref(task.get_loop())
        stack = <Stack>thread.tasks.get(key)
        if stack is None:
            stack = Stack.__new__(Stack)
            stack.tree, stack.key, stack.thread, stack.lane = thread.tree, key, thread, thread.lane
    if stack.tree is tree:
        cached_stack = stack
        cached_thread, cached_context = thread_state().id, thread_state().context_ver
    return stack


cdef current_task():
    # Not `asyncio` itself, which lacks these names while it is being imported.
    tasks = modules.get("asyncio.tasks")
    find = getattr(tasks, "current_task", None)
    if find is None:
        return None
    loop = tasks.events._get_running_loop()
    return None if loop is None else find(loop)
