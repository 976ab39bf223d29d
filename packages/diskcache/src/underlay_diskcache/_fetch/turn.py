"""Callers that want one file take turns, so that only the first makes a request."""

from pathlib import Path

from .._tiers.claim import Claim
from .._tiers.filesystems import network_filesystem
from .._tiers.shared.tier import open_remote


def turn(state: Path, key: str) -> Claim:
    """A lock on this machine, or on a network mount, where locks may not reach, a lease."""
    digest = bytes.fromhex(key)
    if network_filesystem(state):
        return Claim(None, digest, [open_remote(state)])
    return Claim(str(state / "locks"), digest, ())
