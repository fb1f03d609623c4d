"""What the average over cases hides."""
