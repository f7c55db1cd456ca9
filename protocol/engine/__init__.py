"""Runs scripts over the channels of one epoch. It knows nothing of tables."""
