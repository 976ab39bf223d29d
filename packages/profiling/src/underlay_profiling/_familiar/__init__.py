"""Names that people know from other tools, as thin ways into the same recorder."""
