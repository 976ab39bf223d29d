"""PyTorch, of which there is too much to know for one file."""

from .autograd import autograd_error as autograd_error
from .entries import build_size as build_size
from .entries import build_subclass as build_subclass
from .entries import load as load
from .entries import parse_dtype as parse_dtype
from .entries import reduce as reduce
from .keys import DESCRIBERS as DESCRIBERS
from .keys import custom_op as custom_op
from .keys import modes as modes
from .rows import allocate as allocate
from .rows import concatenate as concatenate
from .rows import from_raw as from_raw
from .rows import is_array as is_array
from .rows import split as split
from .rows import to_raw as to_raw
