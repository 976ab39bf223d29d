"""One option: how it is declared, what it accepts, and the cell that holds its value."""

from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar, cast

from . import _layers
from ._environment import read_variable
from ._literals import brief, canonical
from ._messages import located
from ._types import ANY, Kind, conform, from_default, from_examples
from ._values import SCALARS, freeze, thaw
from ._written import from_data, from_text

T = TypeVar("T")
Source = Literal["default", "env", "file", "assignment", "patch"]


class Declaration(NamedTuple):
    default: Any
    env: str | None = None
    choices: tuple[Any, ...] | None = None
    validate: Callable[[Any], object] | None = None
    doc: str = ""
    hashed: bool = True
    alias_of: str | None = None
    deprecated: str | bool | None = None


def Option(
    default: T,
    *,
    env: str | None = None,
    choices: Iterable[object] | None = None,
    validate: Callable[[Any], object] | None = None,
    doc: str = "",
    hashed: bool = True,
    alias_of: str | None = None,
    deprecated: str | bool | None = None,
) -> T:
    """Declare an option that needs more than a default. Type checkers see the default's type.

    Args:
        default: The value when nothing overrides it.
        env: A variable that overrides the default, read when the module is installed.
        choices: The only values allowed.
        validate: Called with each new value. It refuses one by raising `ValueError`, or by
            returning a false value other than `None`.
        doc: The help that `describe()` gives.
        hashed: False for an option that does not affect results, such as verbosity.
        alias_of: The option that this name stands for: `"name"`, `"section.name"` or
            `"other.module.name"`. That option's default, type and checks apply.
        deprecated: What to do instead, for one `FutureWarning` when the option is first used.

    >>> precision: str = Option("fp32", env="MYLIB_PRECISION", choices=("fp32", "bf16"))
    """
    if isinstance(choices, str):
        raise TypeError(f"choices takes several values, such as ({choices!r},), not one string")
    if env is not None and not isinstance(env, str):
        raise TypeError(f"env takes the name of one variable, got {env!r}")
    if alias_of and (choices is not None or validate or not hashed):
        raise TypeError(f"an alias takes choices, validate and hashed from {alias_of!r}")
    listed = None if choices is None else tuple(choices)
    return cast(T, Declaration(default, env, listed, validate, doc, hashed, alias_of, deprecated))


class Setting(NamedTuple):
    value: Any
    source: Source
    where: str | None = None


class Rules:
    """What an option accepts."""

    def __init__(self, label: str, declared: Declaration, annotated: Kind = ()) -> None:
        self.label = label
        self.validate = declared.validate
        self.none_is_unset = declared.default is None
        with located(label):
            default = thaw(declared.default)
            choices = [thaw(choice) for choice in declared.choices or ()]
            self.kind = annotated or _widened(from_default(default), choices)
            self.choices = None
            if declared.choices is not None:
                fitted = [conform(choice, self.kind) for choice in choices]
                self.choices = {canonical(choice): choice for choice in fitted}
        # `[1, 2]` accepts any list, but the text "3,4" surely means numbers.
        unsaid = default is None and not choices
        self.written = annotated or (ANY if unsaid else from_examples([default, *choices]))
        self.default = self.check(default)

    def unchecked_type(self) -> type | None:
        """A type whose every value is acceptable as it is."""
        if self.choices is None and self.validate is None:
            for form in self.kind:
                if form.cls in SCALARS and not form.only and type(self.default) is form.cls:
                    return form.cls
        return None

    def check(self, value: object) -> Any:
        """The value as it is stored; TypeError or ValueError if it is not acceptable."""
        with located(self.label):
            value = freeze(conform(thaw(value), self.kind))
            if value is None and self.none_is_unset:
                return None
            if self.choices is not None and canonical(value) not in self.choices:
                allowed = ", ".join(map(brief, self.choices.values()))
                raise ValueError(f"expected one of {allowed}, got {brief(value)}")
            verdict = self.validate(value) if self.validate else None
            if verdict is not None and not verdict:
                name = getattr(self.validate, "__name__", "<lambda>").replace("<lambda>", "check")
                raise ValueError(f"{brief(value)} does not pass the option's {name}")
            return value

    def from_file(self, value: object) -> Any:
        """A value from TOML or JSON in the option's type, yet to be checked."""
        with located(self.label):
            try:
                return from_data(value, self.written)
            except TypeError:
                return from_data(value, self.kind)

    def from_environment(self, variable: str | None) -> Setting | None:
        """What a variable says, checked, if it is set."""
        text = read_variable(variable, self.written) if variable else None
        if text is None:
            return None
        with located(f"${variable}"):
            with located(self.label):
                value = from_text(text, self.written)
            return Setting(self.check(value), "env", variable)


def _widened(kind: Kind, choices: list[Any]) -> Kind:
    """A default's kind, with room for choices of other types, as in `("auto", 1, 2)`."""
    for choice in choices:
        try:
            conform(choice, kind)
        except TypeError:
            kind += (from_examples([choice])[0]._replace(items=()),)
    return kind


class Cell:
    """Where one option's process-wide value lives. It outlasts a reload, as patches refer to it.

    Until an option is first patched, every context agrees on its value, and so it is a plain class
    attribute of each *home* (a module or section, under each of its names), which reads several
    times faster than any property. The first patch adds a property on the class above, for good.
    Values and properties are on different classes, so neither write can undo the other, and there
    is no lock for a fork to copy while it is held.
    """

    __slots__ = (
        *("module", "name", "is_knob", "rules", "hashed", "initial", "shared", "earlier"),
        *("value", "homes", "patchable", "unchecked", "_written"),
    )

    # Replaced after every change to any process-wide value.
    epoch: ClassVar[list[object]] = [object()]

    def __init__(self, module: str, name: str, *, is_knob: bool = False) -> None:
        self.module, self.name, self.is_knob = module, name, is_knob
        self.homes: list[tuple[type, str]] = []
        self.patchable = False
        self.unchecked: type | None = None  # Set once patchable; lets a patch skip the checks.
        self._written: tuple[object, str] = (None, "None")

    def define(self, rules: Rules, hashed: bool, initial: Setting | None) -> None:
        self.rules, self.hashed, self.unchecked = rules, hashed, None
        self.initial = self.shared = initial or Setting(rules.default, "default")
        self.share(self.initial)

    def read(self) -> Any:
        """The value in this context."""
        return _layers.current().get(self, self.value)

    def canonical(self) -> str:
        """The process-wide value as canonical text."""
        value, written = self.value, self._written
        if written[0] is not value:
            written = self._written = (value, canonical(value))
        return written[1]

    def setting(self) -> Setting:
        frame = _layers.current()
        return Setting(frame[self], "patch") if self in frame else self.shared

    def assign(self, setting: Setting) -> None:
        if self in _layers.current():
            _layers.replace(self, setting.value)
        else:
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
        known = (setting for setting in (self.earlier, self.initial) if setting.value is original)
        self.assign(next(known, Setting(original, "assignment")))

    def share(self, setting: Setting) -> None:
        self.earlier, self.shared = self.shared, setting
        published = None
        while published is not self.shared:  # Again if another thread assigned meanwhile.
            published = self.shared
            self.value = published.value
            if not self.patchable:
                for home, name in self.homes:
                    setattr(home.__base__, name, published.value)
        Cell.epoch[0] = object()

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
        if self.unchecked is None:
            self.unchecked = self.rules.unchecked_type()

    def _property(self) -> property:
        current = _layers.current
        return property(lambda _: current().get(self, self.value))
