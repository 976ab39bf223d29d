"""What every layer needs of the process: errors, warnings, and hooks for fork and exit."""
