"""The value of each option, and the patches of this thread or task."""
