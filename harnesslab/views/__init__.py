"""Renders plain values as text, HTML, charts and widgets. It knows no result, and sits below them all."""
