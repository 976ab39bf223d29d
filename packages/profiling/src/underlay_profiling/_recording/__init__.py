"""Taking spans down, in every thread and process, as records."""
