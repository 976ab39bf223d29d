"""Summaries of tensors, for debugging."""

# Pickles written by version 0.1 look for the class here.
from .._core.stats import BufferStats as BufferStats
