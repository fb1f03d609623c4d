"""Statistics: attempts in, estimates out."""
