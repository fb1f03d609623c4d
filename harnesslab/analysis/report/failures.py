"""The failures as named groups, each with its count and one example."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harnesslab.analysis.kinds.fault import NOT_RECORDED
from harnesslab.analysis.kinds.sheets import kinds_sheet
from harnesslab.analysis.report.subject import Entry, Section, Subject
from harnesslab.analysis.steps.step import StepResult
from harnesslab.stats.arrays import CORRECT, ESCALATED, SILENT, Index
from harnesslab.stats.episodes import Episodes
from harnesslab.views.failures import Marked, diff, shortened
from harnesslab.views.formats import joined, plural
from harnesslab.views.sheet import clipped

GROUPS_A_STEP, GROUPS, TEXT_SHOWN = 4, 24, 600
TITLE = "How the steps fail"
_ENDED = {CORRECT: "got {:,} right", ESCALATED: "sent {:,} to a person", SILENT: "passed on {:,} wrong"}


class Group(NamedTuple):
    """Some of a step's episodes. Their example shows the first attempt, unless `shows_last`."""

    name: str
    step: Episodes
    episodes: Index
    shows_last: bool = False
    has_endings: bool = True


def _groups(step: StepResult, *, is_last: bool) -> Iterator[Group]:
    if not isinstance(step.data, Episodes):
        return
    if kinds := step.kinds:
        for fault, episodes in kinds.episodes.items():
            yield Group("wrong" if fault.kind == NOT_RECORDED else fault.kind, kinds.step, np.array(episodes))
    if ordinary := step.data.ordinary:
        is_rejected, right = ordinary.first.passed == 0, ordinary.first.right
        yield Group("right, but rejected", ordinary, np.flatnonzero(is_rejected & (right == 1)))
        yield Group("rejected, and not graded", ordinary, np.flatnonzero(is_rejected & np.isnan(right)))
        errored = np.flatnonzero(ordinary.attempts.errored[ordinary.is_last])
        yield Group("an error with no verdict", ordinary, errored, shows_last=True, has_endings=False)
    if is_last:
        answered = np.flatnonzero(
            step.data.should_escalate & ~step.data.skipped & (step.data.last.passed == 1)
        )
        yield Group(
            "answered, but should have been sent to a person",
            step.data,
            answered,
            shows_last=True,
            has_endings=False,
        )


def _entry(group: Group) -> Entry:
    step, episodes = group.step, group.episodes
    known = step.outcomes.possible[:, episodes] & ~step.outcomes.is_unknown[episodes]
    ends = [said.format(count) for ending, said in _ENDED.items() if (count := int(known[ending].sum()))]
    size = f"{len(episodes):,} of {plural(len(step), 'case' if len(step) == len(step.sample) else 'run')}."
    example = episodes[np.argmax(2 * known[SILENT] + known[ESCALATED])]  # The worst ending.
    rows = step.frame.iloc[step.attempts.row[step.episode == example]]
    row = rows.iloc[-1 if group.shows_last else 0]
    texts = {
        name: clipped(row[name], TEXT_SHOWN) for name in ("input", "expected", "output", "reason", "error")
    }
    texts["input"] = texts["input"] or clipped(rows["input"].iloc[0], TEXT_SHOWN)
    facts: dict[str, str | Marked] = {name.capitalize(): text for name, text in texts.items() if text}
    if texts["expected"] and texts["output"]:
        marked = diff(row["expected"], row["output"])
        facts["Expected"], facts["Output"] = (shortened(side, TEXT_SHOWN) for side in marked)
    reasons = step.column("reason", step.is_first).iloc[episodes].dropna()
    if group.has_endings and not texts["reason"] and len(reasons):
        facts["Reason in others"] = clipped(reasons.mode().iloc[0], TEXT_SHOWN)
    after = f"In the end the step {', '.join(ends)}." if ends and group.has_endings else ""
    lead = joined(size, after, f"An example is case {clipped(row['case'])}.")
    return Entry(f"{step.name}: {clipped(group.name)}", facts, lead)


def failures(subject: Subject) -> Iterator[Section]:
    task = subject.task
    if task.attempts is None or task.base:
        return
    if not subject.case_text:
        kinds = (step.kinds for step in task.steps if step.kinds and step.kinds.are_known)
        sheets = [kinds_sheet(each, case_text=False) for each in kinds]
        yield Section(TITLE, "The cases' texts, ids and tags are left out of this report.", sheets)
        return
    shown, left_out = list[Group](), list[Group]()
    room = max(1, min(GROUPS_A_STEP, GROUPS // len(task.steps)))
    for step in task.steps:
        groups = [group for group in _groups(step, is_last=step is task.steps[-1]) if len(group.episodes)]
        groups.sort(key=lambda group: -len(group.episodes))
        shown, left_out = shown + groups[:room], left_out + groups[room:]
    shown.sort(key=lambda group: -len(group.episodes))
    rest = sum(len(group.episodes) for group in left_out)
    intro = joined(
        "Failed first attempts, grouped by what went wrong, the largest group first. The marks show where an "
        "output differs from the expected one.",
        f"Not shown: {plural(len(left_out), 'smaller group')}, with {rest:,} in all." if left_out else "",
    )
    if shown:
        yield Section(TITLE, intro, entries=list(map(_entry, shown)))
