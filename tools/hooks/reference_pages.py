"""A griffe extension that prepares docstrings for the manual's reference pages."""

import inspect
import pkgutil
import re
from contextlib import suppress
from typing import Any

import griffe


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        # A native object's docstring is in its Cython source, not in the stub that griffe reads.
        if not obj.docstring and not obj.is_module and str(obj.filepath).endswith(".pyi"):
            with suppress(AttributeError):  # a name that exists only for type checkers
                if text := pkgutil.resolve_name(obj.path).__doc__:
                    obj.docstring = griffe.Docstring(inspect.cleandoc(text), parent=obj)
        if obj.docstring:
            # Markdown would read a bare `>>>` as nested quotations.
            example = r"(?m)^>>> .*(?:\n.+)*"
            obj.docstring.value = re.sub(example, r"```pycon\n\g<0>\n```", obj.docstring.value)
