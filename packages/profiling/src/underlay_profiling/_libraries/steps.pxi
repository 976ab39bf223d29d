# Finding the steps of a loop that nobody has marked.
#
# A step begins with a wait for data or a forward pass, and lasts until the first of those that
# comes after its work is done. So what follows the optimizer, such as logging, is part of it.


@cython.final
@cython.internal
cdef class Step:
    cdef object frame
    cdef size_t source  # the address of the iterator that gave its first batch, or 0
    cdef int64_t end
    cdef int waits
    cdef set models
    cdef bint with_gradients, learned, updated
    cdef object weights_changed  # a function, for a loop whose optimizer we do not see

    cdef bint is_trained(self) except -1:
        return self.updated or (
            self.learned and self.weights_changed is not None and self.weights_changed()
        )

    cdef bint is_evaluated(self) except -1:
        return len(self.models) and not self.learned


@cython.final
@cython.internal
cdef class Steps:
    """Told of each event in `thread`, it opens and closes the step spans."""

    cdef unsigned long thread
    cdef Step step
    cdef size_t evaluated_source
    cdef bint has_optimizer, warm

    def __init__(self):
        self.thread = thread_ident()

    cdef wants_data(self, iterator, bint gradients):
        cdef size_t source = <size_t><void*>iterator
        cdef Step step = self.step
        self.between_steps()
        if step is self.step and step is not None and not (step.waits or step.learned):
            # The loop is deeper than the step, as when a model was tried before a span began.
            if step.frame.is_open and not step.frame.is_innermost():
                self.end(True)
        if (step := self.begin(gradients and source != self.evaluated_source, source)) is not None:
            step.waits += 1

    cdef ran_out_of_data(self):
        cdef Step step = self.step
        if step is not None and step.waits == 1 and not step.models and not step.learned:
            self.end(False)

    cdef between_steps(self):
        if self.step is not None and (self.step.is_trained() or self.step.is_evaluated()):
            self.end(True)

    cdef runs_model(self, model, bint gradients):
        cdef Step step = self.step
        key = <size_t><void*>model
        if step is not None:
            if key not in step.models:
                # A module with no weights after the optimizer's step is a metric.
                if step.is_trained() and next(iter(model.parameters()), None) is not None:
                    self.end(True)
            elif step.is_trained() or not (step.waits or step.with_gradients or step.learned):
                self.end(True)
        if (step := self.begin(gradients, 0)) is not None:
            step.models.add(key)
            step.with_gradients |= gradients
            if gradients and not self.has_optimizer and step.weights_changed is None:
                step.weights_changed = watch_weights(model)

    cdef runs_closure(self):
        if self.step is not None and self.step.is_trained():
            self.end(True)
        self.begin(True, 0)

    cdef learns(self):
        if self.thread != thread_ident():  # the loop runs in a thread of its own
            self.end(False)
            self.thread = thread_ident()
        if self.begin(True, 0) is not None:
            self.step.learned = True

    cdef updated(self):
        self.has_optimizer = True
        if self.step is not None:
            self.step.updated = True

    cdef worked(self, int64_t until):
        if self.step is not None:
            self.step.end = until
            self.step.frame.keep_samples()

    cdef Step begin(self, bint training, size_t source):
        cdef Step step
        if self.step is None and (frame := open_span(TRAIN_STEP if training else EVAL_STEP)):
            step = Step.__new__(Step)
            step.frame, step.source, step.end, step.models = frame, source, frame.start, set()
            self.step, frame.on_cut = step, self.cut
        return self.step

    def cut(self):
        """The span in which the step began is ending."""
        cdef Step step = self.step
        if step is None:
            return
        if step.is_trained() or (step.is_evaluated() and not step.with_gradients):
            self.end(False)
        else:  # That span was only a part of the step, which goes on outside the tree.
            step.frame.close_as(None, step.end)

    cdef end(self, bint at_once):
        """Unless `at_once`, no step follows, so it ended with its last work."""
        cdef Step step = self.step
        if step is None:
            return
        self.step = None
        name = TRAIN_STEP if step.updated or step.learned else EVAL_STEP if step.models else None
        if step.frame.is_open:
            step.frame.close_as(name, 0 if at_once else step.end)
        elif name:
            add_span_aside(name, "steps", step.frame.start, step.end)
        self.evaluated_source = step.source if name is EVAL_STEP else 0
        if name is TRAIN_STEP and not self.warm:
            self.warm = True
            for writer in automatic_writers():
                writer.forget_growth()


cdef watch_weights(model):
    """A function that tells whether the model's first weight has changed since now."""
    try:
        for first in model.parameters():
            if first.requires_grad and not first.is_inference():
                break
        else:
            return None
    except ValueError:  # a lazy module has no weights yet
        return None
    weight, version = ref(first), first._version
    return lambda: getattr(weight(), "_version", version) != version
