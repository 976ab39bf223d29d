"""Where pickles look for these names."""

from ._stats.summary import TensorSummary as TensorSummary
from ._stats.summary import summarize as summarize
from ._stats.summary import texam as texam
