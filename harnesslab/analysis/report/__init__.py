"""The report: what it says, and its HTML and Word forms."""
