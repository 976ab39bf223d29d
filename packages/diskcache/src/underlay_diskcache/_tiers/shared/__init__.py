"""The shared tier: named, opaque entries in a folder, an object store or Redis."""
