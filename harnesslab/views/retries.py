"""Sheets for a step's retry diagnosis and its repeats."""

from harnesslab.analysis.steps.diagnosis import Diagnosis, Finding
from harnesslab.analysis.steps.repeats import Repeats
from harnesslab.views.advice import advice, remedy
from harnesslab.views.numbers import full, listed, p_value, percent, plural
from harnesslab.views.origins import source_of
from harnesslab.views.sentences import kinds
from harnesslab.views.sheet import Cell, Sheet

_ANSWERS = {"worse": "yes, worse", "better": "yes, better", "cannot_tell": "cannot tell"}


def of_diagnosis(result: Diagnosis) -> Sheet:
    rows: dict[str, list[Cell]] = {}
    notes, own = [], remedy(result)
    if retry := result.retry:
        answer = _ANSWERS[result.retry_verdict or "cannot_tell"]
        rows["Do retries differ from first attempts?"] = [
            retry.second,
            retry.first,
            full(retry.difference),
            answer,
        ]
    if blind := result.blind:
        answer = "yes" if "hard_inputs" in result.findings else "cannot tell"
        rows["Do failed cases stay hard when asked again blind?"] = [
            blind.second,
            blind.first,
            p_value(result.p_values["hard_inputs"]),
            answer,
        ]
        if result.uses_repeats:
            notes.append("There were no blind retries, so each case's next repeat stands in for one.")
    if fork := result.fork:
        finding: Finding = "feedback_helps" if fork.helps else "repeats_mistake"
        answer = ("it helps" if fork.helps else "it hurts") if finding in result.findings else "cannot tell"
        counts = f"{fork.retry_only:,} only with it, {fork.blind_only:,} only without"
        evidence = f"{counts}; {p_value(result.p_values[finding])}"
        rows[f"Does the {own} help or hurt?"] = ["", "", evidence, answer]
    if any(test and test.basis == "pass rate" for test in (retry, blind, fork)):
        notes.append(
            "Where second attempts lack grades, this goes by whether they pass the check. "
            "A retry can pass and still be wrong."
        )
    columns = ["Question", "Second attempts", "First attempts", "Evidence", "Answer"]
    return Sheet(f"{result.data.name}: {advice(result)}", source_of([result.data]), columns, rows, notes)


def of_repeats(result: Repeats) -> Sheet:
    once, most = result.pass_hat_k[1].value, len(result.pass_hat_k)
    rows: dict[str, list[Cell]] = {
        plural(k, "episode"): [every, "" if once is None else percent(once**k, 1), result.pass_at_k[k]]
        for k, every in result.pass_hat_k.items()
        if k <= 5 or k == most or k % 10 == 0
    }
    named = {"Always wrong": result.always_wrong, "Flaky": result.flaky}
    return Sheet(
        f"{result.data.name}: {kinds(result)}",
        source_of([result.data]),
        ["Of one case", "All correct", "If they were independent", "At least one correct"],
        rows,
        [f"{kind}: {listed(cases)}." for kind, cases in named.items() if cases],
    )
