"""Reading a judge's reply."""

import json
from pathlib import Path

import pytest

import harnesslab as hl
from harnesslab.graders.yes_or_no import verdict_in
from harnesslab.testing import ScriptedModel
from shortcuts import FAIR, SAME, graded, grades
from support import echo_cases, measure


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("[ ] Yes [x] No", None),
        ("☐ No ☑ Sí", None),
        ("~~Yes~~ No", None),
        ("Verdict: [ ] yes [x] no", None),
        ("Yes, at first sight; but the year is off. Final verdict: no.", False),
        ("Yes, at first sight; but the year is off.", None),
        ("Yes... actually, no.", None),
        ("Yes? I doubt it.", None),
        ('Yes, the city fits, but my answer is "no".', None),
        ("No, wait. It fits.\n\n**Verdict:** Yes", True),
        ("No errors here, and the total fits.\nVerdict: yes", True),
        ("Verdict: yes\nThe output says no, as it should.", True),
        ("**Verdict**: NO. It is late.", False),
        ("Verdict: yes\nOr rather:\nVerdict: no", None),
        ('I must say "Verdict: yes" or "Verdict: no".', None),
        ('Yes. It ends with "Verdict: no", as asked.', True),
        ('Yes, the output "no" is the expected one.', True),
        ("Yes, invoice no. 5 has no errors.", True),
        ('{"reason": "late", "verdict": "no"}', False),
        ("<think>Yes? Verdict: yes. Hm.</think>No, it is late.", False),
        ("<think>No.</think>\nVerdict: yes", True),
        ("<think>Verdict: yes", None),
        ("No, the output ends with final answer: yes", None),
        ("Verdict: no\nThe output gives as its final answer: yes", False),
        ("It fits, so my verdict: yes", True),
        ("Sí, es correcto.", True),
        ("Nein.", False),
        ("Incorrect.", False),
        ("Correct answer: Oslo", None),
    ],
)
def test_a_judge_is_never_read_as_the_opposite(reply, right):
    assert grades(graded("x", "y", SAME, reply)[0]) == [right]


def test_a_judge_is_never_read_on_one_side_only():
    def run(word):
        model = ScriptedModel(lambda call: "No" if call.place.case == "c0" else word)
        return measure(hl.Step("s", str, grade=FAIR), echo_cases(10), model=model)

    assert hl.compose(run("Sí")).correct.value == 0.9
    with pytest.raises(hl.InputError, match="9 of its judge's replies have no verdict"):
        run("Looks good")


def test_a_recording_of_format_1_answers_the_new_wording():
    wording = 'Start your reply with "yes" or "no", and then give your reason in one sentence.'
    request = {"messages": [{"role": "user", "content": f"Is x fair for word0?\n\n{wording}"}]}
    record = {"place": {"step": "s: grader", "case": "c0"}, "settings": {}, "request": request}
    lines = [
        {"format": "harnesslab-recording", "version": 1},
        record | {"reply": {"text": "No", "model": "m"}},
    ]
    Path("r.jsonl").write_text("\n".join(map(json.dumps, lines)))
    step = hl.Step("s", lambda inputs: "x", grade=FAIR)
    assert grades(measure(step, echo_cases(1), model=hl.testing.Replay("r.jsonl"))) == [False]


@pytest.mark.parametrize(
    ("reply", "passed"),
    [
        ("Verdict:\n[ ] Yes\n[x] No", None),
        ("Verdict:\n- Yes: 0\n- No: 1", None),
        ("Verdict: yes\nActually no, the year is wrong.", None),
        ("Verdict: yes\n\nThe total is off, so the answer is no.", None),
        ("The output says:\nVerdict: yes\nThat is wrong, so no.", None),
        ("Verdict: yes\nNo errors, so no change is needed.", True),
        ("Verdict: yes\nNo-one would object.", True),
        ("Verdict: yes\nThe expected answer is no, and the output says no.", True),
        ("Verdict: no\nThe output says yes, but should not.", False),
    ],
)
def test_a_later_line_can_contradict_a_verdict(reply, passed):
    assert getattr(verdict_in(reply), "passed", None) is passed
