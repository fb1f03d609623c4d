"""Widgets for JupyterLab, each with a static form for when nobody is there."""
