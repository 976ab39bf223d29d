"""Environment variables, whose rules the command line shares."""

import os

from .._state.cell import Setting, Source
from .._values.messages import located
from .._values.option import Rules
from .._values.parsing import from_text
from .._values.types import Kind


def trimmed(text: str, kind: Kind) -> str | None:
    """The text without its outer spaces, or None if it counts as unset."""
    return text.strip() or ("" if all(form.cls is str and not form.only for form in kind) else None)


def read_text(rules: Rules, text: str, source: Source, where: str) -> Setting | None:
    """What a variable or a flag says, checked, unless it counts as unset."""
    if (meant := trimmed(text, rules.written)) is None:
        return None
    with located(f"${where}" if source == "env" else where):
        with located(rules.label):
            value = from_text(meant, rules.written)
        return Setting(rules.check(value), source, where)


def from_environment(rules: Rules, variable: str | None) -> Setting | None:
    if variable is None or variable not in os.environ:
        return None
    return read_text(rules, os.environ[variable], "env", variable)
