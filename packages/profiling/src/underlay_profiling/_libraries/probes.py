"""Replacing attributes for as long as a session lasts, and noticing imports.

It uses CPython's private `importlib._bootstrap._find_and_load`, tested on 3.11 to 3.14. Without
that, only libraries that were imported before the session get automatic spans, and a note says so.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._recording.recorder import open_span, recording_automatically
from .names import IMPORT

_ABSENT = object()


def _own(owner: Any, name: str) -> Any:
    """The attribute as it is stored, unless it is inherited."""
    return vars(owner).get(name, _ABSENT) if hasattr(owner, "__dict__") else getattr(owner, name)


class Patches:
    """What has been replaced, and `notes` on what could not be."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.on_removal: list[Callable[[], object]] = []
        self.active = True

    @contextmanager
    def needed_for(self, what: str) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError) as error:
            self.notes.append(
                f"There are no spans for {what}: this release lacks a hook ({error})."
            )

    def wrap(self, owner: Any, name: str, make: Callable[[Any], Any]) -> None:
        self.replace(owner, name, make(getattr(owner, name)))

    def replace(self, owner: Any, name: str, new: Any, old: Any = _ABSENT) -> None:
        """Removal puts back `old`, which by default is what `owner` itself holds now."""
        old = _own(owner, name) if old is _ABSENT else old
        setattr(owner, name, new)

        def undo() -> None:
            # If someone has wrapped ours, theirs must stay. Ours then only passes calls on.
            if _own(owner, name) is new:
                delattr(owner, name) if old is _ABSENT else setattr(owner, name, old)

        self.on_removal.append(undo)

    def remove(self) -> None:
        self.active = False
        while self.on_removal:
            self.on_removal.pop()()


def watch_imports(patches: Patches, wanted: dict[str, Callable[[Any], None]]) -> None:
    """Time each outermost import, and hand over each wanted module once it is whole."""
    importing: set[int] = set()

    def offer(name: str) -> None:
        module = sys.modules.get(name)
        whole = module and not getattr(getattr(module, "__spec__", None), "_initializing", False)
        if whole and patches.active and (take := wanted.pop(name, None)):
            take(module)

    def make(find_and_load: Any) -> Any:
        def load(name: str, *args: Any, **kwargs: Any) -> Any:
            frame, thread = None, threading.get_ident()
            if thread not in importing and name not in sys.modules and recording_automatically():
                importing.add(thread)
                frame = open_span(IMPORT, None, {"module": name})
            try:
                module = find_and_load(name, *args, **kwargs)
            finally:
                if frame is not None:
                    importing.discard(thread)
                    frame.close()
            if name in wanted:
                offer(name)
            return module

        # Warnings, tracebacks and torch.compile pass over the frames that have this file name.
        load.__code__ = load.__code__.replace(co_filename=find_and_load.__code__.co_filename)
        return functools.update_wrapper(load, find_and_load)

    with patches.needed_for("imports, or for libraries that were imported during the session"):
        patches.wrap(sys.modules["_frozen_importlib"], "_find_and_load", make)
    for name in list(wanted):
        offer(name)
