"""A visit's calls as an episode of attempts, like those of a `Step`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from harnesslab.harness.attempt import Attempt, said
from harnesslab.models.base import Place, Reply
from harnesslab.running.observed.calls import Call
from harnesslab.running.observed.graded import Graded
from harnesslab.running.observed.verdicts import UNKNOWN
from harnesslab.running.observed.visits import Tries, Visit


def _rejection(checks: Sequence[Call]) -> Call | None:
    return next((check for check in checks if check.verdict is not None and not check.verdict), None)


def _rounds_inside(call: Call) -> list[list[Call]]:
    """The calls of checks inside a step, by the output that they were about."""
    rounds: list[list[Call]] = []
    for check in (check for check in call.judgements if check.ended is not None and check.is_inside(call)):
        if rounds and not (
            _rejection(rounds[-1]) and (check.heard > rounds[-1][-1].heard or not check.heard)
        ):
            rounds[-1].append(check)
        else:
            rounds.append([check])
    return rounds


def _judged(attempt: Attempt, checks: Sequence[Call], replies: Sequence[Reply]) -> Attempt:
    attempt.replies = [*(reply for check in checks for reply in check.replies), *replies]
    if attempt.error or attempt.rejected_by:
        return attempt
    if (rejection := _rejection(checks)) and rejection.verdict is not None:
        attempt.rejected_by, attempt.reason = "check", rejection.verdict.reason
    elif checks and checks[-1].error:
        attempt.error = f"check crashed: {checks[-1].error}"
    return attempt


def _attempts_in(call: Call, place: Place, graded: Graded, answer: Any) -> Iterator[Attempt]:
    """One for each time that a check inside the call made it ask again, and one for how it ended."""
    rounds, heard = _rounds_inside(call), 0
    last = Attempt(place, error=call.error, seconds=call.seconds)
    if call.has_output:
        last.output, last.has_output = graded.output(call, answer), True
    elif call.exception:
        last.rejected_by, last.reason = "exception", said(call.exception)
        last.exception = call.exception if isinstance(call.exception, Exception) else None
    checks = call.later_judgements
    is_last_word = (
        rounds
        and not call.error
        and not (_rejection(rounds[-1]) and len(call.replies) > rounds[-1][-1].heard)
    )
    if is_last_word and (call.has_output or _rejection(rounds[-1])):
        inside = rounds.pop()
        checks = [*inside, *checks]
        if not _rejection(inside):
            graded.validated.learn(call, inside, last.output)
        elif call.exception:  # The library gave up.
            last = _seen(call, inside, place, graded, answer)
    for inside in rounds:
        if _rejection(inside):
            until = inside[-1].heard
            yield _judged(_seen(call, inside, place, graded, answer), inside, call.replies[heard:until])
            heard = until
        else:
            checks = [*inside, *checks]
    for error, until in () if call.judgements != call.later_judgements else call.failures:
        yield Attempt(
            place,
            rejected_by="exception",
            reason=said(error),
            exception=error,
            replies=call.replies[heard:until],
        )
        heard = until
    yield _judged(last, checks, call.replies[heard:])


def _seen(call: Call, checks: Sequence[Call], place: Place, graded: Graded, answer: Any) -> Attempt:
    output = graded.rejected_output(call, checks, answer)
    return Attempt(place) if output is UNKNOWN else Attempt(place, output, has_output=True)


def _attempts_at(tries: Tries, place: Place, graded: Graded, answer: Any) -> list[Attempt]:
    attempts: list[Attempt] = []
    for before, call in zip([None, *tries], tries, strict=False):
        for attempt in _attempts_in(call, place, graded, answer):
            if attempts:
                requests = [each.replies[-1].request for each in (attempts[-1], attempt) if each.replies]
                is_same = (
                    requests[0] == requests[1]
                    if len(requests) == 2
                    else bool(before and before.shapes == call.shapes)
                )
                attempt.place = replace(
                    place, attempt=len(attempts) + 1, arm="blind" if is_same else "feedback"
                )
            attempt.seconds = sum(reply.seconds for reply in attempt.replies) or attempt.seconds
            attempts.append(attempt)
    return attempts


def _together(by_item: Sequence[list[Attempt]], number: int, visit: Visit) -> Attempt:
    """A fan-out's attempt: each item's own of that number, or else its last."""
    parts = [attempts[min(number, len(attempts) - 1)] for attempts in by_item]
    new = [attempts[number] for attempts in by_item if number < len(attempts)]
    failed = [part for part in parts if part.error] or [part for part in parts if part.rejected_by]
    return replace(
        next((part for part in failed if not part.has_output), failed[0] if failed else new[0]),
        place=new[0].place,
        output=visit.joined([part.output for part in parts]),
        has_output=all(part.has_output for part in parts),
        replies=[reply for part in new for reply in part.replies],
        seconds=sum(part.seconds for part in new),
        parts=parts,
    )


def attempts_of(visit: Visit, place: Place, graded: Graded, answer: Any) -> list[Attempt]:
    answers = visit.answers(answer) or [visit.sample(answer)] * len(visit.items)
    by_item = [
        _attempts_at(tries, place, graded, each) for tries, each in zip(visit.items, answers, strict=True)
    ]
    attempts = by_item[0]
    attempts[0].replies[:0] = [reply for call in visit.turns for reply in call.replies]
    if visit.is_chosen:
        attempts = [Attempt(place, attempts[-1].output, has_output=attempts[-1].has_output)]
    if visit.fans_out:
        attempts = [_together(by_item, number, visit) for number in range(max(map(len, by_item)))]
    for attempt in attempts[:-1]:
        if not (attempt.rejected_by or attempt.error):  # A check of the whole list had it all done again.
            attempt.rejected_by = "check"
    return attempts
