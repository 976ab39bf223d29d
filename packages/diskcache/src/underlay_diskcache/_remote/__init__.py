"""The shared tier: named, opaque entries in a folder, an object store or Redis."""

from .lease import Lease
from .tier import Remote, open_remote

__all__ = ["Lease", "Remote", "open_remote"]
