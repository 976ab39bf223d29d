"""Exit statuses, and the packages' errors as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

FINDING, MISTAKE = 1, 2


@contextmanager
def reporting(*kinds: type[Exception]) -> Iterator[None]:
    """Treat these errors, and a file that cannot be used, as the user's mistake."""
    try:
        yield
    except OSError as error:
        named = error.filename and error.strerror
        message = f"{error.filename}: {error.strerror}" if named else str(error)
        raise click.ClickException(message) from error
    except kinds as error:
        # `str` of a KeyError would put its message in quotes.
        message = str(error.args[0] if isinstance(error, KeyError) else error)
        raise click.ClickException(message) from error
