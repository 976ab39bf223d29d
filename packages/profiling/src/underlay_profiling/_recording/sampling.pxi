# What the sampler needs done at one instant, or at the edge of every span.

GC_SPAN = "gc.collect"

cdef int64_t metered = 0, meter_after = 0, collecting_since = 0
cdef object sampler = None  # its thread's id


cdef int meter(Node node, int64_t time) except -1:
    """Charge `node` with the growth of memory since the last edge, in at most 1/300 of the time."""
    global metered, meter_after
    if time < meter_after or not automatic:
        return 0
    cdef int64_t before = perf_counter(), resident = resident_bytes()
    cdef int64_t growth = resident - metered if metered else 0
    cdef Writer writer
    # Some credit is kept, since a step's edges come in bursts. A stall is not the reading's cost.
    meter_after = max(meter_after, time - 20_000_000) + 300 * min(perf_counter() - before, 50_000)
    metered = resident
    for writer in writers if growth else ():
        if writer.automatic:
            writer.sample(node, 0, 0, growth)
    return 0


def on_collection(str phase, info):
    """For `gc.callbacks`. A collection interrupts anything, so this leaves no span open."""
    global collecting_since
    if phase == "start":
        collecting_since = read_clock()
    elif automatic and collecting_since:
        # One that the sampler happens to set off is the program's, and holds up its main thread.
        stack = tree.threads.get(main_thread().ident) if get_ident() == sampler else current_stack()
        if stack is not None:
            insert_span(stack, GC_SPAN, collecting_since, read_clock())
        collecting_since = 0


def set_sampler(ident):
    global sampler
    sampler = ident


def resident_memory():
    return resident_bytes()


def free_heap():
    return free_heap_bytes()


def automatic_writers():
    refresh()
    return [writer for writer in writers if writer.automatic]


def snapshot():
    """For each other thread: its id, its innermost span's place, whether it has one, and its frames.

    A frame is its code and line, and the innermost comes first.
    """
    cdef list threads = []
    cdef Frame top
    # On Python 3.11 a collection within `_current_frames` can deadlock.
    cdef bint collecting = PyGC_Disable()
    try:
        frames = sys._current_frames()
        del frames[get_ident()]
        for ident in tree.threads.keys() - frames.keys() - {get_ident()}:
            del tree.threads[ident]
        for ident, frame in frames.items():
            top, stack = running_span(tree.threads.get(ident)), []
            while frame is not None:
                stack.append((frame.f_code, frame.f_lineno or 0))
                frame = frame.f_back
            threads.append((ident, tree.root if top is None else top.node, top is not None, stack))
    finally:
        if collecting:
            PyGC_Enable()
    return threads


cdef Frame running_span(Stack thread):
    if thread is None:
        return None
    loop = thread.loop() if thread.tasks else None
    task = None if loop is None else modules["asyncio.tasks"].current_task(loop)
    cdef Stack stack = None if task is None else thread.tasks.get(ref(task))
    return (stack or thread).top
