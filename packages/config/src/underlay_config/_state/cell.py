"""The value of one option or knob."""

from collections.abc import Container
from types import ModuleType
from typing import Any, Literal, NamedTuple

from .._values.data import SCALARS, copy_value, is_editable
from .._values.messages import located
from .._values.option import Rules
from .._values.printing import appearance, canonical
from . import frames
from .frames import Layer

Source = Literal["default", "env", "file", "command line", "assignment", "patch"]


class Setting(NamedTuple):
    value: Any
    source: Source
    where: str | None = None


class Cell:
    """Where one option's process-wide value lives. It outlasts a reload, as patches refer to it.

    Until an option is first patched, every context agrees on its value, and so it is a plain class
    attribute of each class (that of a module or section, under each name), which reads several
    times faster than any property. The first patch adds a property on the class above, for good.
    Values and properties are on different classes, so neither write can undo the other, and there
    is no lock for a fork to copy while it is held.
    """

    __slots__ = (
        *("module", "name", "is_knob", "knob", "rules", "hashed", "initial", "shared", "value"),
        *("classes", "fingerprints", "patchable", "assigned", "unchecked", "_written", "_stable"),
    )

    def __init__(self, module: str, name: str, *, is_knob: bool = False) -> None:
        self.module, self.name, self.is_knob = module, name, is_knob
        self.knob: Any = None  # The object through which users hold a knob.
        self.classes: list[tuple[type, str]] = []
        self.fingerprints: tuple[Any, ...] = ()  # The hashes that it is part of.
        self.patchable = self.assigned = False  # At any time so far.
        self.unchecked: Container[type] = ()  # Types that a patch can take with no further call.
        self._stable: tuple[object, str] = (..., "")
        self._written: tuple[object, object, str] = (None, None, "None")

    def define(self, rules: Rules, initial: Setting | None = None) -> None:
        self.rules, self.hashed, self.unchecked = rules, rules.hashed, ()
        self.initial = initial or Setting(rules.default, "default")
        self.share(self.initial)

    def read(self) -> Any:
        """The value in this context."""
        return frames.current().get(self, self.value)

    def is_volatile(self, value: object) -> bool:
        """Whether this value of the cell can change with no assignment."""
        return is_editable(value)

    def canonical(self, value: object) -> str:
        """A value that was read from this cell as canonical text, with any edits made to it."""
        if type(value) in SCALARS:
            return canonical(value)
        look, written = appearance(value), self._written
        if written[0] is not value or written[1] != look:
            with located(f"{self.rules.label} was edited in place"):
                copy = copy_value(value, callables=self.rules.takes_callables)
            written = self._written = (value, look, canonical(copy))
        return written[2]

    def stable_text(self) -> str:
        """The process-wide value as canonical text; empty if it is volatile."""
        value, stable = self.value, self._stable
        if stable[0] is not value:
            stable = self._stable = (value, "" if self.is_volatile(value) else canonical(value))
        return stable[1]

    def setting(self) -> Setting:
        """The value in this context, and where it came from."""
        shared, value = self.shared, self.read()
        if self in frames.current():
            return Setting(value, "patch")
        if self.is_volatile(value) and self.canonical(value) != canonical(shared.value):
            self.assigned = True
            return Setting(value, "assignment")
        return shared

    def assign(self, setting: Setting) -> None:
        if made := frames.holder(self):
            frames.replace(made, {self: setting.value})
        else:
            self.assigned = True
            self.share(setting)

    def share(self, setting: Setting) -> None:
        self.shared, published = setting, None
        while published is not self.shared:  # Again if another thread assigned meanwhile.
            published = self.shared
            # A copy, so that an edit in place can be told, and never reaches the default.
            self.value = value = copy_value(published.value)
            if not self.patchable:
                for cls, name in self.classes:
                    setattr(cls.__base__, name, _as_attribute(value))
        self.void_hashes()

    def void_hashes(self) -> None:
        for fingerprint in self.fingerprints:
            fingerprint.epoch = object()

    def show_in(self, cls: type, name: str) -> None:
        self.classes.append((cls, name))
        setattr(cls.__base__, name, _as_attribute(self.value))
        if self.patchable:
            setattr(cls, name, self._property())

    def for_patch(self, value: object, patch: Layer) -> Any:
        """Check a value that is not of an `unchecked` type, and get ready for its patch."""
        if not (self.patchable and type(value) is str and (str, value) in self.rules.listed):
            value = self.rules.check(value)
            self.allow_patches()
            if type(value) not in SCALARS:
                patch._careful = patch._careful or is_editable(value)
        return value

    def allow_patches(self) -> None:
        if not self.patchable:
            for cls, name in self.classes:
                setattr(cls, name, self._property())
            self.patchable = True
        self.unchecked = self.rules.always

    def _property(self) -> property:
        current = frames.current
        return property(lambda _: current().get(self, self.value))


def _as_attribute(value: Any) -> object:
    """On a class, a function would be read as a method."""
    return staticmethod(value) if callable(value) else value


def new_class(base: type[ModuleType], name: str, *, has_fallback: bool = False) -> Any:
    """A pair of classes for one module object: properties above, plain values below (see `Cell`).

    Values stay out of `__dict__`, where torch.compile would read them and miss a patch.
    """
    namespace: dict[str, object] = {"__module__": base.__module__, "__doc__": base.__doc__}
    namespace["__slots__"] = ()
    values = type(base.__name__, (base,), namespace)
    if not has_fallback:  # A module's `__getattr__` is all that its own, slower lookup adds.
        namespace["__getattribute__"] = object.__getattribute__
    return type(name, (values,), namespace)  # Python's error for an unknown attribute has the name.


class BorrowedCell(Cell):
    """An option whose process-wide value is an attribute of another library's module."""

    def __init__(self, module: str, name: str, stored_in: tuple[object, str]) -> None:
        super().__init__(module, name)
        self._stored_in, self.patchable = stored_in, True

    @property
    def value(self) -> Any:
        return getattr(*self._stored_in)

    @value.setter
    def value(self, value: object) -> None:
        if appearance(value) != appearance(self.value):
            setattr(*self._stored_in, value)

    def is_volatile(self, value: object) -> bool:
        return True
