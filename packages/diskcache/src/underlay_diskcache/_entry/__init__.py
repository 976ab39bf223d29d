"""Entries: a value and its key as the bytes that every tier stores.

The format is specified in docs/diskcache/format.md.
"""
