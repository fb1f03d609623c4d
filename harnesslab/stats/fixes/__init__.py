"""What a change to a step would do to the task, and which change to make."""
