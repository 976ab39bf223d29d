"""IPython."""

import sys
from collections.abc import Callable
from typing import Any

from .protocol import Describer, Noise, left_out

DESCRIBERS: dict[str, Describer] = {"IPython.InteractiveShell": left_out}
NOISE: Noise = {"IPython.InteractiveShell": {"*": "what extensions have hung on the session"}}


def on_reload(cls: type, update: Callable[[Any, Any], None]) -> None:
    """Have `%autoreload`, if it is loaded, call `update(old, new)` for instances of `cls`.

    It knows only functions and classes, and would leave `from module import name` as it was.
    """
    autoreload = sys.modules.get("IPython.extensions.autoreload")
    rules = getattr(autoreload, "UPDATE_RULES", None)
    if autoreload is None or rules is None or any(getattr(r[1], "cls", None) is cls for r in rules):
        return

    def rule(old: Any, new: Any) -> None:
        autoreload.update_generic(old.__wrapped__, new.__wrapped__)
        update(old, new)

    vars(rule)["cls"] = cls
    rules.append((lambda old, new: isinstance(old, cls) and isinstance(new, cls), rule))
