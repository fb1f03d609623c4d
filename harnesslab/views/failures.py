"""The episodes that did not go smoothly, for the report and the browser."""

import json
import re
from difflib import SequenceMatcher

import pandas as pd

from harnesslab.data.attempts import Attempts
from harnesslab.views.formats import OUTCOME_NAMES

ENDINGS = {name: OUTCOME_NAMES[name] for name in ("silent_wrong", "escalated")} | {
    "error": "no verdict",
    "correct": "passed after a retry",
    "followed": "the task went on without it",
}
DIFF_SHOWN = 20_000
Marked = list[tuple[str, bool]]
"""Pieces of a text, each with whether it differs from the other text."""


def last_attempts(attempts: Attempts) -> pd.DataFrame:
    """The last attempt of each episode that has one of the `ENDINGS`, which is its `kind`."""
    frame = attempts.frame
    is_troubled = (
        ~frame["correct"].fillna(True) | ~frame["check_passed"].fillna(True) | frame["error"].notna()
    )
    episode = ["step", "case", "repeat", "visit"]
    read = [*episode, "attempt", "correct", "check_passed", "on_fail", "error", "should_escalate"]
    # A first attempt that went smoothly ends its episode, so the others hold every ending of interest.
    rows = frame.loc[(is_troubled | (frame["attempt"] > 1)) & ~frame["probe"], read]
    last = rows.sort_values("attempt").drop_duplicates(episode, keep="last")
    stopped = ~last["check_passed"].fillna(True) & (last["on_fail"] == "escalate")
    kind = pd.Series(None, index=last.index, dtype="str").mask(last["attempt"] > 1, "correct")
    kind = kind.mask(~last["correct"].fillna(True), "silent_wrong").mask(stopped, "escalated")
    in_tasks = frame.loc[(frame["mode"] == "end_to_end") & ~frame["skipped"] & ~frame["probe"], episode]
    is_followed, is_revisited = (
        in_tasks.duplicated(same, keep="last").reindex(last.index, fill_value=False)
        for same in (["case", "repeat"], ["step", "case", "repeat"])
    )
    kind = kind.mask(stopped & last["should_escalate"])  # A hand-off that was right.
    kind = kind.mask((stopped & is_followed) | ((kind == "silent_wrong") & is_revisited), "followed")
    return last.assign(kind=kind.mask(last["error"].notna(), "error")).dropna(subset="kind")


def _words(text: str) -> list[str]:
    try:
        data = json.loads(text, parse_float=str, parse_int=str)  # Only to learn whether it is JSON.
    except (ValueError, RecursionError):
        data = None
    if isinstance(data, dict | list) and len(text) > 80:
        text = re.sub(r'("(?:[^"\\]|\\.)*")|(?<=[}\]]), ', lambda found: found[1] or ",\n ", text)
    return re.findall(r"\w+|\s+|.", text if len(text) <= DIFF_SHOWN else f"{text[:DIFF_SHOWN]}\u2026")


def diff(expected: str, output: str) -> tuple[Marked, Marked]:
    """Both texts, with the words marked in which they differ. JSON gets a line for each item."""
    ours, theirs = _words(expected), _words(output)
    if 0 < 50 * len(ours) < len(theirs):  # A trace is no version of its answer: all of it would be marked.
        return [("".join(ours), False)], [("".join(theirs), False)]
    codes = SequenceMatcher(None, ours, theirs).get_opcodes()
    return (
        [("".join(ours[start:end]), tag != "equal") for tag, start, end, _, _ in codes if end > start],
        [("".join(theirs[start:end]), tag != "equal") for tag, _, _, start, end in codes if end > start],
    )


def shortened(marked: Marked, most: int) -> Marked:
    """About that many characters, in which the middles of long stretches that agree go first."""
    if sum(len(text) for text, _ in marked) <= most:
        return marked
    kept: Marked = []
    for text, differs in marked:
        end = most // (4 if differs or len(marked) == 1 else 10)
        kept.append((text if len(text) <= 2 * end + 3 else f"{text[:end]} \u2026 {text[-end:]}", differs))
        if sum(len(text) for text, _ in kept) > most:
            return [*kept, ("\u2026", False)]
    return kept
