"""The patent's method, which shows a peer which rows repeat."""
