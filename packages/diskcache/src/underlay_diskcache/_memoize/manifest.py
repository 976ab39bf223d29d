"""A manifest: what went into a key, by name, so that `explain` can tell two keys apart.

It holds short digests, library versions and numbers, and never leaves the local tier. Stored, it is
a version byte and then deflated JSON: an object of nodes by label. A node is a digest, or a list of
a digest and an object of the nodes of its parts, by their steps (`.weight`, `[0]`). A number's
digest is followed by `=` and the number, unless it is under a name such as credentials have.
"""

import json
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from .._keys import Key, digest, step
from .summary import is_credential

Manifest: TypeAlias = dict[str, Any]

_VERSION = b"\x01"
_MAX_NODES = 20_000
_MAX_DEPTH = 40
_MAX_SIZE = 1 << 24
_to_json = json.JSONEncoder(separators=(",", ":")).encode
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


def _short(token: Any) -> str:
    return digest(token)[:6].hex()


def _number(token: Any) -> str:
    is_short = type(token) in (bool, float) or (type(token) is int and abs(token) < 2**64)
    return f"={token!r}" if is_short else ""


def manifest_of(key: Key) -> Manifest:
    """Describe a key, outermost parts first, as far as the limits allow."""
    parts, details, versions = key.contents()
    by_label: dict[str, dict[str, Any]] = {}
    for label, token in parts:  # Several helpers can read one global, or two of the same name.
        by_label.setdefault(label, {})[_short(token)] = token
    manifest: Manifest = {f"library {name}": version for name, version in versions}
    pending: deque[tuple[Manifest, str, Any, int, bool]] = deque()
    for label, tokens in by_label.items():
        manifest[label] = "".join(sorted(tokens))
        if len(tokens) == 1:
            pending.append((manifest, label, next(iter(tokens.values())), 0, False))
    room = _MAX_NODES
    while pending:
        parent, name, token, depth, is_secret = pending.popleft()
        if (number := _number(token)) and not (is_secret or is_credential(name)):
            parent[name] += number * (len(parent[name]) == 12)
        elif room > 0 and depth < _MAX_DEPTH and type(token) is tuple and token in details:
            kind, names, members = details[token]
            is_secret = is_secret or is_credential(name)
            children: Manifest = {}
            parent[name] = [parent[name], children]
            for each, member in zip(names or range(len(members)), members, strict=True):
                # A part with no name of its own keeps its brackets, and so shows in no path.
                way = step(kind, each)[:80] or str(each)
                children[way] = children.get(way, "") + _short(member)
                if len(children[way]) == 12:
                    pending.append((children, way, member, depth + 1, is_secret))
            room -= len(members)
    return manifest


def encode(manifest: Manifest) -> bytes:
    """Return a manifest as it is stored."""
    packer = zlib.compressobj(1, wbits=11, memLevel=4)  # Larger tables take longer to set up.
    return _VERSION + packer.compress(_to_json(manifest).encode()) + packer.flush()


def decode(stored: bytes) -> Manifest | None:
    """Return a stored manifest, or `None` if it is damaged or of another version."""
    if not stored.startswith(_VERSION):
        return None
    try:
        manifest = json.loads(zlib.decompressobj().decompress(stored[1:], _MAX_SIZE))
    except (zlib.error, ValueError, RecursionError):
        return None
    return manifest if _is_sound(manifest, 0) else None


def _is_sound(nodes: Any, depth: int) -> bool:
    def is_node(node: Any) -> bool:
        match node:
            case [str(), children]:
                return depth < _MAX_DEPTH and _is_sound(children, depth + 1)
        return isinstance(node, str)

    return isinstance(nodes, dict) and all(map(is_node, nodes.values()))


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
