"""One run at one party: its states, its stages and its data."""
