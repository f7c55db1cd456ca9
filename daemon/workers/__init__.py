"""The processes that do the heavy work, so that the event loop only moves bytes."""
