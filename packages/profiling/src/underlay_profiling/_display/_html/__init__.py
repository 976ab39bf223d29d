"""A report as HTML: a page that needs no other file, and tables for a notebook."""

from ._page import render, table

__all__ = ["render", "table"]
