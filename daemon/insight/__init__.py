"""What an operator can see: logs, metrics, and the findings of `twinless check`."""
