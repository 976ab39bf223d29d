"""A profile as a person sees it: in a terminal, a notebook or a page."""
