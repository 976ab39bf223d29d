"""The table of the libraries that have a file here. A file is imported when it is first needed."""

import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from .._runtime.forks import forks_held_off
from .protocol import words

# Each file, and the top-level packages that it knows. Stored entries hold the names of the files.
LIBRARIES = {
    "arrow": "pyarrow",
    "clients": """aiohttp anthropic boto3 botocore httpx httpx2 huggingface_hub openai redis
        requests urllib3""",
    "datasets": "datasets",
    "ipython": "IPython",
    "jax": "jax jaxlib",
    "jinja2": "jinja2",
    "numba": "numba",
    "numpy": "numpy",
    "omegaconf": "omegaconf",
    "pandas": "pandas",
    "polars": "polars",
    "pydantic": "pydantic",
    "sklearn": "sklearn scipy",
    "stdlib": " ".join([*sys.stdlib_module_names, "filelock ipykernel loguru tqdm"]),
    "torch": "torch",
    "transformers": "transformers tokenizers",
    "xarray": "xarray",
}

WITH_MODES = ("torch", "jax")

# Any other installed library may make a prompt or a schema of a docstring or an annotation.
BLIND_TO_METADATA = words("""
    PIL attr attrs httpx jax jaxlib joblib matplotlib numba numpy pandas polars pyarrow requests
    safetensors scipy sklearn tokenizers torch tqdm yaml
""")
STANDARD_READERS = words("annotationlib cmd doctest inspect pydoc unittest xmlrpc")

_FILES = {package: file for file, packages in LIBRARIES.items() for package in packages.split()}


@cache
def adapter(name: str) -> Any:
    """Return the file of this name, which may have come from an entry that anyone wrote."""
    if name not in LIBRARIES:
        raise ValueError(f"unknown library {name!r}")
    with forks_held_off():
        return import_module(f".{name}", __package__)


def offered(module: object, hook: str) -> Any:
    """Return `hook` from the file that knows the module of this name; `None` if there is none."""
    file = _FILES.get(str(module).partition(".")[0])
    return getattr(adapter(file), hook, None) if file else None


@lru_cache(maxsize=4096)
def hook_for(cls: type, hook: str) -> Any:
    """Return `hook` from the file that has it for `cls` or its nearest base; else `None`."""
    return next(filter(None, (offered(base.__module__, hook) for base in cls.__mro__)), None)


def rule_for(cls: type, table: str) -> Any:
    """Return what a table such as `DESCRIBERS` has for this very class; else `None`."""
    name = f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
    rules = offered(cls.__module__, table) or {}
    return next((rule for names, rule in rules.items() if name in names.split()), None)


def loaded(hook: str, *packages: str) -> Iterator[Any]:
    """Yield `hook` for each of `packages` that the program has imported, and whose file has it."""
    for package in packages:
        if sys.modules.get(package) and (found := offered(package, hook)) is not None:
            yield found
