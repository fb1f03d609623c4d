"""The failures as named groups, each with its count and one example."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harnesslab.analysis.designs.whole_tasks import WholeTasks
from harnesslab.analysis.kinds.fault import NOT_RECORDED
from harnesslab.analysis.kinds.sheets import kinds_sheet
from harnesslab.analysis.report.subject import Entry, Section, Subject
from harnesslab.analysis.steps.step import StepResult
from harnesslab.analysis.task import Task
from harnesslab.stats.arrays import CORRECT, ESCALATED, SILENT, Index, Mask
from harnesslab.stats.episodes import Episodes
from harnesslab.views.failures import Marked, diff, shortened
from harnesslab.views.formats import joined, plural
from harnesslab.views.sheet import clipped

GROUPS_A_STEP, GROUPS, TEXT_SHOWN = 4, 24, 600
TITLE = "How the steps fail"
_TASK_ENDED = {CORRECT: "{:,} correct", ESCALATED: "{:,} sent to a person", SILENT: "{:,} silently wrong"}
_STEP_ENDED = {CORRECT: "got {:,} right", ESCALATED: "sent {:,} to a person", SILENT: "passed on {:,} wrong"}


class Group(NamedTuple):
    """Some of a step's episodes. Their example shows the first attempt, unless `shows_last`."""

    name: str
    step: Episodes
    episodes: Index
    shows_last: bool = False
    has_endings: bool = True


def _groups(step: StepResult) -> Iterator[Group]:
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


def _not_handed_over(task: Task) -> dict[str, Group]:
    """The tasks that needed a person and were answered, under the last step that each of them ran."""
    if not task.has_hand_offs or task.flow.cohorts[1:]:
        return {}
    tasks, groups = task.whole_tasks or WholeTasks(task.measured, task.precision), {}
    is_left = tasks.should_escalate & (tasks.endings == SILENT)
    for step, of_episode in zip(tasks.episodes[::-1], tasks.task_of[::-1], strict=True):
        episodes = np.flatnonzero(is_left[of_episode] & ~step.skipped)
        is_left[of_episode[episodes]] = False
        name = "answered, but should have been sent to a person"
        groups[step.name] = Group(name, step, episodes, shows_last=True, has_endings=False)
    return groups


def _endings(group: Group, task: Task) -> tuple[Mask, str]:
    """By outcome and episode. In whole tasks, a later step or visit may take over from a failed one."""
    outcomes, entries, words, opening = (
        group.step.outcomes,
        group.episodes,
        _STEP_ENDED,
        "In the end the step",
    )
    if (whole := task.whole_tasks) and not task.design.alone:
        outcomes, entries = whole.tasks, whole.tasks_of(outcomes)[entries]
        words, opening = _TASK_ENDED, "Their tasks ended:"
    known = outcomes.possible[:, entries] & ~outcomes.is_unknown[entries]
    ends = [said.format(count) for ending, said in words.items() if (count := int(known[ending].sum()))]
    return known, f"{opening} {', '.join(ends)}." if ends and group.has_endings else ""


def _entry(group: Group, task: Task) -> Entry:
    step, episodes, (known, after) = group.step, group.episodes, _endings(group, task)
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
    answered = _not_handed_over(task)
    room = max(1, min(GROUPS_A_STEP, GROUPS // len(task.steps)))
    for step in task.steps:
        found = [*_groups(step), answered.get(step.name)]
        groups = [group for group in found if group and len(group.episodes)]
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
        yield Section(TITLE, intro, entries=[_entry(group, task) for group in shown])
