"""One run at one party: the loop that drives its state machine, its work files and its outputs."""
