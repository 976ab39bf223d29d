"""The `underlay` command. It holds no logic that the packages lack."""

import sys
import warnings

import click

from .._version import __version__
from .cache import cache
from .config import config
from .mistakes import MISTAKE
from .output import tell
from .patch import patch
from .profile import profile

INTERRUPTED = 130


@click.group(
    commands=[cache, config, patch, profile],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="underlay")
def underlay() -> None:
    """Look after caches, profiles, configs and patches.

    Exits with 0 for success, 1 for a finding and 2 for a mistake.
    """


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
    try:
        # Not standalone, in which click would wrap each mistake in a paragraph of usage.
        status = underlay.main(prog_name="underlay", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = MISTAKE
    except click.ClickException as error:
        tell(f"underlay: {' '.join(error.format_message().splitlines())}")
        status = MISTAKE
    except click.Abort:
        status = INTERRUPTED
    sys.exit(status)
