"""Running steps and pipelines, with storage, spending limits and progress."""
