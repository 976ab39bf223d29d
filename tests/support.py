"""Running real programs from a test."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def write(path, text):
    """Write dedented text, making the folders above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def run(*command, cwd=None, env=None, check=True, timeout=300, input=None):
    """Run a command, with `env` on top of ours. A failure shows all that it printed."""
    result = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        timeout=timeout,
        input=input,
    )
    if check:
        assert result.returncode == 0, f"exit {result.returncode}\n{result.stdout}{result.stderr}"
    return result


def run_python(*args, **options):
    """Run this interpreter with `args`."""
    return run(sys.executable, *args, **options)


def run_code(code, **options):
    """Run dedented source in a new interpreter."""
    return run_python("-c", textwrap.dedent(code), **options)
