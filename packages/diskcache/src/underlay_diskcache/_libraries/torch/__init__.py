"""PyTorch, of which there is too much to know for one file."""

from importlib import import_module

from .autograd import autograd_error as autograd_error
from .autograd import copy_error as copy_error
from .autograd import graph_blind_spot as graph_blind_spot
from .autograd import tracing as tracing
from .entries import build_size as build_size
from .entries import build_subclass as build_subclass
from .entries import home_device as home_device
from .entries import load as load
from .entries import parse_dtype as parse_dtype
from .entries import reduce as reduce
from .keys import DESCRIBERS as DESCRIBERS
from .keys import NOISE as NOISE
from .keys import held_code as held_code
from .modes import modes as modes
from .rows import COLUMNS as COLUMNS
from .rows import thread_modes as thread_modes


def load_compiler() -> object:
    """Return the file that knows `torch.compile`, once the program has imported that."""
    return import_module(".compiler", __name__)
