"""Where entries are kept: the local tier, and the shared tiers behind it."""

from .tiers import Store

__all__ = ["Store"]
