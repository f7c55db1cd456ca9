"""One party's daemon: takes frames and requests to their runs."""
