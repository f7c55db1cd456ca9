"""Finding the IDs that all parties hold, and an order of them that all agree on."""
