"""What a labeller is shown of a step's inputs."""

from openpyxl import load_workbook

import harnesslab as hl
from shortcuts import write
from support import measure


def inputs_by_step(attempts):
    rows = load_workbook(hl.labels.sample(attempts, "l.xlsx")).active.iter_rows(min_row=3, values_only=True)
    return {row[1]: row[2] for row in rows}


def test_a_labeller_sees_only_what_each_step_was_given():
    judge = hl.graders.Judge("Is {output} good?", model=hl.testing.ScriptedModel("yes"))
    steps = [hl.Step(name, lambda inputs, name=name: name.upper()) for name in ("first", "second")]
    pipeline = hl.Pipeline([*steps, hl.Step("last", lambda inputs: "LAST", grade=judge)])
    shown = inputs_by_step(measure(pipeline, [hl.Case("a", {"text": "hi"}, None)], end_to_end=True))
    assert (shown["first"], shown["second"]) == ("hi", "text: hi\nfirst: FIRST")


def test_a_logged_step_never_gets_a_later_step_s_input():
    write("log.csv", "case,step,input,output\na,first,,A\na,second,saw A,B\na,third,,C\n")
    shown = inputs_by_step(hl.read_attempts("log.csv", truth="none"))
    assert shown == {"first": None, "second": "saw A", "third": "saw A"}
