"""Where pickles written by version 0.1 look for `TensorSummary`."""

from ._stats.summary import TensorSummary as TensorSummary
