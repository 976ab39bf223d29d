"""Why a call misses, in words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .._inputs import WITHOUT_NATIVE, recorder
from .manifest import Manifest, decode

_LISTED = 5
_PHRASES = {
    "function": "the code of `{}`",
    "closure": "closure variable `{}`",
    "version": "the version= of `{}`",
    "ttl": "the ttl= of `{}`",
    "policy": "the inputs= or ignore= of `{}`",
    "wrapper": "the decorator of `{}`",
    "import": "the import of `{}`",
    "patch": "the patch to `{}`",
    "settings": "the settings of `{}`",
    "docstring": "the docstring of `{}`",
    "annotations": "the annotations of `{}`",
    "subclasses": "the subclasses of `{}`",
    "mode": "{}",
    "call": "the way that the arguments are passed",
}


@dataclass(frozen=True)
class CacheExplanation:
    """What `explain` returns: whether the call would `hit` and, if not, the `reasons`.

    The reasons are the differences from the most similar of the function's recent calls. `inputs`
    lists the files, variables and code that the stored call was seen to use, and `note` says how
    they were recorded, or that they were not. `recorder` is `"native"` where the native library
    watches this process's calls, and `"python"` where only Python's own events do.

    >>> @memoize(cache=Cache("explained"))
    ... def area(shape):
    ...     return shape["width"] * shape["height"]
    >>> area({"width": 2, "height": 3})
    6
    >>> print(area.explain({"width": 2, "height": 4}))
    miss: `shape['height']` changed from 3 to 4
    """

    hit: bool
    reasons: list[str]
    inputs: list[str] = field(default_factory=list)
    note: str = ""
    recorder: str = field(default_factory=recorder)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"inputs": [], "recorder": "", **state})  # Version 0.1 had neither.

    def __str__(self) -> str:
        verdict = "hit" if self.hit else f"miss: {'; '.join(self.reasons)}"
        note = self.note or WITHOUT_NATIVE * (self.recorder == "python")
        return f"{verdict} ({note})" if note else verdict


class CacheMissError(LookupError):
    """A memoized call missed while `UNDERLAY_CACHE=require` was set.

    `function` is its name, and `reasons` are those that `explain` gives.
    """

    def __init__(self, function: str, reasons: list[str]) -> None:
        super().__init__(function, reasons)
        self.function, self.reasons = function, reasons

    def __str__(self) -> str:
        return f"`{self.function}` missed under UNDERLAY_CACHE=require: {'; '.join(self.reasons)}"


class CacheCheckError(RuntimeError):
    """Under `UNDERLAY_CACHE=check`, a function did not return what the cache holds for the call.

    `function` is its name, and `difference` says where the two results first differ.
    """

    def __init__(self, function: str, difference: str) -> None:
        super().__init__(function, difference)
        self.function, self.difference = function, difference

    def __str__(self) -> str:
        return (
            f"`{self.function}` does not match its stored result: {self.difference}. It depends "
            "on something that the cache cannot see, such as a clock, randomness or the network. "
            "Make that an argument, or change its version="
        )


def nearest(manifest: Manifest, stored: Iterable[bytes]) -> list[str] | None:
    """Return the differences from the most similar stored manifest; `None` if there is none."""

    def distance(other: Manifest) -> tuple[int, int]:
        # Someone who asks why a call misses has most likely made that same call before.
        labels = [
            label for label in manifest if _digest(manifest[label]) != _digest(other.get(label))
        ]
        return len(differences(manifest, other)), sum(n.startswith("argument") for n in labels)

    others = [other for other in map(decode, stored) if other is not None]
    return differences(manifest, min(others, key=distance)) if others else None


def _digest(node: Any) -> Any:
    return node[0] if isinstance(node, list) else node and node.partition("=")[0]


def _change(now: Any, before: Any) -> str:
    new, old = (node.partition("=")[2] if isinstance(node, str) else "" for node in (now, before))
    return f"changed from {old} to {new}" if old and new else "changed"


def differences(new: Manifest, old: Manifest) -> list[str]:
    """Say what changed, as exactly as the manifests allow."""
    changed, appeared = [], []
    for label in {**new, **old}:
        kind, _, name = label.partition(" ")
        phrase = _PHRASES.get(kind, "{1} `{0}`")
        now, before = new.get(label), old.get(label)
        if _digest(now) == _digest(before):
            continue
        if kind == "library" and now and before:
            changed.append(f"library `{name}` changed from {before} to {now}")
        elif kind == "patch" and not (now and before):
            changed.append(f"{phrase.format(name)} {'is new' if now else 'was undone'}")
        elif kind in ("mode", "version", "ttl", "policy") or (now and before):
            lines = [
                f"`{name}{path}` {change}"
                if path and kind == "argument"
                else f"{phrase.format(name + path, kind)} {change}"
                for path, change in dict.fromkeys(_paths(now, before))
            ]
            if len(lines) > _LISTED:
                lines[_LISTED - 1 :] = [
                    f"{len(lines) - _LISTED + 1} more parts of `{name}` changed"
                ]
            changed += lines
        else:
            appeared.append(
                f"{phrase.format(name, kind)} {'is new' if now else 'is no longer used'}"
            )
    # Whatever came or went with another change is most likely its consequence.
    return changed or appeared


def _paths(now: Any, before: Any) -> Iterator[tuple[str, str]]:
    """Yield the paths to the innermost parts that differ, and how they do."""
    if not (isinstance(now, list) and isinstance(before, list)):
        yield "", _change(now, before)
        return
    ways = [
        w for w in {**now[1], **before[1]} if _digest(now[1].get(w)) != _digest(before[1].get(w))
    ]
    if not ways or "<class>" in ways:
        yield "", "changed"
        return
    for way in ways:
        for rest, change in _paths(now[1].get(way), before[1].get(way)):
            yield ("" if way.startswith("<") else way) + rest, change
