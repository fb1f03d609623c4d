"""Sheets for checks: candidates on stored replies, and their blind spots."""

from collections import Counter

from harnesslab.analysis.steps.blind_spots import BlindSpots
from harnesslab.analysis.steps.check_trial import CheckTrial, Scored
from harnesslab.views.numbers import listed, plural
from harnesslab.views.origins import source_of
from harnesslab.views.sheet import Cell, Sheet, clipped

GROUPS_SHOWN = 10
_SCORES = ["Mistakes caught", "False alarms", "Newly rejected"]


def _scores(scored: Scored) -> list[Cell]:
    return [scored.recall, scored.false_alarm, f"{scored.newly_rejected:,}"]


def _gaps(trial: CheckTrial) -> list[str]:
    unknown = trial.rejects.isna().sum()
    gaps = [f"“{name}” crashed: {clipped(error)}" for name, error in trial.crashes.items()]
    gaps += [f"“{name}” has no verdict on {plural(n, 'attempt')}." for name, n in unknown.items() if n]
    return [" ".join(gaps)] * bool(gaps)


def _missed(trial: CheckTrial) -> Sheet:
    groups = sorted(trial.missed.groupby(["field", "way"]), key=lambda group: -len(group[1]))
    rows: dict[str, list[Cell]] = {
        f"{field}: {way}": [f"{len(own):,}", *map(clipped, own[["case", "output", "expected"]].iloc[0])]
        for (field, way), own in groups[:GROUPS_SHOWN]
    }
    count = len(trial.missed.drop_duplicates(["case", "repeat"]))
    lead = f"Missed by every check: {plural(count, 'mistake')}."
    notes = [f"These are the {len(rows)} most common of {len(groups)} kinds."] * (len(groups) > len(rows))
    return Sheet(
        lead, "", ["Difference", "Mistakes", "Such as", "Output", "Expected"], rows, notes, is_text=True
    )


def of_trial(trial: CheckTrial) -> Sheet:
    rows: dict[str, list[Cell]] = {
        name: [*_scores(trial[name]), *(f"{count:,}" for count in trial.adds(name))]
        for name in trial.rejects.columns
    }
    wrong, total = int((trial.data.first.right == 0).sum()), len(trial.rejects)
    lead = f"{plural(len(rows), 'check')} on {plural(total, 'first attempt')}, {wrong:,} of them wrong."
    notes = ["Only newly rejected attempts need new calls, for their retries."]
    if schema := int((trial.attempts.frame["rejected_by"].fillna("check") != "check").sum()):
        notes.append(
            f"Every row includes {plural(schema, 'attempt')} rejected before any check, as by the schema."
        )
    columns = ["Check", *_SCORES, "Catches that no other makes", "False alarms of its own"]
    return Sheet(
        lead, source_of([trial.data]), columns, rows, notes, _gaps(trial), [_missed(trial)] * bool(wrong)
    )


def of_scored(scored: Scored) -> Sheet:
    names = " + ".join(scored.names) or "no check"
    gaps = [
        "These checks are scored on the attempts that chose them, so they look too good."
    ] * scored.is_chosen
    lead = f"The best subset: {names}." * scored.is_chosen
    source = source_of([scored.trial.data])
    return Sheet(
        lead, source, ["Checks", *_SCORES], {names: _scores(scored)}, gaps=gaps + _gaps(scored.trial)
    )


def of_blind_spots(result: BlindSpots) -> Sheet:
    rows: dict[str, list[Cell]] = {}
    for name, share in result.caught.items():
        own = result.frame[result.frame["mutation"] == name]
        missed, by_schema = own["field"][~own["caught"].fillna(True)], (own["by"] == "schema").sum()
        fields = listed((f"{field}: {n:,}" for field, n in missed.value_counts().items()), 3)
        rows[name] = [share or "not tried", f"{by_schema:,}" * bool(by_schema), fields]
    some = [name for name in dict.fromkeys(result.missed["mutation"]) if name not in result.blind]
    said = [f"is blind to: {listed(result.blind)}"] * bool(result.blind) + [
        f"misses some of: {listed(some)}"
    ] * bool(some)
    nothing = (
        "accepted none of the spoiled answers" if len(result.frame) else "was not tested: no mutation applies"
    )
    lead = f"The check of “{result.step}” {'. It '.join(said) or nothing}."
    notes = [
        f"{plural(n, 'case')} left out, since {why}."
        for why, n in Counter(result.left_out.values()).most_common(3)
    ]
    errors = result.frame["error"].dropna()
    gaps = [f"The check crashed on {plural(len(errors), 'mutant')}: {clipped(error)}" for error in errors[:1]]
    source = (
        "Made-up faults in golden answers, not a model's. This is not recall, and no task's numbers use it."
    )
    return Sheet(lead, source, ["Fault", "Caught", "Of those, by the schema", "Missed in"], rows, notes, gaps)
