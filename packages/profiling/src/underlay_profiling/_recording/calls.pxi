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
