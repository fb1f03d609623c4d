"""The two ways in which a task is measured: its steps alone, or whole tasks."""
