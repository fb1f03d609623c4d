"""Which change to make."""
