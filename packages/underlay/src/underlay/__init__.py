"""Config, caching, profiling, patching and zero-copy views for machine-learning code.

Every public name of the six packages is here, and each package is imported on first use:
`from underlay import memoize, span, view`, or `from underlay.config import Option`.
"""

from ._exports import PACKAGE_OF as _PACKAGE_OF
from ._version import __version__ as __version__

_PACKAGES = sorted(set(_PACKAGE_OF.values()))
__all__ = [*_PACKAGES, *_PACKAGE_OF]


def __getattr__(name: str) -> object:
    if name in _PACKAGES:
        value = __import__(f"underlay_{name}")
    elif name in _PACKAGE_OF:
        value = getattr(__import__(f"underlay_{_PACKAGE_OF[name]}"), name)
    else:
        raise AttributeError(f"module 'underlay' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
