"""The default method, which shows a peer nothing of which rows repeat."""
