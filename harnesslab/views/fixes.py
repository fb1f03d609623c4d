"""Sheets for what to change: the ranking, the break-even table and the cheapest policy."""

from harnesslab.analysis.fixes.break_even import BreakEven
from harnesslab.analysis.fixes.ranking import Fix, Ranking
from harnesslab.plan.frontier import Frontier, Policy
from harnesslab.plan.options import AS_RUN, Setting
from harnesslab.stats.change import closer
from harnesslab.views import origins, sentences
from harnesslab.views.numbers import full, listed, percent, plural, span
from harnesslab.views.sheet import Cell, Sheet

POLICIES_SHOWN = 10
_KINDS = {
    "prompt": "a better prompt",
    "code": "better code",
    "check": "a better check",
    "retry": "one more retry",
}


def _kind(fix: Fix) -> str:
    return "code" if fix.kind == "prompt" and fix.is_code else fix.kind


def named(fix: Fix) -> str:
    return f"{_KINDS[_kind(fix)]} for “{fix.step}”"


def label(fix: Fix) -> str:
    return f"{fix.step}: {_kind(fix)}"


def goal(ranking: Ranking) -> str:
    own = ranking.first.goal
    names = {"correct": "More correct tasks", "silent_wrong": "Fewer silent errors"}
    return names.get(own.by, f"Saved on {own.volume:,} tasks")


def unknowns(ranking: Ranking) -> str:
    """Why some gains have no value."""
    is_ungraded = any(step.first.is_graded_by_verdict for step in ranking.task.measured.values())
    return "rejected attempts that have no grade, or on " * is_ungraded + "retries that were never run"


def to_try(ranking: Ranking) -> str:
    if not ranking.untried:
        return ""
    return f"Never run, and so something to try: {listed(map(named, ranking.untried), 1)}."


def choice(ranking: Ranking) -> str:
    """The first choice, how sure it is, and what else to try."""
    return f"{_first_choice(ranking)} {to_try(ranking)}".strip()


def _first_choice(ranking: Ranking) -> str:
    first = ranking.first
    unit = " points" * (first.gain.unit == "difference")
    gain = span(first.gain) + unit if first.gain.value is None else full(first.gain)
    text = f"First choice: {named(first)}. {goal(ranking)}: {gain}."
    if not ranking.rivals:
        return f"{text} It is clearly ahead of every other fix."
    if first.guess <= 1e-10:
        return f"{text} But no fix gains anything on this evidence."
    rivals = listed(map(named, ranking.rivals), 3)
    if not ranking.task.cases:
        return f"{text} It ties with {rivals}."
    if ranking.cases_needed:
        settle = f"About {ranking.cases_needed:,} cases in all would settle it."
    elif any(fix.gain.value is None for fix in (first, *ranking.rivals)):
        settle = f"New cases would not settle it, since it depends on {unknowns(ranking)}."
    else:
        settle = "They are too close for more cases to part them."
    return f"{text} That is a best guess: we cannot tell yet that it beats {rivals}. {settle}"


def size(ranking: Ranking, fix: Fix) -> str:
    step, change = ranking.task[fix.step], fix.change
    if fix.kind == "retry":
        return f"retries {(change.retries or 1) - 1} → {change.retries}"
    name, rate, share = (
        ("accuracy", step.accuracy, change.errors_removed)
        if fix.kind == "prompt"
        else ("recall", step.recall, change.misses_caught)
    )
    if rate is None or rate.value is None:
        return f"{name} not measured"
    return f"{name} {percent(rate.value, 1)} → {percent(closer(rate.value, share), 1)}"


def of_ranking(ranking: Ranking) -> Sheet:
    beside = {"correct": ["silent_wrong"], "silent_wrong": ["correct"]}.get(
        ranking.first.goal.by, ["correct", "silent_wrong"]
    )
    rows: dict[str, list[Cell]] = {
        label(fix): [size(ranking, fix), fix.gain, *(getattr(fix, name) for name in beside)]
        for fix in ranking
    }
    sizes = {fix.kind: 100 * max(fix.change.errors_removed, fix.change.misses_caught) for fix in ranking}
    notes = [
        f"A prompt or code fix is assumed to remove {sizes['prompt']:g}% of the step's wrong first "
        f"attempts, and a check fix to catch {sizes['check']:g}% of the mistakes that now get through, with "
        "no new false alarms. The ranges do not cover these sizes."
    ]
    if any(fix.gain.value is None for fix in ranking):
        notes.append(f"“Bounds only” depends on {unknowns(ranking)}. Such a fix is ranked by its worst case.")
    columns = [
        "Fix",
        "Assumed size",
        goal(ranking),
        *(sentences.OUTCOMES[name].capitalize() for name in beside),
    ]
    return Sheet(
        choice(ranking), origins.source(ranking.task), columns, rows, notes, sentences.gaps(ranking.task)
    )


def of_break_even(result: BreakEven) -> Sheet:
    rows: dict[str, list[Cell]] = {
        percent(recall, 1): [curve[recall] for curve in result.curves.values()]
        for recall in list(result.curves["correct"])[1:]
    }
    lead = (
        f"The accuracy of “{result.step}” that equals each recall, from today's "
        f"{percent(result.accuracy, 1)} accuracy and {percent(result.recall, 1)} recall."
    )
    columns = ["Recall", "For as many correct tasks", "For as few silent errors"]
    return Sheet(lead, origins.source(result.task), columns, rows)


def _setting(setting: Setting) -> str:
    retries = {0: "no retry", 1: "1 retry"}.get(setting.retries, f"{setting.retries} retries")
    fallback = setting.fallback and (
        "then its fallback" if setting.fallback == AS_RUN else f"then {setting.fallback}"
    )
    parts = [setting.variant, plural(setting.votes, "vote") if setting.votes > 1 else retries, fallback]
    return ", ".join(filter(None, parts))


def settings(policy: Policy) -> str:
    """Steps with the same setting are named together."""
    steps: dict[str, list[str]] = {}
    for name, setting in policy.settings.items():
        steps.setdefault(_setting(setting), []).append(name)
    if len(steps) == 1:
        return next(iter(steps)) + " in every step" * (len(policy.settings) > 1)
    return "; ".join(f"{', '.join(names)}: {setting}" for setting, names in steps.items())


def _reach(result: Frontier) -> str:
    target = f"{100 * result.target:g}% correct"
    if result.cheapest:
        return f"The cheapest policy that clearly reaches {target} is this: {settings(result.cheapest)}."
    if result.likely:
        return (
            f"No policy clearly reaches {target}. The cheapest that seems to is this: "
            f"{settings(result.likely)}. More cases would show whether it does."
        )
    sure = (
        "No policy reaches"
        if result.verdict == "out_of_reach"
        else "On these cases, no policy was found to reach"
    )
    return (
        f"{sure} {target}: the best gives {full(result.policies[-1].correct)}. The ceiling is "
        f"“{result.ceiling}”, which at best ends correct {full(result.ceiling_correct)}."
    )


def of_frontier(result: Frontier) -> Sheet:
    every = -(-len(result.policies) // POLICIES_SHOWN)
    marked = (result.cheapest, result.likely, result.policies[-1])
    shown = [one for n, one in enumerate(result.policies) if n % every == 0 or one in marked]
    rows: dict[str, list[Cell]] = {
        f"{'✓ ' * (one is result.cheapest)}{settings(one)}": [
            getattr(one, name) for name in (result.by, *sentences.OUTCOMES)
        ]
        for one in shown
    }
    price = "Cost a task" if result.by == "cost" else "Model calls"
    notes = ["Only retries that were run or assumed count, and only votes that a case's repeats can show."]
    if result.by == "calls":
        notes.append("Some costs are not known, so policies are priced by their calls, whatever the model.")
    if any(task.cases for task in result.tasks.values()):
        notes.append(
            "These policies are scored on the cases that chose them, so their values lean high. "
            f"“Clearly” allows for choosing among {result.searched:,}."
        )
    if len(shown) < len(result.policies):
        notes.append(f"These are {len(shown)} of the {len(result.policies)} policies on the frontier.")
    columns = ["Policy", price, *map(str.capitalize, sentences.OUTCOMES.values())]
    gaps = sentences.named_gaps({name or "Task": task for name, task in result.tasks.items()})
    return Sheet(_reach(result), origins.sources(result.tasks.values()), columns, rows, notes, gaps)
