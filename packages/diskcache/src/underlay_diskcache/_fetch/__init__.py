"""Downloading a file once."""

from .api import fetch
from .request import FetchError

__all__ = ["FetchError", "fetch"]
