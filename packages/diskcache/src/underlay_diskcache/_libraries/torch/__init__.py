"""PyTorch, of which there is too much to know for one file."""
# ruff: noqa: F401 - The registry finds these by name.

from importlib import import_module

from .autograd import autograd_error, copy_error, graph_blind_spot, tracing
from .entries import build_size, build_subclass, home_device, load, parse_dtype, reduce
from .keys import DESCRIBERS, NOISE, held_code
from .modes import modes
from .rows import COLUMNS, thread_modes


def load_compiler() -> object:
    """Return the file that knows `torch.compile`, once the program has imported that."""
    return import_module(".compiler", __name__)
