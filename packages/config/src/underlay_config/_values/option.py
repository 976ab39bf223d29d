"""How an option is declared, and what it accepts."""

from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple, TypeVar, cast

from .data import FUNCTION, SCALARS, base_type, copy_value
from .messages import located
from .parsing import from_data
from .printing import brief, canonical
from .types import UNKNOWN, Form, Kind, classes_in, conform, from_default, from_examples

T = TypeVar("T")


class Declaration(NamedTuple):
    default: Any
    env: str | None = None
    choices: tuple[Any, ...] | None = None
    validate: Callable[[Any], object] | None = None
    doc: str = ""
    hashed: bool = True
    alias_of: str | None = None
    deprecated: str | bool | None = None
    stored_in: tuple[object, str] | None = None  # Another library's attribute.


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


_EXACT = SCALARS - {float}  # Types whose equal values are the same value; 0.0 == -0.0.


class Rules:
    """The type, choices and validator of one option, and its checked default."""

    def __init__(self, label: str, declared: Declaration, annotated: Kind = ()) -> None:
        self.label, self.validate, self.hashed = label, declared.validate, declared.hashed
        self.none_is_unset = declared.default is None
        with located(label):
            default = copy_value(declared.default)
            choices = [copy_value(choice) for choice in declared.choices or ()]
            self.kind = annotated or _widened(from_default(default), choices)
            self.choices = None
            if declared.choices is not None:
                fitted = [conform(choice, self.kind) for choice in choices]
                self.choices = {canonical(choice): choice for choice in fitted}
        # `[1, 2]` accepts any list, but the text "3,4" surely means numbers.
        is_scalar = type(default) in SCALARS and not choices
        shown = from_default(default) if is_scalar else from_examples([default, *choices])
        self.written = annotated if annotated and annotated != UNKNOWN else shown
        self.takes_callables = FUNCTION in classes_in(self.kind + shown)
        # The usual values are recognized at a glance: by type alone, or as one of a few.
        self.always: Container[type] = ()
        self.listed: Container[tuple[type, object]] = ()
        if self.validate is None and self.choices is None:
            classes = {form.cls for form in self.kind if not form.only}
            self.always = SCALARS if object in classes else SCALARS & classes
            self.listed = {(form.cls, value) for form in self.kind for value in form.only} or ()
        elif self.validate is None and self.choices:
            self.listed = {(type(c), c) for c in self.choices.values() if type(c) in _EXACT}
        self.default = self.check(default)

    def check(self, value: object) -> Any:
        """The value as it is stored; TypeError or ValueError if it is not acceptable."""
        cls = type(value)
        if cls in self.always or (cls in _EXACT and (cls, value) in self.listed):
            return value
        with located(self.label):
            value = conform(copy_value(value, callables=self.takes_callables), self.kind)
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
        """A value from a file in the option's type, yet to be checked."""
        with located(self.label):
            try:
                return from_data(value, self.written)
            except TypeError:
                return from_data(value, self.kind)

    def from_dict(self, value: object) -> Any:
        """The same for a value that may have been in a file. One that fits is left as it is."""
        try:
            return conform(copy_value(value), self.kind)
        except (TypeError, ValueError):
            return self.from_file(value)


def _widened(kind: Kind, choices: list[Any]) -> Kind:
    """A default's kind, with room for choices of other types, as in `("auto", 1, 2)`."""
    for choice in choices:
        try:
            conform(choice, kind)
        except TypeError:
            kind += (Form(base_type(choice)),)
    return kind
