"""Writes the meta-package's lists of public names: `python -m tools.exports`.

A lazy import has to know a name's package without importing it, and a type checker needs a stub.
"""

from importlib import import_module
from pathlib import Path

from .layout import PACKAGES, ROOT

HEADER = "# Written by `python -m tools.exports` from each package's `__all__`.\n"


def files() -> dict[Path, str]:
    """What each generated file should hold."""
    # `diskcache` is also a decorator; flat, it is the package.
    exports = {
        name: package
        for package in sorted(PACKAGES)
        for name in sorted(import_module(f"underlay_{package}").__all__)
        if name not in PACKAGES
    }
    table = "".join(f'    "{name}": "{package}",\n' for name, package in exports.items())
    stub = "".join(
        f"from underlay_{package} import {name} as {name}\n" for name, package in exports.items()
    )
    stub += "\n" + "".join(f"from . import {name} as {name}\n" for name in sorted(PACKAGES))
    unchecked = "# ruff: noqa: E501, I001\n# fmt: off\n"
    folder = ROOT / "packages/underlay/src/underlay"
    return {
        folder / "_exports.py": f"{HEADER}\nPACKAGE_OF = {{\n{table}}}\n",
        folder / "__init__.pyi": f"{HEADER}{unchecked}\n{stub}\n__version__: str\n",
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
