"""Summaries of tensors, for debugging."""

# Pickles look for the class here.
from .._core.stats import BufferStats as BufferStats
