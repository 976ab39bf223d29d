"""The secret that tells this user's entries from anyone else's."""

import os
import tempfile
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from .._runtime.forks import forks_held_off

VARIABLE = "UNDERLAY_CACHE_SECRET"
_FILE_SECRET_LENGTH = 64


class Signer:
    """Signs with `UNDERLAY_CACHE_SECRET`, or else with a secret in the user's config folder."""

    def __init__(self) -> None:
        self._from_environment = os.fsencode(os.environ.get(VARIABLE, "").strip())
        self._keyed: blake2b | None = None
        self._looked = False

    def sign(self, message: bytes | memoryview) -> bytes:
        """A 16-byte signature, or nothing if there is no secret and none can be made."""
        if not self._looked:
            self._find_secret()
        if self._keyed is None:
            return b""
        signature = self._keyed.copy()
        signature.update(message)
        return signature.digest()

    def _find_secret(self) -> None:
        # Not a `cached_property`: in Python 3.11 that takes a lock, which a fork can leave held.
        with forks_held_off(), suppress(OSError):
            secret = self._from_environment or _read_or_create(secret_path())
            self._keyed = blake2b(key=blake2b(secret, digest_size=32).digest(), digest_size=16)
        self._looked = True


def secret_path() -> Path:
    import platformdirs

    return platformdirs.user_config_path("underlay", appauthor=False) / "cache-secret"


def _read_or_create(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        secret = path.read_bytes().strip()
        if len(secret) >= _FILE_SECRET_LENGTH:
            return secret
        path.unlink()  # a truncated secret could be guessed
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)  # readable by its owner alone
    try:
        with open(descriptor, "w", encoding="ascii") as file:
            file.write(os.urandom(_FILE_SECRET_LENGTH // 2).hex())
            file.flush()
            os.fsync(descriptor)
        # Unlike a rename, a link fails if another process got there first: all then use its secret.
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        os.unlink(draft)
    return path.read_bytes().strip()
