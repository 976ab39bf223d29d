"""A cached property with no lock."""

from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    lazy_property = cached_property
else:

    class lazy_property(cached_property):
        """On Python 3.11, all instances share one lock, which a forked child may inherit held."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
