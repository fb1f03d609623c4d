"""Keeping keys out of the messages that end up in tables, notebooks and reports."""

import os
import re

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


def redacted(text: str, key: str = "") -> str:
    """The text without `key`, and without the value of any environment variable that is named like one."""
    found = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    for secret in sorted((one.strip() for one in (key, *found)), key=len, reverse=True):
        if len(secret) >= 8:  # Shorter ones are placeholders, such as "none", and would match words.
            text = text.replace(secret, "[key]")
    return text


def redact(error: BaseException, key: str = "") -> None:
    """Take keys out of an error's message. Servers quote the key they refused, and clients the URL."""
    error.args = tuple(redacted(arg, key) if isinstance(arg, str) else arg for arg in error.args)
