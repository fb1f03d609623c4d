"""One line that says how far a measurement is, and what it has cost."""

import os
import sys
import time
from datetime import UTC, datetime
from typing import Any

from harnesslab.running.calls.gateway import Gateway
from harnesslab.running.calls.store import RUN_FOLDER


def _age(at: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(at)).total_seconds()
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def describe(gateway: Gateway) -> list[str]:
    spent, parts = gateway.spending, []
    if spent.calls:
        cost = f"${spent.cost:,.4f}" + (f" and {spent.unpriced:,} of unknown cost" if spent.unpriced else "")
        parts.append(
            f"{spent.calls:,} live calls, {cost if spent.unpriced < spent.calls else 'cost unknown'}"
        )
    if spent.went_alone:
        parts.append(
            f"{spent.went_alone:,} sent one at a time, since a reply with no max_tokens could pass max_cost"
        )
    if spent.unanswered:
        parts.append(f"{spent.unanswered:,} sends timed out, at an unknown cost")
    if gateway.reused and gateway.oldest_reused:
        parts.append(f"{gateway.reused:,} stored replies reused, up to {_age(gateway.oldest_reused)} old")
    if gateway.replayed:
        parts.append(f"{gateway.replayed:,} replies replayed")
    return parts


class Progress:
    """Rewrites its line in a notebook or a terminal, and adds a line now and then to a log."""

    def __init__(self, gateway: Gateway, total: int) -> None:
        self.gateway, self.total = gateway, total
        self._handle: Any = None
        self._shown, self._logged = "", time.monotonic()
        ipython = sys.modules.get("IPython")
        self._in_notebook = bool(ipython and hasattr(ipython.get_ipython(), "kernel"))

    def show(self, done: int, *, last: str | None = None) -> None:
        """`last` ends the display, with any closing words."""
        bar = ("\u2588" * (20 * done // self.total)).ljust(20, "\u2591")
        parts = [f"{done:,} of {self.total:,} cases", *describe(self.gateway), last]
        line, ending = "; ".join(filter(None, parts)), last is not None
        if self._in_notebook:
            self._display(f"{bar} {line}")
        if sys.stderr.isatty():
            print(f"\r{bar} {line}\x1b[K", end="\n" if ending else "", file=sys.stderr, flush=True)
        elif self._is_due(ending):
            self._logged = time.monotonic()
            print(line, file=sys.stderr, flush=True)

    def _is_due(self, ending: bool) -> bool:
        """Whether to log. A notebook does so only under `harnesslab run`, where nobody sees its cells."""
        is_late = time.monotonic() - self._logged > 60
        return is_late and RUN_FOLDER in os.environ if self._in_notebook else is_late or ending

    def _display(self, line: str) -> None:
        from IPython.display import display

        if self._handle is None:  # Unlike a widget, this keeps its last value in the saved notebook.
            self._handle = display({"text/plain": line}, raw=True, display_id=True)
        elif line != self._shown:
            self._handle.update({"text/plain": line}, raw=True)
        self._shown = line
