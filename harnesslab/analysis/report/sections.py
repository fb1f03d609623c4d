"""What follows the first screen."""

from collections.abc import Iterator
from dataclasses import replace

from harnesslab.analysis.compare.comparison import Comparison
from harnesslab.analysis.compare.contest import Contest
from harnesslab.analysis.report.audit import audit
from harnesslab.analysis.report.sources import sources
from harnesslab.analysis.report.subject import Section, Subject
from harnesslab.analysis.steps.step import StepResult
from harnesslab.data.provenance import changes, records_of
from harnesslab.stats.estimate import Estimate
from harnesslab.views import comparison, fixes, sentences, slices, truth, validation
from harnesslab.views.advice import advice
from harnesslab.views.failures import ENDINGS, last_attempts
from harnesslab.views.numbers import full, plural, tallied
from harnesslab.views.sheet import Cell, Sheet, clipped

FIXES_SHOWN, EXAMPLES_A_STEP, EXAMPLES, TEXT_SHOWN = 6, 2, 30, 900


def _in_tasks(estimate: Estimate, volume: int) -> str:
    low, value, high = tallied(estimate, volume)
    return f"{value or 'range only'}" + f"\n{low} to {high}" * (low != high)


def _losses(subject: Subject) -> Section:
    task = subject.task
    rows: dict[str, list[Cell]] = {
        f"{step.name}\n{plural(step.cases, 'case') if step.cases else 'assumed'}"
        + f", {step.errors:,} unknown" * bool(step.errors): [
            *([step.accuracy, step.correct, step.silent_wrong] if step.accuracy else ["not graded"] * 3),
            step.escalated if step.has_check else "no check",
        ]
        for step in task.steps
    }
    notes = [sentences.weakest(task), sentences.logged(task)]
    if task.runs and len(task.steps) > 1:
        notes.append("In whole runs, a step also gets the blame for mistakes that it was handed.")
    if task.correlation and task.correlation.dependent:
        notes += [
            f"{one} The figures allow for that." for one in sentences.together(task.correlation.dependent[:3])
        ]
    if task.repeats and len(task.steps) > 1:
        notes += sentences.over_repeats(task.repeats)
    for step in task.steps:
        if step.repeats and step.episodes > step.cases:
            notes.append(f"{step.name}: {' '.join(sentences.over_repeats(step.repeats))}")
    has_chart = any(step.accuracy for step in task.steps)
    columns = ["Step", "Right first time", "Ends correct", "Silently wrong", "Sent to a person"]
    return Section(
        "Where reliability is lost",
        f"The bars show how many of {subject.volume:,} tasks have failed by the end of each step. "
        * has_chart
        + "The table gives each step by itself; under a figure are its range and the count behind it.",
        [Sheet("", "", columns, rows, [*filter(None, notes)])],
        has_chart=has_chart,
    )


def _fixes(subject: Subject) -> Iterator[Section]:
    if not (ranking := subject.ranking) or (ranking.first.guess <= 1e-10 and not ranking.untried):
        return
    useful = [fix for fix in ranking if fix.guess > 1e-10 or fix.silent_wrong.value]
    shown = list(dict.fromkeys([*useful[: FIXES_SHOWN - bool(ranking.untried)], *ranking.untried[:1]]))
    rows: dict[str, list[Cell]] = {
        f"{name[0].upper()}{name[1:]}\n{fixes.size(ranking, fix)}": [
            _in_tasks(getattr(fix, outcome), subject.volume) for outcome in sentences.OUTCOMES
        ]
        for fix in shown
        for name in [fixes.named(fix)]
    }
    notes = ["The size of each fix is assumed: half of the mistakes removed, or half of the misses caught."]
    if any(fix.gain.value is None for fix in shown):
        notes.append(f"“Range only” depends on {fixes.unknowns(ranking)}. Try it to learn what it gives.")
    if ranking.cases_needed:
        notes.append(f"About {ranking.cases_needed:,} test cases in all would show which fix is best.")
    columns = ["Fix", *map(str.capitalize, sentences.OUTCOMES.values())]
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
    notes = [f"{step.name}: {' '.join(said)}" for step in steps if (said := sentences.rejections(step))]
    return Section(
        "How good the checks are",
        "A check is code that looks at a step's output without knowing the answer. A mistake that it misses "
        "goes on silently. A right answer that it rejects costs a retry, or a person's time.",
        [Sheet("", "", ["Step", "Mistakes caught", "Right but rejected"], rows, notes)],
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
        f"{step.name}: {advice(step.diagnosis, with_ids=subject.case_text)}"
        for step in steps
        if step.diagnosis and step.diagnosis.findings
    ]
    if any(step.diagnosis and not step.diagnosis.findings for step in steps):
        notes.append("Where no cause is named, these failures do not show one.")
    columns = [
        "Step",
        "Mended by a retry",
        "Mended by asking again\nwith no feedback",
        "Retries against first tries",
    ]
    intro = "A caught mistake is tried again. That helps only if the second try does not repeat it."
    if rows:
        yield Section("Whether retries help", intro, [Sheet("", "", columns, rows, notes)])


def _judges(subject: Subject) -> Iterator[Section]:
    if judges := list(subject.task.judges.values()):
        intro = "A model judged every output, and a sample was labelled. The figures allow for its mistakes."
        yield Section("How good the judge is", intro, [replace(truth.of_agreements(judges), source="")])


def _validation(subject: Subject) -> Iterator[Section]:
    if result := subject.validation:
        sides = (result.predicted, result.observed, result.difference)
        rows: dict[str, list[Cell]] = {
            label.capitalize(): [_in_tasks(getattr(side, name), subject.volume) for side in sides]
            for name, label in sentences.OUTCOMES.items()
        }
        columns = [f"Of {subject.volume:,} tasks", "Predicted from steps", "Whole runs", "Difference"]
        said = validation.conclusion(result), validation.sources(result)
        sheet = Sheet(*said, columns, rows, validation.findings(result), validation.gaps(result))
        yield Section("The prediction against whole runs", sheets=[sheet])


def _compared(result: Comparison | Contest, case_text: bool) -> list[Sheet]:
    sheet = (
        comparison.of_contest(result, case_text=case_text)
        if isinstance(result, Contest)
        else comparison.of_comparison(result, case_text=case_text)
    )
    return [replace(sheet, more=()), *(one for one in sheet.more if not one.is_text)]


def _comparisons(subject: Subject) -> Iterator[Section]:
    for title, result in subject.comparisons.items():
        yield Section(title, "A point is one task in a hundred.", _compared(result, subject.case_text))
    if change := subject.baseline:
        found = sentences.changed(changes(records_of(change.before.attempts), subject.records))
        intro = f"“Before” is the baseline. A point is one task in a hundred. {found}"
        yield Section("The change since the baseline", intro, _compared(change, subject.case_text))


def _tags(subject: Subject) -> Iterator[Section]:
    if subject.case_text and subject.task.by_tag.tags:
        sheet = slices.of_tags(subject.task.by_tag, with_steps=False)
        yield Section("By kind of case", sheets=[replace(sheet, source="")])


def _examples(subject: Subject) -> Iterator[Section]:
    """For each step, the last attempts of a few episodes that did not end well, of each kind in turn."""
    task, title = subject.task, "Example failures"
    if task.attempts is None or task.base:
        return
    if not subject.case_text:
        yield Section(title, "The cases' texts, ids and tags are left out of this report.")
        return
    last = last_attempts(task.attempts).query("kind != 'correct'")
    last = last.drop_duplicates(["step", "case"]).sort_values("case")
    last = last.assign(turn=last.groupby(["step", "kind"]).cumcount())
    last = last.sort_values(["turn", "kind"], ascending=[True, False]).groupby("step").head(EXAMPLES_A_STEP)
    texts = ("input", "output", "expected", "reason", "error")
    entries = [
        (
            f"{step.name}: {ENDINGS[row['kind']]}, in case {clipped(row['case'])}",
            {name.capitalize(): text for name in texts if (text := clipped(row[name], TEXT_SHOWN))},
        )
        for step in task.steps
        for row in last[last["step"] == step.name].to_dict("records")
    ]
    if entries:
        yield Section(title, entries=entries[:EXAMPLES])


def _method(subject: Subject) -> Section:
    task = subject.task
    notes = [
        note for note in sentences.assumptions(task) if subject.case_text or "production's mix" not in note
    ]
    notes += ["Cases are weighted to production's mix."] * (bool(task.mix) and not subject.case_text)
    rows = [
        f"{label.capitalize()}: {full(getattr(task, name))}" for name, label in sentences.OUTCOMES.items()
    ]
    intro = (
        "Another set of test cases would give somewhat different figures. A range is made so that it holds "
        f"the true figure in {100 * task.correct.level:g} of 100 such tests. Counts are rounded to suit it."
    )
    return Section("What these numbers assume", intro, points={"": [f"{'. '.join(rows)}.", *notes]})


def sections(subject: Subject) -> list[Section]:
    return [
        _losses(subject),
        *_fixes(subject),
        _checks(subject),
        *_retries(subject),
        *_judges(subject),
        *_validation(subject),
        *_comparisons(subject),
        *_tags(subject),
        *_examples(subject),
        audit(subject),
        _method(subject),
        *sources(subject),
    ]
