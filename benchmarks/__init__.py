"""Measures twinless on generated tables, and its peers beside it. `make bench` runs it."""
