"""tinygrad's `getenv` and knobs: single flags, on the same engine as the options of a module."""

import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from .._sources.environment import from_environment, trimmed
from .._state import registry
from .._state.assignment import DELETE, assign_attribute
from .._state.cell import Cell, new_class
from .._state.patch import ConfigPatch
from .._values.data import copy_value, holds_function
from .._values.messages import located, suggestion
from .._values.option import Declaration, Rules
from .._values.parsing import from_text
from .._values.printing import portable_name
from .._values.types import ANY, from_examples

T = TypeVar("T")

_knobs = registry.knobs


class ContextVar(Generic[T]):
    """A knob: one flag, named like the environment variable that sets it.

    It has the type of its default, and tests and compares as its value does. Assigning to `value`
    is process-wide; `Context` changes it in one thread or task. A name can be declared only once.

    ```python
    DEBUG = ContextVar("DEBUG", 0)
    with Context(DEBUG=2):
        assert DEBUG >= 2
    ```
    """

    # No `__slots__`: with them, torch.compile 2.4 does not find `__bool__`, and assumes True.
    __knob__: Cell
    _home: Any
    _declared: bool

    def __init__(self, key: str, default_value: T) -> None:
        if not isinstance(key, str) or not key:
            raise TypeError(f"a knob's key is the name of a variable, got {key!r}")
        caller = sys._getframe(1)
        if caller.f_back and caller.f_globals.get("__name__") == "typing":  # ContextVar[int](...)
            caller = caller.f_back
        module = portable_name(caller.f_globals.get("__name__", "__main__"))
        # A pickle may have brought it here ahead of its declaration, and be patching it now.
        cell = _knobs.get(key) or Cell(module, key, is_knob=True)
        if cell.knob is not None and cell.knob._declared:
            raise RuntimeError(
                f"the knob {key} is already declared in {cell.module}; import it from there"
            )
        self._attach(cell, default_value, declared=True)

    def _attach(self, cell: Cell, default: object, declared: bool) -> None:
        rules = Rules(cell.name, Declaration(default))
        cell.define(rules, from_environment(rules, cell.name))
        # torch.compile evaluates and guards an attribute of a module, but would try to trace a
        # property of any other object, and cannot trace a context variable.
        home = new_class(ModuleType, "module")(cell.name)
        vars(self).update(__knob__=cell, _home=home, _declared=declared)
        cell.show_in(type(home), "value")
        _knobs[cell.name], cell.knob = cell, self
        registry.declare(cell, cell.module, self)

    @property
    def key(self) -> str:
        """The name of the knob and of its variable."""
        return self.__knob__.name

    @property
    def value(self) -> T:
        """The value in this context."""
        return self._home.value  # type: ignore[no-any-return]

    @value.setter
    def value(self, value: T) -> None:
        assign_attribute(self.__knob__, value, sys._getframe(1))

    @value.deleter
    def value(self) -> None:
        assign_attribute(self.__knob__, DELETE, sys._getframe(1))

    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if name != "value":
                raise AttributeError(f"a knob has no attribute {name!r} to assign; assign `value`")
            assign_attribute(self.__knob__, value, sys._getframe(1))

    def __bool__(self) -> bool:
        # `bool()` may give torch.compile a symbolic value, on which 2.10 takes the wrong branch.
        return True if self._home.value else False  # noqa: SIM210

    def __int__(self) -> int:
        return int(self._home.value)

    def __eq__(self, other: object) -> bool:
        return self._home.value == other  # type: ignore[no-any-return]

    def __ne__(self, other: object) -> bool:
        return self._home.value != other  # type: ignore[no-any-return]

    def __lt__(self, other: object) -> bool:
        return self._home.value < other  # type: ignore[no-any-return]

    def __le__(self, other: object) -> bool:
        return self._home.value <= other  # type: ignore[no-any-return]

    def __gt__(self, other: object) -> bool:
        return self._home.value > other  # type: ignore[no-any-return]

    def __ge__(self, other: object) -> bool:
        return self._home.value >= other  # type: ignore[no-any-return]

    # Equal to a value that can change, so `knob in {1, 2}` must fail rather than be wrong.
    __hash__ = None  # type: ignore[assignment]

    def __cache_key__(self) -> object:
        value = self.value
        key = self.key, self.__knob__.canonical(value)
        return (*key, value) if holds_function(value) else key

    def __reduce__(self) -> tuple[Any, ...]:
        cell = self.__knob__
        return receive_knob, (cell.module, cell.name, copy_value(cell.rules.default))

    def __repr__(self) -> str:
        return f"<ContextVar {self.key}={self.value!r}>"


def receive_knob(module: str, key: str, default: object) -> Any:
    cell = registry.find_knob(module, key, default)
    if cell.knob is None:
        object.__new__(ContextVar)._attach(cell, default, declared=False)
    return cell.knob


class Context(ConfigPatch):
    """A patch of knobs by name, as in `with Context(DEBUG=2):`. It is also a decorator.

    It holds in this thread or task, and leaving it undoes only its own keys.

    >>> Context(NO_SUCH_KNOB=1)
    Traceback (most recent call last):
    KeyError: "no knob named 'NO_SUCH_KNOB' is declared...
    """

    __slots__ = ()

    def __init__(self, /, **values: object) -> None:
        changes = self._changes = {}
        self._careful = False
        for key in values:
            try:
                value, cell = values[key], _knobs[key]
            except KeyError:
                message = f"no knob named {key!r} is declared{suggestion(key, _knobs)}"
                raise KeyError(message) from None
            if type(value) not in cell.unchecked:
                value = cell.for_patch(value, self)
            changes[cell] = value


@overload
def getenv(key: str) -> int: ...
@overload
def getenv(key: str, default: None) -> str | None: ...
@overload
def getenv(key: str, default: T) -> T: ...
def getenv(key: str, default: Any = 0) -> Any:
    """The variable `key` as it is now, read as the type of `default`; or `default` if it is unset.

    Spaces are trimmed, and an empty variable is unset unless `default` is a string. Booleans are
    `1/0`, `true/false`, `yes/no` or `on/off`, in any case. Lists are separated by commas, with
    items of the type of the default's items. A default of `None` gives the string. Any other text
    is a `ValueError` that names the variable.

    >>> import os
    >>> os.environ["EXAMPLE_SIZES"] = "8, 16"
    >>> getenv("EXAMPLE_SIZES", [1])
    [8, 16]
    >>> del os.environ["EXAMPLE_SIZES"]
    >>> getenv("EXAMPLE_SIZES", [1])
    [1]
    """
    if key not in os.environ:
        return default
    with located(f"${key}"):
        kind = ANY if default is None else from_examples([default])
        text = trimmed(os.environ[key], kind)
        return default if text is None else from_text(text, kind)
