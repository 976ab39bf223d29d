"""The texts to search, as (label, text) pairs."""

import ast
import re
import sys
import sysconfig
from pathlib import Path

from underlay import memoize, pluralize

NOT_LIBRARY = {"test", "tests", "idlelib", "lib2to3", "turtledemo", "site-packages"}
SUFFIXES = (".txt", ".md", ".rst")


def paragraphs(text):
    return [part.strip() for part in re.split(r"\n\s*\n", text) if part.strip()]


def public_docstrings(node, name):
    """The first paragraph of each public docstring at and below `node`."""
    for text in paragraphs(ast.get_docstring(node) or "")[:1]:
        yield name, text
    for child in getattr(node, "body", ()) if isinstance(node, ast.Module | ast.ClassDef) else ():
        is_definition = isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
        if is_definition and not child.name.startswith("_"):
            yield from public_docstrings(child, f"{name}.{child.name}")


@memoize  # A Path is keyed by its file's content, so an updated module is parsed again.
def read_module(path: Path, name: str):
    return list(public_docstrings(ast.parse(path.read_bytes()), name))


def standard_library():
    root = Path(sysconfig.get_path("stdlib"))
    found = []
    for folder in sorted(path for path in root.iterdir() if path.name not in NOT_LIBRARY):
        for path in sorted(folder.rglob("*.py")) if folder.is_dir() else [folder]:
            parts = [
                part for part in path.relative_to(root).with_suffix("").parts if part != "__init__"
            ]
            public = all(p.isidentifier() and p[0] != "_" and p not in NOT_LIBRARY for p in parts)
            if public and path.suffix == ".py":
                found += read_module(path, ".".join(parts))
    return found


# The key holds only the file's name. The cache sees the file being read, and checks it on a hit.
@memoize
def read_paragraphs(name: str):
    with open(name, encoding="utf-8-sig") as file:
        return paragraphs(file.read())


def text_files(folder: Path):
    found, misses_before = [], read_paragraphs.cache_info().misses
    for path in sorted(folder.rglob("*")):
        # macOS leaves a binary "._name" beside each file on a foreign disk.
        if path.suffix.lower() in SUFFIXES and path.is_file() and not path.name.startswith("."):
            try:
                parts = read_paragraphs(str(path))
            except UnicodeDecodeError:
                sys.exit(f"{path} is not UTF-8; save it as UTF-8, or move it out of the folder")
            label = path.relative_to(folder)
            found += [(f"{label} #{n}", part) for n, part in enumerate(parts, 1)]
    if not found:
        sys.exit(f"found no text in {folder}; expected a folder of {', '.join(SUFFIXES)} files")
    print(f"read {pluralize('file', read_paragraphs.cache_info().misses - misses_before)}")
    return found
