"""Paths to the parts of a value as a user would write them, and the error for one with no key."""

from itertools import takewhile
from typing import Any, NamedTuple

from .._libraries.protocol import Unkeyable
from .definitions import owner_of

_LISTED = 4


class Failure(NamedTuple):
    """A value with no key."""

    place: str  # As in "argument `job.files[0]`".
    ignore: tuple[str, ...]  # The dotted path that would leave it out, if one would.
    holder: type | None  # The innermost class of the user's on the way.
    error: Unkeyable


def step(kind: type, name: Any) -> str:
    """Return how a path spells the way to a part."""
    if kind is object:
        return "" if name.startswith("<") else f".{name}"
    return f"[{name!r}]" if kind is dict else f"[{name}]" if kind is list else ""


def is_visible(name: Any, kind: type | None) -> bool:
    """Tell whether a path can go on through an object's part, which is of the given kind.

    What is in a pickle's state has positions, but none that mean anything to a user.
    """
    if not name.startswith("<") or name in ("<items>", "<compiled>"):
        return True
    return name in ("<values>", "<pairs>") and kind is dict


def locate(label: str, way: list[tuple[type, Any, Any]], error: Unkeyable) -> Failure:
    """Describe a failure from the containers on the way to it: each one's kind, step and self."""
    kind, _, path = label.partition(" ")
    dotted = path.rpartition("<locals>.")[2].replace("(", ".").rstrip(")").split(".")
    if kind in ("attribute", "default"):
        dotted = dotted[-2:]
    holder, can_ignore = None, True
    for index, (_, name, value) in enumerate(way):  # An attribute can sit in a pickle's state.
        kinds, names, _ = zip(*way[index : index + 3], strict=True)
        is_state = name == "<state>" and kinds == (object, list, dict)
        if is_state and names[2] in getattr(value, "__dict__", ()):
            way[index : index + 3] = [(object, names[2], value)]
    for index, (container, name, value) in enumerate(way):
        inner = way[index + 1][0] if index + 1 < len(way) else None
        if container is object and owner_of(type(value)) is None:
            holder = type(value)
        if container not in (object, dict, list) or (
            container is object and not is_visible(name, inner)
        ):
            break
        path += step(container, name)
        if container is not object or not name.startswith("<"):
            can_ignore &= isinstance(name, str) and (name.isidentifier() or name.isdigit())
            dotted += [name] * can_ignore
    is_named = kind in ("argument", "global", "closure", "attribute", "default")
    return Failure(f"{kind} `{path}`", tuple(dotted) if is_named else (), holder, error)


def _shared(paths: list[tuple[str, ...]]) -> tuple[str, ...]:
    steps = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    return tuple(names[0] for names in steps)


def failure_message(failures: list[Failure]) -> str:
    """Say what has no key, and how to get past all of it at once."""
    # The default of a parameter comes twice, and the parameter's name leaves out both.
    arguments = {each.ignore[0] for each in failures if each.place.startswith("argument")}
    failures = [
        each
        for each in failures
        if not (each.place.startswith("default") and each.ignore[1] in arguments)
    ]
    first = failures[0]
    by_variable: dict[str, list[tuple[str, ...]]] = {}
    for each in failures:
        if each.ignore:
            by_variable.setdefault(each.ignore[0], []).append(each.ignore)
    names = list(
        dict.fromkeys(
            ".".join(path)
            for paths in by_variable.values()
            for path in (paths if len(paths) <= _LISTED else [_shared(paths)])
        )
    )
    ways = []
    if names:
        what = "it" if len(names) == 1 else "them"
        ways.append(
            f"leave {what} out with `ignore={names[0] if len(names) == 1 else tuple(names)!r}`"
        )
    if first.holder:
        ways.append(f"give `{first.holder.__name__}` a `__cache_key__()` method")
    ways.append("call `register_key(cls, fn)` for its class")
    others = list(dict.fromkeys(each.place for each in failures if each.place != first.place))
    more = f" There is no key either for {', '.join(others[:_LISTED])}." if others else ""
    return f"cannot key {first.place}: {first.error}. To cache this, {', or '.join(ways)}.{more}"
