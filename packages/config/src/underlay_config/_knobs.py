"""Single flags, on the same cells and layers as the options of a module."""

import sys
from typing import Any, Generic, TypeVar

from . import _registry
from ._cell import Cell
from ._homes import new_home
from ._literals import canonical
from ._messages import suggestion
from ._option import Declaration
from ._patch import ConfigPatch
from ._rules import Rules, Setting
from ._transport import try_import
from ._values import thaw

T = TypeVar("T")

_knobs = _registry.knobs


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

    __slots__ = ("__weakref__", "_cell", "_home", "_received")
    _cell: Cell
    _home: Any

    def __init__(self, key: str, default_value: T) -> None:
        if not isinstance(key, str) or not key:
            raise TypeError(f"a knob's key is the name of a variable, got {key!r}")
        caller = sys._getframe(1)
        if caller.f_back and caller.f_globals.get("__name__") == "typing":  # ContextVar[int](...)
            caller = caller.f_back
        module = _registry.portable_name(caller.f_globals.get("__name__", "__main__"))
        first = self._declare(module, key, default_value, received=False)
        if first is not self:
            if not first._received:
                raise RuntimeError(
                    f"the knob {key} is already declared in {first._cell.module}; "
                    "import it from there"
                )
            # A pickle brought it here ahead of its declaration, and may be patching it now.
            first._cell.define(self._cell.rules, True, self._cell.initial)
            self._cell, self._home, first._received = first._cell, first._home, False

    def _declare(self, module: str, key: str, default: object, received: bool) -> "ContextVar[Any]":
        """Returns the first knob with this key, which may be this one."""
        rules = Rules(key, Declaration(default))
        self._received = received
        self._cell = Cell(module, key, is_knob=True)
        self._cell.define(rules, True, rules.from_environment(key))
        # torch.compile evaluates and guards an attribute of a module, but would try to trace a
        # property of any other object, and cannot trace a context variable.
        self._home = new_home()(key)
        self._cell.show_in(type(self._home), "value")
        first = _knobs.setdefault(key, self)
        if first is self:
            _registry.note_declaration()
        return first

    @property
    def key(self) -> str:
        """The name of the knob and of its variable."""
        return self._cell.name

    @property
    def value(self) -> T:
        """The value in this context."""
        return self._home.value  # type: ignore[no-any-return]

    @value.setter
    def value(self, value: T) -> None:
        self._cell.assign(Setting(self._cell.rules.check(value), "assignment"))

    @value.deleter
    def value(self) -> None:
        self._cell.delete(sys._getframe(1))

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
        return receive_knob, (self._cell.module, self.key, thaw(self._cell.rules.default))

    def __repr__(self) -> str:
        return f"<ContextVar {self.key}={self.value!r}>"


def receive_knob(module: str, key: str, default: object) -> ContextVar[Any]:
    """The knob that another process means. One from a script or notebook is declared now."""
    if key not in _knobs:
        try_import(module)
    if key in _knobs:
        return _knobs[key]
    return object.__new__(ContextVar)._declare(module, key, default, received=True)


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
            cell = _knobs[key]._cell
            if type(value) not in cell.unchecked:
                value = cell.rules.check(value)
                cell.allow_patches()
            changes[cell] = value
