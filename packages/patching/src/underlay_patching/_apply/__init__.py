"""Storing and undoing replacements, and finding who holds the original."""
