"""Checks and graders that are made of others, which may be async."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any

from harnesslab.errors import InputError
from harnesslab.harness.meter import is_async
from harnesslab.harness.verdict import AsyncCheck, Decision, PendingVerdict, Verdict, as_verdict

Components = Mapping[str, Callable[..., Any]]
Deciding = Generator[object, Verdict, Decision]
"""A decision under way. It yields what a part returned, and is sent that as a verdict."""
Rule = Callable[[Components, Any, Any], Deciding]


def settle(deciding: Deciding, verdict: Any = None) -> Decision | Awaitable[Decision]:
    """The decision; or from the first part that has to be awaited, an awaitable of it."""
    while True:
        try:
            result = deciding.send(verdict)
        except StopIteration as end:
            decision: Decision = end.value
            return decision
        if inspect.isawaitable(result):
            return PendingVerdict(_settle_async(deciding, result))
        verdict = as_verdict(result)


async def _settle_async(deciding: Deciding, pending: Awaitable[object] | None = None) -> Decision:
    verdict = None if pending is None else as_verdict(await pending)
    decision = await asyncio.to_thread(settle, deciding, verdict)  # A sync part may block.
    return await decision if inspect.isawaitable(decision) else decision


@dataclass(frozen=True)
class Combined:
    """A rule over its parts' verdicts."""

    rule: Rule
    parts: Components

    @property
    def __name__(self) -> str:
        return self.rule.__name__.removeprefix("_")

    @property
    def needs_expected(self) -> bool:
        """Whether a judge in it is shown the expected answer."""
        return any(getattr(part, "needs_expected", False) for part in self.parts.values())

    def __call__(self, output: Any, against: Any) -> Any:
        return settle(self.rule(self.parts, output, against))


class _AsyncCombined(AsyncCheck, Combined):
    async def decide(self, output: Any, against: Any) -> Decision:
        return await _settle_async(self.rule(self.parts, output, against))


def combined(rule: Rule, parts: Components) -> Combined:
    """A check or grader that is async if a part is."""
    for part in parts.values():
        if not callable(part):
            raise InputError(f"{rule.__name__[1:]} is made of checks or graders, and {part!r:.60} is none.")
    return (_AsyncCombined if any(map(is_async, parts.values())) else Combined)(rule, parts)
