"""Finding a result again after its project has moved, when the key spells out where that lay.

`ROOT = Path(__file__).parent` puts an absolute path in a key, so a moved project has other keys. A
call like that also has a *portable* key, in which those paths are relative to its module. Under it
goes a pointer to the result, with a record in which every absolute path follows the anchors.
"""

import inspect
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any, Self

from .._keys import Key, digest, symbols_of
from .._keys.bytecode import nested
from .._runtime.errors import MISSING, StoreError
from .._tiers.local.catalog import DIGEST_SIZE
from .._tiers.store import Store
from . import index
from .anchors import Anchors
from .exclusions import upwards
from .record import AS_GIVEN, Record
from .results import folders_named_by

_PARSERS = {"basename", "name", "parts", "stem", "findall", "fullmatch", "match", "search"}


@dataclass(frozen=True)
class PortableKey:
    """A key as it would be anywhere."""

    digest: bytes
    folder: str  # Of the function's module.
    top: str  # The paths below this folder are taken to move with the module.

    @classmethod
    def of(cls, key: Key, function: Any) -> Self | None:
        """Return the portable form of a key; `None` if it holds no path that could move."""
        file = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__")
        if not (isinstance(file, str) and os.path.isabs(file)):
            return None
        folder, top = _folders_of(file)
        parts, details, versions = key.contents()
        changed: dict[Any, Any] = {}

        def relative(token: Any) -> Any:
            if type(token) is str and token.startswith(top) and "\0" not in token:
                return changed.setdefault(token, ("moves", os.path.relpath(token, folder)))
            if type(token) is list:
                return list(map(relative, token))
            return changed.get(token, token) if changed and type(token) is tuple else token

        for token, (kind, names, members) in details.items():  # Members come before their holder.
            if (moved := list(map(relative, members))) != list(members):
                changed[token] = (digest((kind.__name__, names, moved)),)
        tokens = [(label, relative(token)) for label, token in parts]
        if not changed or any(map(_takes_paths_apart, key.definitions())):
            return None
        return cls(digest(("portable", tokens, versions)), folder, top)

    def load(self, store: Store) -> Any:
        """Return a result that was computed elsewhere and whose record holds, or `MISSING`."""
        origin = self._origin(index.load(store, self.digest))
        return store.load(origin) if origin else MISSING

    def look_up(self, store: Store) -> index.Lookup:
        """Find what `load` would, without building the result."""
        found = index.look_up(store, self.digest)
        origin = self._origin(found.digest and store.load(found.digest))
        return replace(found, digest=origin if origin and store.contains(origin) else None)

    def _origin(self, pointer: object) -> bytes | None:
        """A result from this very folder is for the exact key to find."""
        if type(pointer) is not bytes or pointer[DIGEST_SIZE:] == os.fsencode(self.folder):
            return None
        return pointer[:DIGEST_SIZE]

    def point_to(
        self, store: Store, origin: bytes, result: Any, record: Record, anchors: Anchors
    ) -> None:
        """Offer a result to copies of the project, unless its paths may have had an unseen use."""
        inputs = [i._replace(detail="") if i.detail == AS_GIVEN else i for i in record.inputs]
        record = Record(inputs, anchors, record.is_native)
        if record.anchors and record.is_native and not folders_named_by(result, [self.top]):
            with suppress(StoreError):
                place = index.place(store, self.digest, record)
                store.save_records({place: origin + os.fsencode(self.folder)})


@lru_cache(maxsize=256)
def _folders_of(file: str) -> tuple[str, str]:
    """Return a module's folder, and the one two levels up, as it may lie in `src/package`."""
    folder = os.path.dirname(file)
    return folder, min(filter(os.path.basename, islice(upwards(folder), 3)), default=folder)


def _takes_paths_apart(definition: Any) -> bool:
    """Tell code that may use a folder's name for something else, such as an experiment's."""
    if not inspect.isfunction(definition):
        return False
    names = {name for code in nested(definition.__code__) for name in code.co_names}
    reads = symbols_of(definition.__code__)
    if names & {"split", "rsplit", "rpartition"} and ("sep" in names or "/" in reads.texts):
        return True
    calls_split = any(each.attributes[-2:] == ("path", "split") for each in reads.globals)
    return calls_split or bool(names & _PARSERS)
