"""The shared tier: named, opaque entries in a folder, an object store or Redis."""

from underlay_diskcache._remote.lease import Lease
from underlay_diskcache._remote.tier import Remote, open_remote

__all__ = ["Lease", "Remote", "open_remote"]
