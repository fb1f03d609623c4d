"""What is known about one step."""
