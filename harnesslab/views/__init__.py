"""Results as text, notebook output, charts and reports."""
