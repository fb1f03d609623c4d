"""Episodes as rows of the attempts table."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from harnesslab.data.attempts import MODES
from harnesslab.data.cells import FREE_TEXT, cleaned
from harnesslab.data.encoded import named, shown
from harnesslab.data.keys import known_keys, redacted, without
from harnesslab.data.values import as_text
from harnesslab.harness.attempt import Attempt
from harnesslab.harness.episode import Episode
from harnesslab.harness.inputs import may_have_used
from harnesslab.harness.step import Step
from harnesslab.models.base import Reply
from harnesslab.running.asked_again import repeated_calls

Row = dict[str, Any]
INPUT_SHOWN, TRANSCRIPT_SHOWN = 2000, 30_000  # A spreadsheet's cell holds 32,767 characters.


def _total(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values))


def _spending(attempt: Attempt) -> Row:
    replies = attempt.replies
    if attempt.error and attempt.error.startswith("provider"):  # A call with no reply, at an unknown cost.
        replies = [*replies, Reply("", "")]
    sources = {reply.source for reply in replies}
    models = {f"{reply.model} via {reply.provider}" if reply.provider else reply.model for reply in replies}
    return {
        "source": next((s for s in ("simulated", "scripted", "replayed") if s in sources), "live"),
        "calls": len(replies),
        "reused": sum(reply.reused for reply in replies),
        "input_tokens": _total([reply.input_tokens for reply in replies]),
        "output_tokens": _total([reply.output_tokens for reply in replies]),
        "cost": _total([reply.cost for reply in replies]),
        "model": sys.intern(", ".join(sorted(models - {""}))),
        "replied_at": min((reply.at for reply in replies if reply.at), default=None),
    }


def row_of(episode: Episode, attempt: Attempt) -> Row:
    """Everything about an attempt that production would know too."""
    step, place, replies = episode.job.step, attempt.place, attempt.replies
    flaw = attempt.flaw or (replies[-1].flaw if replies else None)
    may_go_on = (attempt.has_output or attempt.error) and attempt.rejected_by != "handoff"
    return {
        "step": step.name,
        "case": place.case,
        "repeat": place.repeat,
        "attempt": place.attempt,
        "arm": place.arm,
        "check_passed": None if attempt.error else not attempt.rejected_by,
        "check_score": attempt.score,
        "fatal": attempt.fatal,
        "skipped": False,
        "error": attempt.error and named(redacted(attempt.error)),
        "rejected_by": attempt.rejected_by,
        "flaw": flaw,
        "reason": ": ".join(filter(None, (flaw, attempt.reason and named(redacted(attempt.reason))))),
        "output": shown(attempt.output) if attempt.has_output else None,
        # An output that nothing grades may be labelled, by somebody who must see what the step was given.
        "input": None if episode.job.truth else input_shown(episode, is_whole=True),
        "max_attempts": step.max_attempts,
        "on_fail": step.on_fail if may_go_on else "escalate",
        "probe": attempt is episode.probe,
        "seconds": round(attempt.seconds, 6),
        "excess_seconds": round(attempt.excess, 6),
        "repeated_calls": repeated_calls(replies, has_copies=step.votes > 1 or bool(attempt.parts)) or None,
        **_spending(attempt),
    }


def skipped_row(step: Step, case: str, repeat: int) -> Row:
    return {
        "step": step.name,
        "case": case,
        "repeat": repeat,
        "attempt": 1,
        "skipped": True,
        "max_attempts": step.max_attempts,
        "on_fail": step.on_fail,
        "probe": False,
        "source": None,
        **dict.fromkeys(["correct", "check_passed", "rejected_by", "flaw", "error"]),
        **dict.fromkeys(["calls", "reused", "input_tokens", "output_tokens", "cost", "seconds"], 0),
    }


def patched_row(step: Step, case: str, repeat: int, answer: Any) -> Row:
    """In place of the step's attempts: its golden answer, which is accepted and costs nothing."""
    given = {"skipped": False, "correct": True, "check_passed": True, "output": shown(answer)}
    return skipped_row(step, case, repeat) | given


def input_shown(episode: Episode, *, is_whole: bool) -> str:
    """The inputs that a step looked at, for a person who reads its failures; or all, for one who labels."""
    job = episode.job
    texts = {
        name: shown(value) for name, value in job.inputs.items() if is_whole or may_have_used(name, job.read)
    }
    room = (TRANSCRIPT_SHOWN if is_whole else INPUT_SHOWN) // max(len(texts), 1)
    for name, text in texts.items():
        if len(text) > room:  # Keys go first, since a part of one would not be known later.
            texts[name] = f"{without(known_keys(), text)[:room]}\u2026"
    return next(iter(texts.values())) if len(texts) == 1 else "\n".join(f"{k}: {v}" for k, v in texts.items())


def _part_shown(part: Any) -> str:
    """Of a message's part in the form of Chat Completions, the text or the file. Any other is JSON."""
    match part:
        case {"type": "text", "text": str(text)} | {"image_url": {"url": str(text)}}:
            return text
        case {"file": {"file_data": str(text)}}:
            return text
    return as_text(part)


def transcript(attempt: Attempt, names: Mapping[str, str] | None = None) -> str:
    """Each of an attempt's calls as the model saw it, and its reply. `names` are those of files, by hash."""

    def text_of(content: Any) -> str:
        parts = content if isinstance(content, list) else [content]
        return "\n".join(named(_part_shown(part), names) for part in parts)

    calls = []
    for reply in attempt.replies:
        request = reply.request or {}
        turns = [(turn.get("role"), turn.get("content") or turn) for turn in request.get("messages", ())]
        turns = [*(turns or [("request", request)]), ("reply", as_text(reply.text or reply.tool_calls or ""))]
        calls.append("\n".join(f"[{role}]\n{text_of(content)}" for role, content in turns))
    text, half = "\n\n".join(calls), TRANSCRIPT_SHOWN // 2
    if len(text) > TRANSCRIPT_SHOWN:
        text = without(known_keys(), text)
    left_out = len(text) - TRANSCRIPT_SHOWN
    return text if left_out <= 0 else f"{text[:half]}\n[{left_out:,} characters left out]\n{text[-half:]}"


def frame_of(rows: list[Row], steps: Sequence[Step]) -> pd.DataFrame:
    """The rows in order, without keys. A step that nothing can reject has no `check_passed`."""
    order = {step.name: index for index, step in enumerate(steps)}

    def place(row: Row) -> tuple[Any, ...]:
        run = MODES.index(row["mode"]), order.get(row.get("patched", ""), -1)
        return (
            *run,
            order[row["step"]],
            row["case"],
            row["repeat"],
            row.get("visit", 1),
            row["attempt"],
            row["probe"],
        )

    rows = sorted(rows, key=place)
    frame = cleaned(pd.DataFrame(rows, dtype=object), [*FREE_TEXT, "input_files"])
    rejecting = {step.name for step in steps if step.can_reject} | {
        r["step"] for r in rows if r["rejected_by"]
    }
    frame.loc[~frame["step"].isin(rejecting), "check_passed"] = None
    if frame["source"].isna().any():  # A skipped step has no reply of its own, and is no new kind of source.
        of_step = frame["source"].astype("str").groupby(frame["step"]).transform("first")
        frame["source"] = frame["source"].astype("str").fillna(of_step).fillna("live")
    return frame
