"""Reading golden sets and attempts files."""
