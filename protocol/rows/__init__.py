"""From cells to fingerprints, and from tags to groups."""
