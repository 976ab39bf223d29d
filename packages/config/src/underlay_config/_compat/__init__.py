"""Other tools' names, and the names in old pickles."""
