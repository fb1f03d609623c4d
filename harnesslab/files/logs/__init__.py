"""Other tools' logs as rows of attempts."""
