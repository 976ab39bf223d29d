# cython: auto_pickle=False, binding=False
"""What the hooks of `torch_probes.py` do: open and close the automatic spans, and find the steps.

It is compiled because it runs just after torch's kernels have emptied the processor's caches, when
each Python function costs microseconds.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident as thread_ident
from libc.stdint cimport int64_t

from functools import partial
from sys import exc_info
from threading import local
from types import FunctionType, MethodType
from weakref import ref

from .._recording.identity import role
from .._recording.recorder import add_span, add_span_aside, automatic_writers, now, open_span
from . import names
from .module_calls import is_running

cdef str TRAIN_STEP = names.TRAIN_STEP, EVAL_STEP = names.EVAL_STEP, COMPILE = names.COMPILE
cdef str DATA_WAIT = names.DATA_WAIT, FETCH = names.FETCH, COLLATE = names.COLLATE
cdef str FORWARD = names.FORWARD, BACKWARD = names.BACKWARD, OPTIMIZER = names.OPTIMIZER

include "steps.pxi"


@cython.final
@cython.internal
cdef class Thread:
    cdef tuple inside  # the kinds of automatic span that are open, but for the optimizer
    cdef object optimizer, optimizer_caller  # its span, and the Python frame that runs the hooks
    cdef Part compiling
    cdef bint syncs_gradients


@cython.final
@cython.internal
cdef class Part:
    """An automatic span that is open."""

    cdef object frame
    cdef Thread thread
    cdef tuple outer
    cdef Steps steps  # if it is an outermost part of their work
    cdef object on_end  # called first, with the class of the exception or None

    cdef end(self, failure):
        if self.on_end is not None:
            self.on_end(failure)
        self.thread.inside = self.outer
        if failure is StopIteration and self.steps is not None:
            self.steps.ran_out_of_data()
        time = self.frame.close(failure is not None and failure is not StopIteration)
        if self.steps is not None:
            self.steps.worked(time)


@cython.final
cdef class Spans:
    """The methods that take `args` and `kwargs` are each a `begin` for `call`."""

    cdef object torch, set_eval_frame, is_grad_enabled, loss, threads
    cdef Steps steps
    cdef bint has_fetched

    def __cinit__(self):
        self.reset()

    def reset(self):
        self.steps, self.threads, self.has_fetched = Steps(), local(), False

    def use(self, torch):
        self.torch, self.is_grad_enabled = torch, torch.is_grad_enabled
        self.set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame
        self.loss = getattr(torch.nn.modules.loss, "_Loss", ())

    def end_step(self, bint only_if_done):
        self.steps.between_steps() if only_if_done else self.steps.end(False)

    cpdef call(self, begin, function, tuple args, dict kwargs):
        """Call `function` within the span that `begin(args, kwargs)` opens, if it opens one."""
        cdef Part part
        compiler = self.set_eval_frame(None)
        try:
            part = begin(args, kwargs)
        finally:
            if compiler is not None:
                self.set_eval_frame(compiler)
        if part is None:
            return function(*args, **kwargs)
        cdef bint returned = False
        try:  # An `except` would add two more lines to each traceback.
            result = function(*args, **kwargs)
            returned = True
            return result
        finally:
            if compiler is not None:
                self.set_eval_frame(None)
            try:
                part.end(None if returned else exc_info()[0])
            finally:
                if compiler is not None:
                    self.set_eval_frame(compiler)

    def quietly(self, function, *args):
        """Call `function` with Dynamo off."""
        compiler = self.set_eval_frame(None)
        try:
            return function(*args)
        finally:
            self.set_eval_frame(compiler)

    def is_outermost(self):
        return not self.thread().inside

    cdef Thread thread(self):
        cdef Thread thread = getattr(self.threads, "state", None)
        if thread is None:
            thread = self.threads.state = Thread.__new__(Thread)
            thread.inside = ()
        return thread

    cdef bint runs_steps(self, Thread thread) except -1:
        return not thread.inside and thread_ident() == self.steps.thread

    cdef str label(self, str name):
        ours = thread_ident() == self.steps.thread or name is FETCH or name is COLLATE
        return name if ours else name + names.BACKGROUND

    cdef Part open(self, Thread thread, str name, str kind):
        """Only the outermost of a kind is recorded, and nothing that the compiler tries out."""
        if kind in thread.inside or COMPILE in thread.inside:
            return None
        if (frame := open_span(self.label(name))) is None:
            return None
        cdef Part part = Part.__new__(Part)
        part.frame, part.thread, part.outer = frame, thread, thread.inside
        part.steps = self.steps if self.runs_steps(thread) else None
        thread.inside += (kind,)
        return part

    def named(self, str name, str kind, args, kwargs):
        return self.open(self.thread(), name, kind)

    def start_loader(self, args, kwargs):
        cdef Thread thread = self.thread()
        if self.runs_steps(thread):
            self.steps.between_steps()
        return self.open(thread, names.DATA_START, names.DATA_START)

    def next_batch(self, tuple args, kwargs):
        cdef Thread thread = self.thread()
        if self.runs_steps(thread) and not is_optimizing(thread):
            self.steps.wants_data(args[0], self.is_grad_enabled())
        return self.open(thread, DATA_WAIT, DATA_WAIT)

    def fetch(self, tuple args, kwargs):
        if not self.has_fetched:  # A worker may be gone before the sampler sees that it is one.
            self.has_fetched = True
            for writer in automatic_writers():
                writer.define(("process", role()))
        cdef Part part = self.open(self.thread(), FETCH, FETCH)
        if part is not None:
            fetcher, collate = args[0], args[0].collate_fn
            begin = partial(self.named, COLLATE, COLLATE)
            fetcher.collate_fn = lambda *args, **kwargs: self.call(begin, collate, args, kwargs)
            part.on_end = lambda failure: setattr(fetcher, "collate_fn", collate)
        return part

    def forward(self, tuple args, kwargs):
        cdef Thread thread = self.thread()
        if isinstance(args[0], self.loss):
            return self.open(thread, names.LOSS, names.LOSS)
        if self.runs_steps(thread):
            is_optimizing(thread)  # which closes the span of one that raised
            self.steps.runs_model(args[0], self.is_grad_enabled())
        return self.open(thread, FORWARD, FORWARD)

    def expect_gradient_sync(self, args, kwargs):
        self.thread().syncs_gradients = True

    def backward(self, tuple args, dict kwargs):
        cdef Thread thread = self.thread()
        if not thread.inside:
            self.steps.learns()
        cdef Part part = self.open(thread, BACKWARD, BACKWARD)
        if part is not None and thread.syncs_gradients and kwargs.get("accumulate_grad"):
            if args[0] and (node := getattr(args[0][0], "grad_fn", None)):
                thread.syncs_gradients, part.on_end = False, self.watch_gradient_sync(thread, node)
        return part

    cdef watch_gradient_sync(self, Thread thread, node):
        """DistributedDataParallel waits for the other ranks in a callback at the end of the pass.

        Ours is queued first, so it runs just before. This returns what ends the wait's span.
        """
        cdef Part wait = None
        engine = self.torch.autograd.Variable._execution_engine

        def begin():
            nonlocal wait
            if self.thread() is thread:
                wait = self.open(thread, names.GRADIENT_SYNC, names.COLLECTIVE)

        def end(failure):
            handle.remove()
            if wait is not None:
                wait.end(failure)

        handle = node.register_prehook(lambda gradients: engine.queue_callback(begin))
        return end

    def closure(self, args, kwargs):
        """It is no part of its own, since the passes within it are still the outermost ones."""
        cdef Part part = Part.__new__(Part)
        part.frame, part.thread = open_span(names.CLOSURE), self.thread()
        part.outer = part.thread.inside
        return None if part.frame is None else part

    def before_optimizer(self, caller, tuple args, dict kwargs, probe):
        """The arguments for the step, with `probe(closure, begin)` in place of its closure."""
        cdef Thread thread = self.thread()
        if is_optimizing(thread) or COMPILE in thread.inside:
            return None
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        # Another callable, such as a model, may be there for more than being called.
        is_closure = isinstance(closure, (FunctionType, MethodType, partial))
        if is_closure and self.runs_steps(thread):
            self.steps.runs_closure()
        if frame := open_span(self.label(OPTIMIZER)):
            thread.optimizer, thread.optimizer_caller = frame, caller
        if not is_closure:
            return None
        # It holds the forward and backward passes, which in Lightning is always so.
        timed = probe(closure, self.closure)
        if len(args) > 1:
            return (args[0], timed, *args[2:]), kwargs
        return args, kwargs | {"closure": timed}

    def after_optimizer(self, caller, args, kwargs, probe):
        cdef Thread thread = self.thread()
        if thread.optimizer_caller is caller:
            time = thread.optimizer.close()
            thread.optimizer = thread.optimizer_caller = None
            if self.runs_steps(thread):
                self.steps.updated()
                self.steps.worked(time)

    def start_compiling(self, args, kwargs):
        cdef Thread thread = self.thread()
        thread.compiling = thread.compiling or self.open(thread, COMPILE, COMPILE)

    def end_compiling(self, args, kwargs):
        cdef Thread thread = self.thread()
        cdef Part part = thread.compiling
        thread.compiling = None
        if part is not None:
            part.end(None)

    def copied(self, start):
        if COMPILE not in self.thread().inside:
            add_span(self.label(names.COPY), start, now())


cdef bint is_optimizing(Thread thread) except -1:
    """Whether an optimizer's step is running. torch calls no hook when one raises."""
    if thread.optimizer is not None and not is_running(thread.optimizer_caller):
        thread.optimizer.close(True)
        thread.optimizer = thread.optimizer_caller = None
    return thread.optimizer is not None
