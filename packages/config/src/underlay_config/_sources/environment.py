"""Reading environment variables."""

import os
from typing import Any, TypeVar, overload

from .._state.cell import Setting
from .._values.messages import located
from .._values.option import Rules
from .._values.parsing import from_text
from .._values.types import ANY, Kind, from_examples

T = TypeVar("T")


def read_variable(key: str, kind: Kind) -> str | None:
    """The trimmed text of a variable, or None if it counts as unset."""
    text = os.environ.get(key)
    if text is None:
        return None
    return text.strip() or ("" if all(form.cls is str and not form.only for form in kind) else None)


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
        text = read_variable(key, kind)
        return default if text is None else from_text(text, kind)


def from_environment(rules: Rules, variable: str | None) -> Setting | None:
    """What a variable says, checked, if it is set."""
    text = read_variable(variable, rules.written) if variable else None
    if text is None:
        return None
    with located(f"${variable}"):
        with located(rules.label):
            value = from_text(text, rules.written)
        return Setting(rules.check(value), "env", variable)
