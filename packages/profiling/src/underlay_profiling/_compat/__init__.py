"""Other tools' names, as thin ways into the same recorder."""
