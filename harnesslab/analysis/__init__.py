"""The results that users hold. Each asks the engine for its numbers, and describes itself in plain values."""
