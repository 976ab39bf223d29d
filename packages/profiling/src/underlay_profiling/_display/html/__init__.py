"""A report as HTML: a page that needs no other file, and tables for a notebook."""
