"""Callers that want one file take turns, so that only the first makes a request."""

from pathlib import Path

from .._remote import open_remote
from .._store.claim import Claim
from .._store.network import network_filesystem


def turn(state: Path, key: str) -> Claim:
    """A lock on this machine, or on a network mount, where locks may not reach, a lease."""
    digest = bytes.fromhex(key)
    if network_filesystem(state):
        return Claim(None, digest, [open_remote(state)])
    return Claim(str(state / "locks"), digest, ())
