"""Sessions and their reports."""

from .session import ProfileSession as ProfileSession  # where older pickles look for it
