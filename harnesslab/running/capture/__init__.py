"""Seeing the model calls that users' own clients make inside a run, where they leave as HTTP requests."""
