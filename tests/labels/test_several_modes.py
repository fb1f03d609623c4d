"""Labelling a table that holds several modes."""

import pandas as pd
import pytest

import harnesslab as hl
from harnesslab.files.label_sheet import read_sheet
from support import measure

GOOD = hl.graders.Judge("Is {output} good?", model=hl.testing.ScriptedModel("no"))


def joined(*parts):
    return hl.Attempts.of(pd.concat([part.frame for part in parts], ignore_index=True))


def modes(grade=hl.graders.exact):
    """The first step is wrong on every case, so the second has another output when it runs alone."""
    steps = [hl.Step("a", lambda inputs: "real"), hl.Step("b", lambda inputs: inputs["a"], grade=grade)]
    cases = [hl.Case(n, {"text": f"t{n}"}, {"a": "golden", "b": "golden"}) for n in range(4)]
    alone, whole = (measure(hl.Pipeline(steps), cases, end_to_end=flag) for flag in (False, True))
    return alone, whole, hl.Attempts(alone.frame.assign(mode="patched", patched="a"))


@pytest.mark.slow
@pytest.mark.parametrize(("first", "output"), [(0, "golden"), (1, "real")])
def test_the_steps_alone_are_labelled_or_else_the_whole_tasks(first, output):
    parts = modes(GOOD)[first:]
    mixed = joined(*parts[::-1])
    assert [label.output for label in read_sheet(hl.labels.sample(mixed, "s.xlsx"))] == [output] * 4
    labeller = hl.labels.widget(mixed, "s.xlsx")
    for correct in (True, True, True, False):
        labeller.mark(correct)
    pd.testing.assert_frame_equal(
        labeller.attempts.frame, hl.labels.apply(joined(parts[0]), "s.xlsx").frame, check_like=True
    )
    assert hl.compose(hl.labels.apply(mixed, "s.xlsx"))["b"].accuracy.value == 0.75

    model = hl.testing.ScriptedModel("yes")
    judged = hl.labels.judge(mixed, hl.graders.Judge("{output}?"), model=model, progress=False)
    assert (judged.modes, len(model.calls)) == (parts[0].modes, 4)
    assert judged.frame.query("step == 'b'")["correct"].all()


def test_failures_are_those_of_the_whole_tasks():
    alone, whole, patched = modes()
    path = hl.labels.sample_failures(joined(alone, whole, patched), "f.xlsx")
    rows = pd.read_excel(path, header=1)
    assert rows["2. b"].tolist() == ["real"] * 4
    rows.assign(**{"first wrong step": "a"}).to_csv("f.csv", index=False)
    for attempts in (whole, joined(alone, whole, patched)):
        assert hl.labels.first_wrong_step(attempts, "f.csv")["a"].count == 4


def test_a_case_that_fails_in_several_modes_is_added_once():
    logged = hl.Attempts(joined(*modes()).frame.assign(setup=None))
    cases = hl.labels.from_failures(logged, "cases.jsonl")
    assert [case.id for case in cases] == [f"logged {n}" for n in range(4)]
    assert hl.labels.from_failures(logged, "cases.jsonl") == cases
