"""What the parties compute and say. No I/O, no clock, and no knowledge of the daemon."""
