"""All parties on one machine: the local run, the demo and the Compose network."""
