"""Several tasks side by side."""
