"""Cases whose right ending is a person, and steps that hand over."""

import pickle
from dataclasses import replace
from pathlib import Path

import pytest

import harnesslab as hl
from support import measure


class NeedsHuman(ValueError):
    pass


def read(inputs):
    if inputs["text"] == "legal":
        raise NeedsHuman("ask a lawyer")
    return inputs["text"]


def strict(output, expected):
    assert expected is not hl.ESCALATE
    return output == expected


READ = hl.Step("read", read, escalates_on=NeedsHuman, retries=2, on_fail="continue", grade=strict)
PIPELINE = hl.Pipeline([READ, hl.Step("reply", lambda inputs: inputs["read"].upper(), grade=strict)])
PLAIN = hl.Case("a", {"text": "hi"}, {"read": "hi", "reply": "HI"})


def rows_of(attempts, case):
    rows = attempts.frame[attempts.frame["case"] == case][["step", "skipped", "correct"]]
    return rows.astype(object).where(rows.notna(), None).to_numpy().tolist()


def test_a_hand_off_is_one_attempt_and_no_crash():
    cases = [hl.Case(f"c{n}", {"text": "legal"}, hl.ESCALATE) for n in range(12)]
    frame = measure(replace(READ, fallback=str), cases, blind=True).frame
    columns = ["attempt", "check_passed", "fatal", "rejected_by", "on_fail", "correct", "should_escalate"]
    assert frame[columns].to_numpy().tolist() == [[1, False, True, "handoff", "escalate", False, True]] * 12


@pytest.mark.parametrize(
    "step",
    [
        READ,
        replace(READ, votes=3),
        replace(READ, each="texts", run=lambda inputs: read({"text": inputs["item"]})),
        replace(READ, run=lambda inputs: "fine", check=lambda output, inputs: read(inputs)),
        replace(READ, run=hl.Prompt("{text}", parse=lambda text: read({"text": text}))),
    ],
)
def test_a_real_task_ends_as_an_escalation(step):
    run = hl.run(step, {"text": "legal", "texts": ["hi", "legal"]}, model=hl.testing.ScriptedModel("legal"))
    assert (run.escalation.rejected_by, run.escalation.reason) == ("handoff", "NeedsHuman: ask a lawyer")
    assert run.attempts.frame["on_fail"].tolist() == ["escalate"]


def test_escalates_on_takes_only_exceptions():
    with pytest.raises(hl.InputError, match="must be an exception class"):
        replace(READ, escalates_on="NeedsHuman")


@pytest.mark.parametrize("end_to_end", [False, True])
def test_what_is_graded_in_a_case_that_should_be_escalated(end_to_end):
    cases = [
        PLAIN,
        hl.Case("handed", {"text": "legal"}, hl.ESCALATE),
        hl.Case("answered", {"text": "fraud"}, hl.ESCALATE),
        hl.Case("late", {"text": "fraud"}, {"read": "fraud", "reply": hl.ESCALATE}),
        hl.Case("early", {"text": "fraud"}, {"read": hl.ESCALATE}),
    ]
    attempts = measure(PIPELINE, cases, end_to_end=end_to_end)
    after = [] if end_to_end else [["reply", True, None]]
    assert rows_of(attempts, "handed") == [["read", False, False], *after]
    assert rows_of(attempts, "answered") == [["read", False, None], ["reply", False, False]]
    assert rows_of(attempts, "late") == [["read", False, True], ["reply", False, False]]
    assert rows_of(attempts, "early") == [["read", False, False], ["reply", False, None]]
    assert (attempts.frame["should_escalate"] == (attempts.frame["case"] != "a")).all()
    assert attempts.frame["error"].isna().all()


def test_a_golden_file_says_so_in_a_column():
    Path("a.csv").write_text(
        "id,text,expected.read,expected.reply,Should escalate\na,hi,hi,HI,\nb,legal,,,yes\nc,fraud,fraud,,1\n"
    )
    cases = hl.read_golden("a.csv")
    assert [case.expected for case in cases[1:]] == [hl.ESCALATE, {"read": "fraud", "*": hl.ESCALATE}]
    assert list(cases[0].inputs) == ["text"]
    assert rows_of(measure(PIPELINE, "a.csv"), "c") == [["read", False, True], ["reply", False, False]] * 2
    assert not hl.golden.health("a.csv").findings
    Path("b.csv").write_text("text,should_escalate\nlegal,yes\n")
    assert hl.read_golden("b.csv", expected="should_escalate")[0].expected == "yes"
    Path("c.csv").write_text("text,expected,should_escalate\nlegal,x,to legal\n")
    with pytest.raises(hl.InputError, match="line 2: should_escalate 'to legal' is not yes or no"):
        hl.read_golden("c.csv")


def test_stand_ins_and_dry_runs_take_such_cases(server):
    assert pickle.loads(pickle.dumps(hl.ESCALATE)) is hl.ESCALATE
    pipeline = hl.Pipeline([hl.Step("read", hl.Prompt("{text}")), hl.Step("reply", hl.Prompt("{read}"))])
    cases = [PLAIN, hl.Case("b", {"text": "legal"}, hl.ESCALATE)]
    attempts = measure(pipeline, cases, model=hl.testing.SimulatedModel(1, wrong=str.swapcase))
    assert rows_of(attempts, "b") == [["read", False, None], ["reply", False, False]] * 2
    assert hl.plan.dry_run(pipeline, cases, model=server.model(), end_to_end=False).calls == (4, 4)
    assert list(hl.checks.blind_spots(pipeline, cases, step="reply").left_out) == ["b"]
    trial = hl.checks.try_checks(PIPELINE, cases, lambda output, inputs: True, step="reply")
    assert trial.attempts.frame["case"].tolist() == ["a"]
