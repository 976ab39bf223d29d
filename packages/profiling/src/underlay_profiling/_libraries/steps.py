"""Finding the steps of a loop that nobody has marked.

A step begins with a wait for data or a forward pass, and lasts until the first of those that comes
after its work is done. So what follows the optimizer, such as logging, is part of it.
"""

import threading
from collections.abc import Callable

from .._recording.recorder import Frame, add_span_aside, automatic_writers, open_span
from .names import EVAL_STEP, TRAIN_STEP


class _Step:
    def __init__(self, frame: Frame, source: int | None) -> None:
        self.frame, self.source = frame, source
        self.end = frame.start
        self.waits = 0
        self.models: set[int] = set()
        self.with_gradients = self.learned = self.updated = False
        self.weights_changed: Callable[[], bool] | None = None

    def is_trained(self) -> bool:
        return self.updated or (
            self.learned and bool(self.weights_changed and self.weights_changed())
        )

    def is_evaluated(self) -> bool:
        return bool(self.models) and not self.learned


class Steps:
    """Told of each event in `thread`, it opens and closes the step spans."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.has_optimizer = False
        self.step: _Step | None = None
        self._evaluated_source: int | None = None
        self._warm = False

    def wants_data(self, source: int, gradients: bool) -> None:
        """`source` identifies the iterator."""
        if step := self.step:
            # The loop is deeper than the step, as when a model was tried before a span began.
            outgrown = not step.waits and step.frame.is_open and not step.frame.is_innermost()
            if step.is_trained() or step.is_evaluated() or (outgrown and not step.learned):
                self.end(now=True)
        if step := self._begin(gradients and source != self._evaluated_source, source):
            step.waits += 1

    def ran_out_of_data(self) -> None:
        if (step := self.step) and step.waits == 1 and not step.models and not step.learned:
            self.end()

    def between_steps(self) -> None:
        if self.step and (self.step.is_trained() or self.step.is_evaluated()):
            self.end(now=True)

    def runs_model(self, model: int, gradients: bool) -> None:
        if step := self.step:
            again = model in step.models and not (step.with_gradients or step.learned)
            if step.is_trained() or again:
                self.end(now=True)
        if step := self._begin(gradients, None):
            step.models.add(model)
            step.with_gradients |= gradients

    def runs_closure(self) -> None:
        if self.step and self.step.is_trained():
            self.end(now=True)
        self._begin(True, None)

    def learns(self) -> None:
        if self.thread != threading.get_ident():  # the loop runs in a thread of its own
            self.end()
            self.thread = threading.get_ident()
        if step := self._begin(True, None):
            step.learned = True

    def updated(self) -> None:
        self.has_optimizer = True
        if self.step:
            self.step.updated = True

    def worked(self, until: int) -> None:
        if self.step:
            self.step.end = until
            self.step.frame.keep_samples()

    def _begin(self, training: bool, source: int | None) -> _Step | None:
        if self.step is None and (frame := open_span(TRAIN_STEP if training else EVAL_STEP)):
            self.step, frame.on_cut = _Step(frame, source), self._cut
        return self.step

    def _cut(self) -> None:
        """The span in which the step began is ending."""
        if step := self.step:
            if step.is_trained() or (step.is_evaluated() and not step.with_gradients):
                self.end()
            else:  # That span was only a part of the step, which goes on outside the tree.
                step.frame.close_as(None, step.end)

    def end(self, now: bool = False) -> None:
        """Unless `now`, no step follows, so it ended with its last work."""
        step, self.step = self.step, None
        if step is None:
            return
        name = TRAIN_STEP if step.updated or step.learned else EVAL_STEP if step.models else None
        if step.frame.is_open:
            step.frame.close_as(name, 0 if now else step.end)
        elif name:
            add_span_aside(name, "steps", step.frame.start, step.end)
        self._evaluated_source = step.source if name == EVAL_STEP else None
        if name == TRAIN_STEP and not self._warm:
            self._warm = True
            for writer in automatic_writers():
                writer.forget_growth()
