"""Errors and warnings that point at the user's mistake."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, if any is near."""
    import difflib

    folded = {candidate.lower(): candidate for candidate in known}
    wanted = name[:200].lower()
    # The right name in the wrong section is a likelier mistake than a different name.
    moved = [key for key in folded if key.rpartition(".")[2] == wanted.rpartition(".")[2]]
    nearest = difflib.get_close_matches(wanted, moved or folded, 1, 0 if moved else 0.6)
    return f"; did you mean {folded[nearest[0]]!r}?" if nearest else ""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of a complaint about input, which keeps its kind."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        kind = next(k for k in (KeyError, TypeError, ValueError) if isinstance(error, k))
        message = error.args[0] if kind is KeyError and error.args else error
        placed = kind(f"{place}: {message}").with_traceback(error.__traceback__)
        raise placed from error.__cause__


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("underlay_config."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
