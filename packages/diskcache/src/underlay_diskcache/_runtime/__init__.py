"""What every layer needs of the process: errors, warnings, the mode, units and fork hooks."""
