"""The value of one option or knob."""

from collections.abc import Container
from types import FrameType
from typing import Any, Literal, NamedTuple

from .._values.data import freeze
from .._values.option import Rules
from .._values.printing import canonical
from . import frames

Source = Literal["default", "env", "file", "assignment", "patch"]


class Setting(NamedTuple):
    value: Any
    source: Source
    where: str | None = None


class Cell:
    """Where one option's process-wide value lives. It outlasts a reload, as patches refer to it.

    Until an option is first patched, every context agrees on its value, and so it is a plain class
    attribute of each *home* (a module or section, under each of its names), which reads several
    times faster than any property. The first patch adds a property on the class above, for good.
    Values and properties are on different classes, so neither write can undo the other, and there
    is no lock for a fork to copy while it is held.
    """

    __slots__ = (
        *("module", "name", "is_knob", "knob", "rules", "hashed", "initial", "shared", "earlier"),
        *("value", "homes", "epochs", "patchable", "assigned", "unchecked", "_written"),
    )

    def __init__(self, module: str, name: str, *, is_knob: bool = False) -> None:
        self.module, self.name, self.is_knob = module, name, is_knob
        self.knob: Any = None  # The object through which users hold a knob.
        self.homes: list[tuple[type, str]] = []
        self.epochs: list[list[object]] = []  # Of the hashes that it is part of.
        self.patchable = self.assigned = False  # At any time so far.
        self.unchecked: Container[type] = ()  # Types that a patch can take with no further call.
        self._written: tuple[object, str] = (None, "None")

    def define(self, rules: Rules, hashed: bool, initial: Setting | None) -> None:
        self.rules, self.hashed, self.unchecked = rules, hashed, ()
        self.initial = self.shared = initial or Setting(rules.default, "default")
        self.share(self.initial)

    def read(self) -> Any:
        """The value in this context."""
        return frames.current().get(self, self.value)

    def canonical(self) -> str:
        """The process-wide value as canonical text."""
        value, written = self.value, self._written
        if written[0] is not value:
            written = self._written = (value, canonical(value))
        return written[1]

    def setting(self) -> Setting:
        frame = frames.current()
        return Setting(frame[self], "patch") if self in frame else self.shared

    def assign(self, setting: Setting) -> None:
        if self in frames.current():
            frames.replace(self, setting.value)
        else:
            self.assigned = True
            self.share(setting)

    def delete(self, caller: FrameType) -> None:
        """Drop the assignment; or, when `mock.patch` is undoing itself, restore what it replaced.

        mock deletes an attribute that was not in `__dict__`, and puts the old value back only if
        the name has vanished. Hiding the option for that moment would break other threads, and for
        good where mock skips the second step (`create=True`, or a name such as `max`).
        """
        mock: Any = caller.f_locals.get("self") if caller.f_code.co_name == "__exit__" else None
        if not hasattr(mock, "temp_original"):
            self.share(self.initial)
            return
        original = mock.temp_original
        settings = (self.earlier, self.shared, self.initial)
        known = (s for s in settings if canonical(s.value) == canonical(original))
        self.assign(next(known, Setting(original, "assignment")))

    def share(self, setting: Setting) -> None:
        self.earlier, self.shared = self.shared, setting
        published = None
        while published is not self.shared:  # Again if another thread assigned meanwhile.
            published = self.shared
            # A copy, as C code such as `heapq` can edit even a read-only list: the default too.
            self.value = value = freeze(published.value)
            if not self.patchable:
                for home, name in self.homes:
                    setattr(home.__base__, name, value)
        for epoch in self.epochs:
            epoch[0] = object()

    def show_in(self, home: type, name: str) -> None:
        self.homes.append((home, name))
        setattr(home.__base__, name, self.value)
        if self.patchable:
            setattr(home, name, self._property())

    def allow_patches(self) -> None:
        if not self.patchable:
            for home, name in self.homes:
                setattr(home, name, self._property())
            self.patchable = True
        self.unchecked = self.rules.always

    def _property(self) -> property:
        current = frames.current
        return property(lambda _: current().get(self, self.value))
