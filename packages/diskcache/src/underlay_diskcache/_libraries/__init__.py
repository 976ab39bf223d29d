"""All that we know of other libraries, in one file for each.

`registry` finds a library's file, and `protocol` says what such a file may offer and may use.
"""
