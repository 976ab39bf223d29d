"""The `with` block of `verify`: a recorder goes in front of each patch, and comes out again."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

from .._apply import install
from .._apply.install import Entry
from .._apply.members import declared, find
from .._apply.slots import Attribute, Journal, atomically
from .._errors import PatchError, warn
from .._libraries import torch
from .recorder import Recorder, VerifyReport
from .tolerance import Tolerance


@contextlib.contextmanager
def recording(
    title: str, patches: Sequence[tuple[str, Entry]], tolerance: Tolerance, calls: int
) -> Iterator[VerifyReport]:
    if not isinstance(calls, int) or calls < 1:
        raise ValueError(f"calls must be a whole number of at least 1, got {calls!r}")
    recorders = [Recorder(name, tolerance, calls) for name, _ in patches]
    fronts: list[Entry] = []

    def put_in(journal: Journal) -> None:
        # Searched for first, as a recorder is itself a holder of the replacement.
        late = install.survey(live=[entry for _, entry in patches])
        pairs = [_front(each, entry) for each, (_, entry) in zip(recorders, patches, strict=True)]
        fronts[:] = [front for front, _ in pairs]
        install.adopt(journal, late | install.survey([f for f, above in pairs if not above]))
        for front, above in pairs:
            if above:
                front.found = [late[above]] if above in late else []
            install.install(journal, front, above)

    def take_out(journal: Journal) -> list[str]:
        for recorder in recorders:
            recorder.reference = None
        return install.remove_all(journal, [front for front in fronts if front.slots])

    report = VerifyReport(title, recorders)
    try:
        atomically(put_in)
        yield report
    finally:
        for message in atomically(take_out, insist=True):
            warn(message)
        fronts.clear()
    if not report.ok:
        raise PatchError(str(report))


def _front(recorder: Recorder, entry: Entry) -> tuple[Entry, Entry | None]:
    """The recorder as a layer, and the patch that it goes directly above, if any."""
    handle, new = entry.handle, entry.replacement
    if not (isinstance(new, type) or torch.is_module(new)):
        recorder.reference = lambda: handle.original if entry.slots else None
        function = _calling(recorder, declared(new)[1])
        stored = entry.base.dress(function, entry.with_receiver, entry.stored)
        parts = entry.base, entry.slots[0], new, entry.with_receiver, stored, entry.aliases
        return Entry(*parts, entry.module, handle=recorder), entry
    # A class or a module must stay what it is, so the method that does its work is watched.
    is_class = isinstance(new, type)
    names = [n for n in ("forward", "__call__") if isinstance(getattr(new, n, None), FunctionType)]
    name = next(iter(names), "__init__") if is_class else "forward"
    old = getattr(handle.original, name, handle.original) if is_class else handle.original
    recorder.reference = lambda: old if entry.slots else None
    base = find(new, name, install.storing)[1]
    function = _calling(recorder, base.callable(is_class))
    stored = base.dress(function, is_class, None)
    front = Entry(base, Attribute.of(new, name), function, is_class, stored, True, entry.module)
    front.handle = recorder
    return front, None


def _calling(recorder: Recorder, like: Any) -> Callable[..., Any]:
    choose = torch.never_traced(recorder.choose)

    # Libraries read the signature of `forward`, and the marks that they have left on a function.
    @functools.wraps(like, updated=["__dict__"] if type(like) is FunctionType else [])
    def verified(*args: Any, **kwargs: Any) -> Any:
        return choose((args, kwargs))(*args, **kwargs)

    return torch.unmarked(verified)
