"""Names that come from other tools, as thin calls into the core."""
