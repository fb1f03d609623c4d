"""Finding fixes for a pipeline, and proving them on cases that chose nothing."""
