"""`Patch` and `PatchSet`: from a request, through its checks, to a patch in force."""
