"""A prediction beside the whole runs, in words."""

from harnesslab.analysis.compare.validate import Validation
from harnesslab.views import origins, sentences
from harnesslab.views.numbers import full, plural, span


def sources(result: Validation) -> str:
    predicted, observed = result.predicted, result.observed
    said = origins.sources([predicted, observed])
    basis = (
        f"Predicted from {plural(predicted.cases, 'case')}, and observed" if predicted.cases else "Observed"
    )
    cases = "the same cases" if result.difference.is_paired else plural(observed.cases, "case")
    return f"{said} {basis} on {cases}. Ranges are {observed.correct.level * 100:g}% intervals."


def gaps(result: Validation) -> list[str]:
    return sentences.named_gaps({"Steps alone": result.predicted, "Whole runs": result.observed})


def conclusion(result: Validation) -> str:
    if not result.differing:
        return (
            "No clear difference from the prediction was found. The data allow one of "
            f"{span(result.difference.correct)} points in correct tasks."
        )
    gaps = "; ".join(
        f"{sentences.OUTCOMES[name]} {full(getattr(result.difference, name))}" for name in result.differing
    )
    where = f" They part at step “{result.parts_at}”." if result.parts_at else ""
    return f"The whole runs differ from the prediction: {gaps}.{where}"


def findings(result: Validation) -> list[str]:
    """Where the assumptions of the prediction were seen to fail."""
    found = []
    fates = {"caught_later": "ended in a later step's escalation", "survived": "did not spoil the task"}
    for name, row in result.frame.iterrows():
        found += [
            f"{plural(int(row[fate]), 'wrong output')} of “{name}” {words}."
            for fate, words in fates.items()
            if row[fate]
        ]
    found += [f"{one} The prediction allows for that." for one in sentences.together(result.dependent)]
    if len(result.predicted.chain.groups) > 1 and result.differing:
        found.append(
            "The prediction assumed that steps fail independently. Measure them on shared cases to test that."
        )
    return found


def lines(result: Validation) -> list[str]:
    rows = sentences.beside({"predicted": result.predicted, "observed": result.observed})
    return [
        sources(result),
        *gaps(result),
        *rows,
        conclusion(result),
        *(f"- {one}" for one in findings(result)),
    ]
