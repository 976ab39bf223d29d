"""What an option accepts, from code, from a file or from the environment."""

from typing import Any, Literal, NamedTuple

from ._environment import read_variable
from ._literals import brief, canonical
from ._messages import located
from ._option import Declaration
from ._types import ANY, Kind, conform, from_default, from_examples
from ._values import SCALARS, freeze, thaw
from ._written import from_data, from_text

_EXACT = SCALARS - {float}  # Types whose equal values are the same value; 0.0 == -0.0.
Source = Literal["default", "env", "file", "assignment", "patch"]


class Setting(NamedTuple):
    value: Any
    source: Source
    where: str | None = None


class Rules:
    """The type, choices and validator of one option, and its checked default."""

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
        # The usual values are recognized at a glance: by type alone, or as one of a few.
        self.always: frozenset[type] = frozenset()
        self._listed: set[tuple[type, object]] = set()
        if self.validate is None and self.choices is None:
            classes = {form.cls for form in self.kind if not form.only}
            self.always = SCALARS if object in classes else SCALARS & classes
            self._listed = {(form.cls, value) for form in self.kind for value in form.only}
        elif self.validate is None and self.choices:
            self._listed = {(type(c), c) for c in self.choices.values() if type(c) in _EXACT}
        self.default = self.check(default)

    def check(self, value: object) -> Any:
        """The value as it is stored; TypeError or ValueError if it is not acceptable."""
        cls = type(value)
        if cls in self.always or (cls in _EXACT and (cls, value) in self._listed):
            return value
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
