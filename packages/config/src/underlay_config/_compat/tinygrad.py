"""tinygrad's knobs: single flags, on the same cells and frames as the options of a module."""

import sys
from typing import Any, Generic, TypeVar

from .._module.attributes import new_home
from .._sources.environment import from_environment
from .._state import registry
from .._state.cell import Cell, Setting
from .._state.patch import ConfigPatch
from .._values.data import thaw
from .._values.messages import suggestion
from .._values.option import Declaration, Rules
from .._values.printing import canonical, portable_name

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

    __slots__ = ("__knob__", "__weakref__", "_declared", "_home")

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
        self._declared = True
        self._attach(cell, default_value)

    def _attach(self, cell: Cell, default: object) -> None:
        rules = Rules(cell.name, Declaration(default))
        cell.define(rules, True, from_environment(rules, cell.name))
        # torch.compile evaluates and guards an attribute of a module, but would try to trace a
        # property of any other object, and cannot trace a context variable.
        self.__knob__, self._home = cell, new_home()(cell.name)
        cell.show_in(type(self._home), "value")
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
        self.__knob__.assign(Setting(self.__knob__.rules.check(value), "assignment"))

    @value.deleter
    def value(self) -> None:
        self.__knob__.delete(sys._getframe(1))

    def __bool__(self) -> bool:
        return bool(self._home.value)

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
        return self.key, canonical(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return receive_knob, (self.__knob__.module, self.key, thaw(self.__knob__.rules.default))

    def __repr__(self) -> str:
        return f"<ContextVar {self.key}={self.value!r}>"


def receive_knob(module: str, key: str, default: object) -> Any:
    cell = registry.find_knob(module, key, default)
    if cell.knob is None:
        knob = object.__new__(ContextVar)
        knob._declared = False
        knob._attach(cell, default)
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
        for key, value in values.items():
            if key not in _knobs:
                raise KeyError(f"no knob named {key!r} is declared{suggestion(key, _knobs)}")
            cell = _knobs[key]
            if type(value) not in cell.unchecked:
                value = cell.rules.check(value)
                cell.allow_patches()
            changes[cell] = value
