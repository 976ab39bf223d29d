"""Downloading a file once."""

from .api import fetch
from .error import FetchError

__all__ = ["FetchError", "fetch"]
