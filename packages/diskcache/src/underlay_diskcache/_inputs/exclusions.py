"""The paths that are nobody's input: the system's, installed libraries', and the cache's own."""

import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

from .._keys import library_named

CACHE_FOLDER = re.compile(r"(underlay|entries)-v1")

# A folder or a file of one of these names, wherever it is.
_NAMES = re.compile(
    r"""(?:^|[/\\])(?:
        (?:site|dist)-packages | __pycache__ | [^/\\]+\.(?:egg|dist)-info
        | underlay-(?:v1|inputs-\w{8}|profile-(?:\w{8}|\d+-\w*))
        | entries-v1(?=$|[/\\][\da-f]{2}\b)
        | torchinductor_[^/\\]* | torch_compile_debug | pymp-\w+ | joblib_memmapping_folder_\w+
        | (?:models|datasets|spaces)--[^/\\]+ | \.locks | CACHEDIR\.TAG  # Hugging Face's.
    )(?:$|[/\\])""",
    re.VERBOSE,
)
_SYSTEM = """/proc /sys /dev /etc /private/etc /System /bin /sbin /lib /lib64 /var/cache/fontconfig
    /usr/share/ca-certificates /usr/share/fonts /usr/share/locale /usr/share/zoneinfo"""
_UNDER_A_PREFIX = "bin sbin lib lib64 libexec include ssl conda-meta pyvenv.cfg Scripts DLLs Lib"
_SETTINGS = """.aws .netrc .ssh .gitconfig .nv .config/gcloud .cache/fontconfig
    .cache/torch_extensions"""
# Each moves a library's cache. The hub's own is known by its names, wherever it is.
_VARIABLES = """HF_DATASETS_CACHE HF_MODULES_CACHE HF_XET_CACHE HF_TOKEN_PATH TORCH_EXTENSIONS_DIR
    TORCHINDUCTOR_CACHE_DIR TRITON_CACHE_DIR CUDA_CACHE_PATH NUMBA_CACHE_DIR
    JAX_COMPILATION_CACHE_DIR MPLCONFIGDIR TIKTOKEN_CACHE_DIR PYTHONPYCACHEPREFIX"""
# People point these at a scratch disk that holds their data too, so only these parts are a cache.
_PARTS = {
    "HF_HOME": "accelerate assets datasets evaluate hub metrics modules stored_tokens token xet",
    "HF_HUB_CACHE": "blobs version.txt",
    "HUGGINGFACE_HUB_CACHE": "blobs version.txt",
    "TRANSFORMERS_CACHE": "blobs version.txt",
    "TORCH_HOME": "hub sentence_transformers",
}
# In these, a library keeps a folder of its own name.
_HOMES = ".cache .config .local/share Library/Caches AppData/Local"
_HOME_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")


def is_below(path: str, folder: str) -> bool:
    """Tell whether `path` is `folder` or lies in it. Both are absolute and normalised."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def upwards(path: str) -> Iterator[str]:
    """Yield a path, and each of the folders above it."""
    while path:
        yield path
        path, below = os.path.dirname(path), path
        if path == below:
            return


@lru_cache(maxsize=16)
def _prefixes(*folders: str) -> tuple[str, ...]:
    spellings = {spell(each) for each in folders for spell in (os.path.abspath, os.path.realpath)}
    return tuple(os.path.join(each, "") for each in spellings)


@cache
def _installed() -> tuple[str, ...]:
    prefixes = {sys.prefix, sys.base_prefix, "/usr", "/usr/local"}
    folders = [os.path.join(top, name) for top in prefixes for name in _UNDER_A_PREFIX.split()]
    folders += [*_SYSTEM.split(), sysconfig.get_path("stdlib"), *site.getsitepackages()[-1:]]
    return _prefixes(*folders, os.path.dirname(os.path.dirname(__file__)))


@lru_cache(maxsize=4096)
def is_installed(path: str) -> bool:
    """Tell a path that belongs to the system, to Python or to a library, by its name alone."""
    if path.startswith("/dev/shm/"):  # A folder like any other, where people keep datasets.
        return bool(_NAMES.search(path))
    return (path + os.sep).startswith(_installed()) or bool(_NAMES.search(path))


class Exclusions:
    """`is_installed`, and the caches of libraries, as the environment places them now."""

    def __init__(self, project: list[str]) -> None:
        """A cache that holds one of the folders of the `project` is not taken for one."""
        home = os.path.expanduser("~")
        caches = [os.path.join(home, name) for name in _SETTINGS.split()]
        caches += map(os.path.expanduser, filter(None, map(os.environ.get, _VARIABLES.split())))
        self.holders: set[str] = set()  # The folders of which only parts are a cache.
        for name, parts in _PARTS.items():
            if top := os.path.expanduser(os.environ.get(name, "")):
                caches += (os.path.join(top, part) for part in parts.split())
                self.holders.update(each[:-1] for each in _prefixes(top))
        hidden = tuple(os.path.join(each, ".") for each in self.holders.difference(project))
        homes = [os.path.join(home, name) for name in _HOMES.split()]
        homes += filter(None, map(os.environ.get, _HOME_VARIABLES))
        self._caches = _prefixes(*caches) + hidden
        self._homes = (*_prefixes(*homes), os.path.join(home, "."))
        self._project = project

    def __contains__(self, path: str) -> bool:
        if is_installed(path):
            return True
        path += os.sep
        if not path.startswith(self._caches) and not path.startswith(self._homes):
            return False
        tops = [each for each in self._caches if path.startswith(each)]
        for home in self._homes:
            name = path[len(home) :].partition(os.sep)[0]
            if path.startswith(home) and _is_a_librarys(name.lower(), len(sys.modules)):
                tops.append(home + name + os.sep)
        return any(not any(is_below(each, top[:-1]) for each in self._project) for top in tops)


@lru_cache(maxsize=256)
def _is_a_librarys(folder: str, _module_count: int) -> bool:
    """Tell a loaded library's name, or its first word: `huggingface`, for `huggingface_hub`."""
    tops = {name.partition(".")[0] for name in tuple(sys.modules)} - sys.stdlib_module_names
    spelled = folder.replace("-", "_") + "_"
    named = (top for top in tops if f"{top.lower()}_".startswith(spelled))
    return bool(folder) and any(map(library_named, named))


def is_lock(path: str) -> bool:
    """Tell a name that is a lock's or a journal's, unless the file is read for its content."""
    return path.endswith((".lock", "-lock", ".lck", "-journal", os.sep + "LOCK"))


def is_bookkeeping(path: str) -> bool:
    """Tell a database's shared memory, and the `.gitignore` that a cache writes in its folder."""
    if not path.endswith(".gitignore"):
        return path.endswith(("-shm", "lock.mdb", ".mdb-lock", ".lmdb-lock"))
    with suppress(OSError):
        return any(map(CACHE_FOLDER.fullmatch, os.listdir(os.path.dirname(path))))
    return False
