"""How an option is declared."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar, cast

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
