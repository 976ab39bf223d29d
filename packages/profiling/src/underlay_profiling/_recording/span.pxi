# What `span(...)` returns, and how the interpreter reaches it.


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Span:
    """What `span(name)` returns: a context manager and a decorator, for any number of uses."""

    cdef readonly str name
    cdef str device
    cdef dict args
    cdef Frame frame  # its one open run, as a rule
    cdef dict others  # further runs, latest last, by thread or task; None for an unrecorded one
    cdef Py_ssize_t unrecorded  # runs that began while nothing was recording and none was open

    def __enter__(self):
        self.enter()
        return self

    def __exit__(self, kind, error, traceback, /):
        self.exit(kind)

    def __call__(self, function, /):
        return callbacks["decorate"](function, self.name, self.device, self.args or {})

    def __reduce__(self):
        return make_span, (self.name, self.device, self.args)

    def __cache_key__(self):
        return "span"

    def __repr__(self):
        return f"span({self.name!r})"

    cdef inline int enter(self) except -1:
        cdef Frame frame = None
        if self.name is None:
            raise TypeError("a span in a with statement needs a name, as in span('load')")
        if recording():
            frame = open_frame(self.name, self.args) if self.device is None else self.open_timed()
        if self.frame is not None or self.others is not None:
            key = current_stack().key
            if self.others is None:
                self.others = {}
            self.others.setdefault(key, []).append(frame)
        elif frame is None:
            self.unrecorded += 1
        else:
            self.frame = frame
        return 0

    cdef inline int exit(self, kind) except -1:
        if self.frame is None and self.others is None:
            self.unrecorded -= self.unrecorded > 0
            return 0
        cdef int64_t end = now()
        cdef Frame frame = self.frame
        if self.others is None and not self.unrecorded:
            self.frame = None
        else:
            frame = self.take_frame()
        if frame is not None:
            close_frame(frame, end, 0 if kind is None or kind is GeneratorExit else FAILED)
            recycle(frame)
        return 0

    cdef Frame open_timed(self):
        timer = callbacks["device"]().make_timer(self.device)
        if timer is False:
            return None
        cdef Frame frame = open_frame(self.name, self.args)
        if frame is not None and timer is not None:
            frame.timer = timer
            timer.begin()
        return frame

    cdef Frame take_frame(self):
        """The run that is ending: this thread's or task's latest, if it has one."""
        cdef Frame frame
        key = current_stack().key
        if self.others is None or key not in self.others:
            if self.frame is not None and (self.frame.stack.key == key or not self.unrecorded):
                frame, self.frame = self.frame, None
                return frame
            if self.unrecorded or self.others is None:
                self.unrecorded -= self.unrecorded > 0
                return None
            # A generator may be finished by another thread than the one that began it.
            key = next(iter(self.others))
        cdef list frames = self.others[key]
        frame = frames.pop()
        if not frames:
            del self.others[key]
            if not self.others:
                self.others = None
        return frame


cpdef make_span(target, device, dict args):
    """`span(target, device=device, **args)`."""
    cdef Span span = Span.__new__(Span)
    if device is not None:
        span.device = callbacks["device"]().parse_device(device)
    if target is None and args is not None:
        target = args.pop("name", None)
    span.args = args or None
    if type(target) is not str and not hasattr(target, "__span_name__"):
        if target is None:
            return span
        if callable(target) or isinstance(target, classmethod):
            return span(target)
    span.name = name_of(target)
    return span


# The interpreter's shortest ways into a span. They cost more than recording does, if left to it.


cdef call_span(PyObject* self, PyObject** values, size_t flagged_count, PyObject* keywords):
    cdef Py_ssize_t index, count = PyVectorcall_NARGS(flagged_count)
    cdef Span span
    cdef dict args = None
    if count > 1:
        raise TypeError(
            f"span takes one name, but got {count} positional arguments; "
            "give the others by keyword, as in span('step', batch=3)"
        )
    if keywords == NULL and count and type(<object>values[0]) is str:
        span = Span.__new__(Span)
        span.name = <str>values[0]
        return span
    device = None
    if keywords != NULL:
        args = {}
        for index in range(len(<tuple>keywords)):
            args[(<tuple>keywords)[index]] = <object>values[count + index]
        device = args.pop("device", None)
    return make_span(<object>values[0] if count else None, device, args)


cdef call_is_recording(PyObject* self, PyObject** values, size_t flagged_count, PyObject* keywords):
    if PyVectorcall_NARGS(flagged_count) or keywords != NULL:
        raise TypeError("is_recording takes no arguments")
    return recording()


cdef call_is_automatic(PyObject* self, PyObject** values, size_t flagged_count, PyObject* keywords):
    return recording_automatically()


cdef class Native:
    """The base of `span` and its like, whose calls go to C, past a subclass's `__call__`."""

    cdef void* call

    def __init__(self, str name):
        self.call = (
            <void*>call_span if name == "span"
            else <void*>call_is_recording if name == "is_recording"
            else <void*>call_is_automatic
        )
        call_through(type(self), <char*>&self.call - <char*><PyObject*>self)


@cython.final
@cython.no_gc
@cython.freelist(64)
@cython.internal
cdef class BoundCall:
    """A bound `__enter__` or `__exit__`. Python's own are allocated and tracked, two to a span."""

    cdef void* call
    cdef Span span


@cython.final
@cython.internal
cdef class Binder:
    cdef void* call
    cdef object method

    def __get__(self, span, cls):
        if type(span) is not Span:
            return self.method
        cdef BoundCall bound = BoundCall.__new__(BoundCall)
        bound.call, bound.span = self.call, <Span>span
        return bound


cdef call_enter(BoundCall bound, PyObject** values, size_t flagged_count, PyObject* keywords):
    if PyVectorcall_NARGS(flagged_count) or keywords != NULL:
        raise TypeError("__enter__ takes no arguments")
    bound.span.enter()
    return bound.span


cdef call_exit(BoundCall bound, PyObject** values, size_t flagged_count, PyObject* keywords):
    if PyVectorcall_NARGS(flagged_count) != 3 or keywords != NULL:
        raise TypeError("__exit__ takes three positional arguments")
    bound.span.exit(<object>values[0])


cdef int bind(str name, void* call) except -1:
    cdef BoundCall sample = BoundCall.__new__(BoundCall)
    cdef Binder binder = Binder.__new__(Binder)
    binder.call, binder.method = call, getattr(Span, name)
    call_through(BoundCall, <char*>&sample.call - <char*><PyObject*>sample)
    set_type_attribute(Span, name, binder)
    return 0


bind("__enter__", <void*>call_enter)
bind("__exit__", <void*>call_exit)
