"""A retry diagnosis as plain advice, with its evidence."""

from harnesslab.analysis.steps.diagnosis import Contrast, Diagnosis, Finding
from harnesslab.views.numbers import full, listed, plural, span


def remedy(diagnosis: Diagnosis) -> str:
    """What sets the step's retry apart from a blind one."""
    return "fallback" if diagnosis.data.arm == "fallback" else "feedback"


def _beside_first(contrast: Contrast) -> str:
    verb = "are right" if contrast.basis == "accuracy" else "pass the check"
    second, first = (
        span(one) if one.value is None else full(one) for one in (contrast.second, contrast.first)
    )
    return f"{second} {verb}, against {first} of first attempts"


def _finding(diagnosis: Diagnosis, finding: Finding, with_ids: bool) -> str:
    fork, own = diagnosis.fork, remedy(diagnosis)
    if finding == "hard_inputs":
        assert diagnosis.blind
        hard = diagnosis.hard_cases
        named = f" Never right: {listed(hard)}." if hard and with_ids else ""
        action = (
            "Some inputs are hard: fix their data, or send such cases to a person."
            if diagnosis.is_alone
            else "Some inputs are hard, or an earlier step spoiled them: measure the step alone to see which."
        )
        evidence = f"Of failed attempts that are asked again unchanged, {_beside_first(diagnosis.blind)}."
        return f"{action} {evidence}{named}"
    assert fork
    verb = {"accuracy": "was right", "success": "was right and accepted"}.get(fork.basis, "passed the check")
    evidence = (
        f"After {plural(fork.pairs, 'failed attempt')}, only the retry with the {own} {verb} "
        f"{plural(fork.retry_only, 'time')}, and only the blind one {plural(fork.blind_only, 'time')}."
    )
    if finding == "feedback_helps":
        return f"The {own} helps: keep it. {evidence}"
    cause = (
        "The model repeats its mistake" if own == "feedback" else "The fallback is worse than asking again"
    )
    return f'{cause}: retry blind, with retry="blind". {evidence}'


def advice(diagnosis: Diagnosis, *, with_ids: bool = True) -> str:
    if diagnosis.findings:
        return " ".join(_finding(diagnosis, finding, with_ids) for finding in diagnosis.findings)
    retry, blind = diagnosis.retry, diagnosis.blind
    if not (contrast := retry or blind):
        first = diagnosis.data.first
        wrong = first.right == 0
        if diagnosis.data.has_check and wrong.any() and (first.passed[wrong] == 1).all():
            mistakes = plural(int(wrong.sum()), "mistake")
            return f"The data cannot tell yet: the check caught none of {mistakes}, so none was retried."
        return "The data cannot tell yet: no mistake was followed by a second attempt with a verdict."
    question = {"worse": "why retries do worse", "better": "why retries do better"}.get(
        diagnosis.retry_verdict or "", "whether retries do as well as first attempts"
    )
    needed = "More failing cases would tell." if blind else "Measure with blind=True to learn more."
    return (
        f"The data cannot tell yet {question}. Of the second attempts on "
        f"{plural(contrast.cases, 'failing case')}, {_beside_first(contrast)}. {needed}"
    )
