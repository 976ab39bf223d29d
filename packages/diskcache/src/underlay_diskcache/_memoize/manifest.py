"""A manifest: what went into a key, by name, so that `explain` can tell two keys apart.

It holds short digests, library versions and numbers, and never leaves the local tier. Stored, it is
a version byte and then deflated JSON: an object of nodes by label. A node is a digest, or a list of
a digest and an object of the nodes of its parts, by their steps (`.weight`, `[0]`). A number's
digest is followed by `=` and the number, unless it is under a name such as credentials have.
"""

import json
import zlib
from collections import deque
from typing import Any, TypeAlias

from .._keys import Key, digest, step
from .summary import is_credential

Manifest: TypeAlias = dict[str, Any]

_VERSION = b"\x01"
_MAX_NODES = 20_000
_MAX_DEPTH = 40
_MAX_SIZE = 1 << 24
_to_json = json.JSONEncoder(separators=(",", ":")).encode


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
