"""Other tools' names, as thin calls."""
