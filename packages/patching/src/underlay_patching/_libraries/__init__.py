"""All that we know of other libraries, in one file for each."""
