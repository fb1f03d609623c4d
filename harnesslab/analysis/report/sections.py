"""What follows the first screen."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from harnesslab.analysis import mistakes, wording
from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.fixes.fix import NO_GAIN
from harnesslab.analysis.report.audit import audit
from harnesslab.analysis.report.failures import failures
from harnesslab.analysis.report.sources import sources
from harnesslab.analysis.report.subject import Section, Subject
from harnesslab.analysis.steps.judges import agreements
from harnesslab.analysis.steps.step import HEADINGS, StepResult
from harnesslab.data.provenance import changes, records_of
from harnesslab.stats.estimate import Estimate
from harnesslab.views.formats import (
    OUTCOME_NAMES,
    Tally,
    capitalised,
    changed_since,
    full,
    joined,
    tallied,
    tallies,
)
from harnesslab.views.sheet import Cell, Sheet

FIXES_SHOWN = 6


def _stacked(tally: Tally) -> str:
    low, value, high = tally
    return (value or "range only") + ("" if low == high else f"\n{low} to {high}")


def _in_tasks(estimate: Estimate, volume: int) -> str:
    return _stacked(tallied(estimate, volume))


def _losses(subject: Subject) -> Section:
    task = subject.task
    notes = [wording.weakest(task), *mistakes.unlike_golden(task), wording.logged(task)]
    intro = (
        "A task is lost at the first step that leaves it silently wrong or sends it to a person needlessly."
    )
    return Section("Where reliability is lost", intro, points={"": [*filter(None, notes)]}, has_flow=True)


def _steps(subject: Subject) -> Section:
    task, rows = subject.task, dict[str, list[Cell]]()
    for step in task.steps:
        grades: list[Cell] = [step.accuracy, step.correct, step.silent_wrong]
        rows[step.heading] = [
            *(grades if step.accuracy else ["not graded" if step.cases else "no case"] * 3),
            step.escalated if step.has_check else "no check",
        ]
    notes = []
    if not task.design.alone and len(task.steps) > 1:
        notes.append("In whole runs, a step also gets the blame for mistakes that it was handed.")
    if task.correlation:
        notes += [f"{pair} The figures allow for that." for pair in task.correlation.dependent[:3]]
    notes += [f"{step.name}: {joined(*step.left_out)}" for step in task.steps if step.left_out]
    notes += wording.over_repeats(task)
    notes += [f"{step.name}: {joined(*remarks)}" for step in task.steps if (remarks := step.on_repeats())]
    columns = ["Step", HEADINGS["accuracy"], HEADINGS["correct"], "Silently wrong", "Sent to a person"]
    intro = "Under a figure are its range and the count behind it."
    return Section("Each step by itself", intro, [Sheet("", "", columns, rows, notes)])


def _following(subject: Subject) -> Iterator[Section]:
    task = subject.task
    if task.is_end_to_end and task.bridge:
        intro = (
            "Each step was also tested alone, on right inputs. Multiplying those rates is not enough, and "
            "each row adds one thing that the row above leaves out. In brackets is the change, in tasks of a "
            "hundred."
        )
        yield Section("From the steps to the task", intro, [task.bridge.table()])
    if task.is_end_to_end and (fates := mistakes.fates(task)):
        intro = (
            "A wrong output is survived if the task still ends correct, caught later if it goes to a person, "
            "and delivered if the task ends silently wrong. A point is one task in a hundred."
        )
        yield Section(
            "What becomes of mistakes", intro, [replace(fates, columns=["Step", *fates.columns[1:]])]
        )


def _fields_and_labels(subject: Subject) -> Iterator[Section]:
    steps = subject.task.steps
    if sheets := [sheet for step in steps for sheet in step.fields_and_labels(case_text=subject.case_text)]:
        yield Section("Each field and label", "These count first attempts.", sheets)


def _fixes(subject: Subject) -> Iterator[Section]:
    if found := subject.improvement:
        intro = (
            "Fixes were written on some cases, and then measured on others that had no part in choosing them."
        )
        title = "What to fix" if found.fixes else "The fixes that were tried"
        yield Section(title, intro, found.findings(case_text=subject.case_text))
        if found.fixes:
            return
    if not (ranking := subject.ranking) or (ranking.first.guess <= NO_GAIN and not ranking.untried):
        return
    useful = [fix for fix in ranking if fix.guess > NO_GAIN or fix.silent_wrong.value]
    shown = list(dict.fromkeys([*useful[: FIXES_SHOWN - bool(ranking.untried)], *ranking.untried[:1]]))
    rows: dict[str, list[Cell]] = {
        f"{capitalised(fix.name)}\n{fix.size}": [
            _in_tasks(getattr(fix, outcome), subject.volume) for outcome in OUTCOME_NAMES
        ]
        for fix in shown
    }
    if subject.costs:
        for cells, fix in zip(rows.values(), shown, strict=True):
            cells.append(fix.gain)
    notes = ["The size of each fix is assumed: half of the mistakes removed, or half of the misses caught."]
    if any(fix.gain.value is None for fix in shown):
        notes.append(f"“Range only” depends on {ranking.unknowns}. Try it to learn what it gives.")
    if len(list(islice(ranking.each_rival(), FIXES_SHOWN))) < FIXES_SHOWN and ranking.cases_needed:
        notes.append(f"About {ranking.cases_needed:,} test cases in all would show which fix is best.")
    columns = ["Fix", *map(str.capitalize, OUTCOME_NAMES.values()), *(["Saved"] if subject.costs else [])]
    intro = f"What each fix would change in {subject.volume:,} tasks, the largest gain first."
    yield Section("What to fix", intro, [Sheet("", "", columns, rows, notes)])


def _check(step: StepResult) -> list[Cell]:
    if not step.has_check:
        return ["no check", ""]
    is_flawless = step.accuracy and step.accuracy.value == 1 and not step.errors
    return ["no mistakes to catch" if is_flawless else step.recall, step.false_alarm]


def _checks(subject: Subject) -> Section:
    steps = subject.task.steps
    rows = {step.name: _check(step) for step in steps}
    notes = [f"{step.name}: {joined(*remarks)}" for step in steps if (remarks := step.on_rejections())]
    return Section(
        "How good the checks are",
        "A check is code that looks at a step's output without knowing the answer. A mistake that it misses "
        "goes on silently. A right answer that it rejects costs a retry, or a person's time.",
        [Sheet("", "", ["Step", HEADINGS["recall"], HEADINGS["false_alarm"]], rows, notes)],
    )


def _retries(subject: Subject) -> Iterator[Section]:
    steps = [
        step
        for step in subject.task.steps
        if step.retry_accuracy or step.blind_accuracy or step.retry_verdict
    ]
    verdicts = {"worse": "worse", "better": "better", "cannot_tell": "cannot tell", None: ""}
    rows: dict[str, list[Cell]] = {
        step.name: [step.retry_accuracy, step.blind_accuracy, verdicts[step.retry_verdict]] for step in steps
    }
    notes = [
        f"{step.name}: {step.diagnosis.advice(with_ids=subject.case_text)}"
        for step in steps
        if step.diagnosis and step.diagnosis.findings
    ]
    if any(step.diagnosis and not step.diagnosis.findings for step in steps):
        notes.append("Where no cause is named, these failures do not show one.")
    columns = [
        "Step",
        HEADINGS["retry_accuracy"],
        "Blind retry accuracy\nasked again with no feedback",
        "Retries against first attempts",
    ]
    intro = "A caught mistake is tried again. That helps only if the second try does not repeat it."
    if rows:
        yield Section("Whether retries help", intro, [Sheet("", "", columns, rows, notes)])


def _judges(subject: Subject) -> Iterator[Section]:
    if judges := list(subject.task.judges.values()):
        intro = "A model judged every output, and a sample was labelled. The figures allow for its mistakes."
        yield Section("How good the judge is", intro, [replace(agreements(judges), source="")])


def _validation(subject: Subject) -> Iterator[Section]:
    if result := subject.validation:
        predicted, observed = (tallies(side, subject.volume) for side in (result.predicted, result.observed))
        rows: dict[str, list[Cell]] = {
            label.capitalize(): [
                _stacked(predicted[name]),
                _stacked(observed[name]),
                _in_tasks(getattr(result.difference, name), subject.volume),
            ]
            for name, label in OUTCOME_NAMES.items()
        }
        columns = [f"Of {subject.volume:,} tasks", "Predicted from steps", "Whole runs", "Difference"]
        sheet = replace(result.describe(), columns=columns, rows=rows, more=())
        yield Section("The prediction against whole runs", sheets=[sheet])


def _compared(result: Comparison | Contest, case_text: bool) -> list[Sheet]:
    if isinstance(result, Contest):
        sheet = result.describe(case_text=case_text)
    else:
        sheet = result.describe(case_text=case_text, with_cases=False)
    return [replace(sheet, more=()), *sheet.more]


def _comparisons(subject: Subject) -> Iterator[Section]:
    for title, result in subject.comparisons.items():
        yield Section(title, "A point is one task in a hundred.", _compared(result, subject.case_text))
    if change := subject.baseline:
        since = changed_since(changes(records_of(change.before.attempts), subject.records))
        intro = joined("“Before” is the baseline. A point is one task in a hundred.", since)
        yield Section("The change since the baseline", intro, _compared(change, subject.case_text))


def _tags(subject: Subject) -> Iterator[Section]:
    if subject.case_text and subject.task.by_tag.tags:
        yield Section("By kind of case", sheets=[subject.task.by_tag.table()])


def _method(subject: Subject) -> Section:
    task = subject.task
    notes = wording.assumptions(task, with_tags=subject.case_text)
    rows = [f"{label.capitalize()}: {full(getattr(task, name))}" for name, label in OUTCOME_NAMES.items()]
    intro = (
        "Another set of test cases would give somewhat different figures. A range is made so that it holds "
        f"the true figure in {100 * task.correct.level:g} of 100 such tests. Counts are rounded to suit it."
    )
    return Section(
        "What these numbers assume", intro if task.cases else "", points={"": [f"{'. '.join(rows)}.", *notes]}
    )


def sections(subject: Subject) -> list[Section]:
    return [
        _losses(subject),
        *failures(subject),
        *_fixes(subject),
        *_comparisons(subject),
        *_following(subject),
        _steps(subject),
        _checks(subject),
        *_retries(subject),
        *_judges(subject),
        *_validation(subject),
        *_tags(subject),
        *_fields_and_labels(subject),
        audit(subject),
        _method(subject),
        *sources(subject),
    ]
