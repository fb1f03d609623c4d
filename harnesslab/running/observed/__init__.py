"""Measuring code that was written without harnesslab, by watching its own functions while it runs."""
