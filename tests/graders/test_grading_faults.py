"""What is not a verdict is never taken for one, and form alone is never the model's failure."""

import asyncio
import json
import re
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harnesslab as hl
from harnesslab import checks, graders
from harnesslab.graders import Judge
from harnesslab.plan import dry_run
from harnesslab.testing import ScriptedModel
from support import echo_cases, measure, said

FAIR = Judge("Is {output} fair for {text}?")
SAME = Judge("Does {output} mean {expected}, for {text}?")


def grades(attempts, column="correct"):
    return attempts.frame[column].to_numpy(object, na_value=None).tolist()


def graded(output, expected, grade, reply="No."):
    model = ScriptedModel(reply)
    step = hl.Step("s", lambda inputs: output, grade=grade)
    attempts = measure(step, [hl.Case("a", {"text": "hello"}, expected)], model=model)
    return attempts, [said(call.request).split("\n")[0] for call in model.calls]


async def equal(output, expected):
    await asyncio.sleep(0)
    return output == expected


@pytest.mark.parametrize(("reply", "right"), [("No.", False), ("Yes.", True)])
@pytest.mark.parametrize(
    ("grade", "output", "expected"),
    [
        (lambda: graders.fields(why=SAME), {"why": "x", "n": 1}, {"why": "y", "n": 1}),
        (lambda: graders.fields(a=graders.fields(why=SAME)), {"a": {"why": "x"}}, '{"a": {"why": "y"}}'),
        (lambda: graders.same_set(graders.fields(why=SAME)), [{"why": "x"}], [{"why": "y"}]),
        (lambda: graders.any_of(SAME), "x", ["y"]),
        (lambda: checks.all_of(lambda *_: True, checks.all_of(SAME)), "x", "y"),
    ],
)
def test_a_judge_in_a_combinator_is_asked_about_its_part(grade, output, expected, reply, right):
    attempts, questions = graded(output, expected, grade(), reply)
    assert (grades(attempts), grades(attempts, "truth_from")) == ([right], ["judge"])
    assert questions == ["Does x mean y, for hello?"]


def test_a_judge_without_expected_needs_no_such_field_or_answer():
    attempts, questions = graded({"why": "x", "n": 1}, {"n": 1}, graders.fields(why=FAIR))
    assert (grades(attempts), questions) == ([False], ["Is x fair for hello?"])
    assert grades(graded("x", None, checks.all_of(FAIR, FAIR), "Yes")[0]) == [True]


def test_a_judge_in_a_check_rejects_and_never_sees_the_answer():
    step = hl.Step("s", lambda inputs: inputs["text"], check=checks.all_of(checks.matches(".+"), FAIR))
    attempts = measure(step, echo_cases(1), model=ScriptedModel("Verdict: no\nIt is rude."))
    assert (grades(attempts, "check_passed"), grades(attempts, "reason")) == ([False], ["It is rude."])
    with pytest.raises(hl.InputError, match="never sees"):
        hl.Step("s", str, check=checks.all_of(checks.all_of(SAME)))


def test_a_judge_s_unknown_input_is_refused_before_any_call():
    model, grade = ScriptedModel("Yes"), graders.fields(why=Judge("{output} for {txet}?"))
    with pytest.raises(hl.InputError, match="Did you mean 'text'"):
        measure(hl.Step("s", hl.Prompt("{text}"), grade=grade), echo_cases(1), model=model)
    assert model.calls == []


@pytest.mark.parametrize("part", [equal, lambda output, expected: equal(output, expected)])
def test_async_parts_are_awaited(part):
    grade = graders.fields(a=part, b=graders.same_set(part), c=graders.numeric())
    right = {"a": 1, "b": [1, 2], "c": 3}
    outputs = [right | change for change in ({"b": [2, 1]}, {"a": 2}, {"b": [1]}, {"c": 4})]
    assert [grades(graded(output, right, grade)[0])[0] for output in outputs] == [True, False, False, False]
    assert asyncio.run(grade(outputs[1], right)) is False
    assert graders.fields(a=graders.same_set)({"a": [1, 2]}, {"a": [2, 1]}) is True


@pytest.mark.parametrize("grade", [graders.fields(a=equal), checks.all_of(equal), FAIR])
def test_a_verdict_that_was_not_awaited_is_no_pass(grade):
    with pytest.raises(hl.InputError, match="without await"):
        graded({"a": 1}, {"a": 2}, lambda output, expected: grade(output, expected) and True)


@pytest.mark.parametrize("role", ["check", "grade"])
@pytest.mark.parametrize("nothing", [None, "too short"])
def test_no_verdict_on_every_failure_is_refused(role, nothing):
    def work(inputs):
        assert inputs["text"] != "word0"  # A crash is wrong and rejected, but that is nobody's verdict.
        return inputs["text"]

    def run(verdicts):
        step = hl.Step("s", work, **{role: lambda output, _: verdicts.get(output, True)})
        return measure(step, echo_cases(10))

    with pytest.raises(hl.InputError, match="no verdict on 1 of its calls, and the other outputs all pass"):
        run({"word1": nothing})
    assert run({"word1": nothing, "word2": False}).frame["error"].count() == 1


def test_nested_judges_with_an_executor_a_dry_run_and_mutants(server):
    server.answer = lambda body: "Yes" if said(body).startswith("Does word0 mean word0,") else "No"
    cases = [hl.Case("a", {"text": "word0"}, {"why": "word0"})]
    prompt = hl.Prompt("{text}", parse=lambda reply: {"why": "word0"})
    step = hl.Step("s", prompt, grade=graders.fields(why=SAME))
    assert dry_run(step, cases, model=server.model()).calls == (2, 2)
    with ProcessPoolExecutor(1) as executor:
        assert grades(measure(step, cases, model=server.model(), executor=executor)) == [True]
    step = hl.Step("s", hl.Prompt("{text}"), grade=SAME, check=checks.matches(r"word\d"))
    spots = checks.blind_spots(step, echo_cases(1), model=server.model())
    assert spots.missed["mutation"].tolist() == ["change a digit"]


@pytest.mark.parametrize("score", [0.02, 1.0, np.float32(0.4), 7, float("nan")])
def test_a_score_is_refused(score):
    for grade in (
        lambda *_: score,
        lambda *_: hl.Verdict(score, "low"),
        graders.fields(a=lambda *_: score),
        checks.all_of(equal, lambda *_: score),
    ):
        with pytest.raises(hl.InputError, match="a score is not a verdict"):
            graded({"a": 1}, {"a": 1}, grade)


def test_a_verdict_takes_what_is_clear_and_no_word():
    given = [np.True_, re.match("a", "a"), re.match("a", "b"), "", hl.Verdict(False)]
    assert [hl.Verdict(passed).passed for passed in given] == [True, True, False, False, False]
    with pytest.raises(TypeError, match="'no'"):
        hl.Verdict("no")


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


@pytest.mark.parametrize("null", [None, "", float("nan")])
def test_a_value_where_null_is_expected_is_wrong(null):
    for grade, value in ((graders.numeric(), 2.0), (graders.amount(), "$2"), (graders.date(), "2026-01-02")):
        by_field = graders.fields(tip=grade)
        assert [by_field({"tip": tip}, {"tip": null}) for tip in (value, None)] == [False, True]
    assert graders.fields(tip=graders.fields())({"tip": {"a": 1}}, {"tip": null}) is False


FORMS = [
    ("Billing.", "billing", "text"),
    ("12.50", "12.5", "numeric()"),
    ("lift", ["lift", "elevator"], "any_of"),
    ("lift", '["elevator", "lift"]', "any_of"),
    ("lift", "['elevator' 'lift']", "any_of"),
    ("lift", "elevator | lift", "any_of"),
    ("Lift.", ["lift", "elevator"], "any_of(hl.graders.text)"),
    ("Oslo", {"answer": "Oslo"}, "text"),
    ('{"answer": "Oslo"}', "Oslo", "text"),
    ('{"a":1,"b":[2]}', '{"b": [2], "a": 1}', "text"),
    ('```json\n{"a": 1}\n```', {"a": 1}, "text"),
    ('["a", "b"]', ["a", "b"], None),
    ("a, b", ["a", "b"], "same_set"),
    ("$1,250", "1250", "amount(decimal='.')"),
    ("2 Jan 2026", "2026-01-02", "date()"),
    ("The capital is Oslo.", "Oslo", "contains"),
    ("It is called a lift.", ["lift", "elevator"], "any_of(hl.graders.contains)"),
    (
        '{"sum": "$5", "the day": "2 Jan 2026", "n": 1}',
        {"sum": 5, "the day": "2026-01-02"},
        "fields(sum=hl.graders.amount(), **{'the day': hl.graders.date()})",
    ),
]


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize(("reply", "expected", "fitting"), FORMS)
def test_form_alone_is_refused_with_a_grader_that_passes(reply, expected, fitting, as_csv):
    golden = pd.DataFrame({"id": range(10), "text": "?", "expected": [expected] * 10})
    if as_csv:
        golden.to_csv(golden := "g.csv", index=False)
    model = ScriptedModel(lambda call: "zebra" if call.place.case == "0" else reply)

    def share(**options):
        attempts = measure(hl.Step("s", hl.Prompt("{text}"), **options), golden, model=model)
        return hl.compose(attempts).correct.value

    if fitting is None and not as_csv:
        assert share() == 0.9
        return
    with pytest.raises(hl.InputError, match="rejects 9 only for their form") as refusal:
        share()
    named = re.search("grade=(.*), which accepts", str(refusal.value))[1]
    assert named == f"hl.graders.{fitting or 'text'}"
    assert (share(grade=eval(named)), share(grade=graders.exact)) == (0.9, 0)


def share_of(replies):
    """The share correct under the default grader, with a reply for each of `echo_cases`."""
    model = ScriptedModel(lambda call: replies[n := int(call.place.case[1:])].format(n=n, other=(n + 1) % 10))
    attempts = measure(hl.Step("s", hl.Prompt("{text}")), echo_cases(len(replies)), model=model)
    return hl.compose(attempts).correct.value


def test_a_few_exact_matches_do_not_hide_the_form():
    with pytest.raises(hl.InputError, match="passes 3 of the first 20 outputs, and rejects 15"):
        share_of(["word{n}"] * 3 + ["Word{n}."] * 15 + ["zebra"] * 2)
    assert share_of(["word{n}"] * 15 + ["Word{n}."] * 5) == 0.75


@pytest.mark.parametrize("reply", ["zebra", "not word{n}", "word{n}0", "word{n}, word{other}", "word{other}"])
def test_a_true_zero_stays(reply):
    assert share_of([reply] * 9 + ["WORD{n}"]) == 0


def test_nothing_paid_is_lost_by_the_refusal(server):
    server.answer = lambda body: said(body).upper()
    with pytest.raises(hl.InputError, match=r"hl\.graders\.text"):
        measure(hl.Step("s", hl.Prompt("{text}")), echo_cases(5), model=server.model())
    step = hl.Step("s", hl.Prompt("{text}"), grade=graders.text)
    assert (grades(measure(step, echo_cases(5), model=server.model())), len(server.requests)) == (
        [True] * 5,
        5,
    )


@pytest.mark.parametrize(
    ("name", "output", "expected", "right"),
    [
        ("text", "\uff22illing\u200b!", " billing", True),
        ("text", "STRASSE", "Straße", True),
        ("text", "U.S.", "us", True),
        ("text", "New-York", "new york", True),
        ("text", "北京。", "北京", True),
        ("text", "80.", 80, True),
        ("text", "True.", True, True),
        ("text", "-5", "5", False),
        ("text", "1.5", "15", False),
        ("text", ".5", "5", False),
        ("text", "3/4", "3*4", False),
        ("text", "C#", "C", False),
        ("text", "A-", "A", False),
        ("text", "?", "!", False),
        ("text", None, "none", False),
        ("text", "Oslo", {"city": "Oslo", "land": "Norway"}, False),
        ("text", {"town": "Oslo"}, {"city": "Oslo"}, False),
        ("contains", "It costs $1,250.00.", 1250, True),
        ("contains", "It is 80.5, or -80", "80", False),
        ("contains", "Osloer", "Oslo", False),
        ("contains", "我们去北京", "北京", True),
        ("contains", "a and b", ["a", "c"], False),
        ("contains", "anything", "", False),
        ("any_of", "Paris", "Paris, France", False),
        ("any_of", "lift", "lift", True),
        ("any_of", "2.0", np.array([1, 2]), True),
        ("any_of", "l", ["lift"], False),
        ("exact", date(2026, 1, 2), pd.Timestamp("2026-01-02"), True),
        ("exact", {"on": "2026-01-02"}, {"on": np.datetime64("2026-01-02", "ns")}, True),
        ("exact", date(2026, 1, 2), datetime(2026, 1, 2, tzinfo=UTC), True),
        ("exact", date(2026, 1, 2), pd.Timestamp("2026-01-02 10:00"), False),
        ("exact", np.array([0.1], "float32"), [0.1], True),
        ("exact", "\u22125", -5, True),
        ("same_set", [{"price": 9.5}], [{"price": "9.50"}], True),
        ("same_set", [date(2026, 1, 2), 1], ["1.0", pd.Timestamp("2026-01-02")], True),
        ("same_set", ["b", "a"], "['a', 'b']", True),
        ("same_set", [9.5], ["9.50", 3], False),
    ],
)
def test_graders(name, output, expected, right):
    assert getattr(graders, name)(output, expected) is right
    assert graders.fields(a=getattr(graders, name))({"a": output}, {"a": expected}) is right


def test_a_later_step_and_the_simulation_get_one_of_the_accepted_answers():
    steps = [
        hl.Step("name", hl.Prompt("{text}"), grade=graders.any_of),
        hl.Step("shout", lambda inputs: inputs["name"].upper()),
    ]
    cases = [hl.Case("a", {"text": "?"}, {"name": ["lift", "elevator"], "shout": "LIFT"})]
    assert grades(measure(hl.Pipeline(steps), cases, model=hl.testing.SimulatedModel(1))) == [True, True]


@pytest.mark.parametrize(
    ("column", "output"),
    [
        (pd.to_datetime(["2026-01-02"]), date(2026, 1, 2)),
        (np.array([0.1], "float32"), 0.1),
        (pd.array([19.99], "Float32"), "19.99"),
    ],
)
def test_a_data_frame_s_types(column, output):
    golden = pd.DataFrame({"text": ["?"], "expected": column})
    assert grades(measure(hl.Step("s", lambda inputs: output), golden)) == [True]


@pytest.mark.parametrize(
    ("cell", "doubled"), [(np.array(["a", "b"]), ["aa", "bb"]), (np.float32([0.1]), [0.2])]
)
def test_each_over_an_array_cell(cell, doubled):
    golden = pd.DataFrame({"xs": [cell], "expected": [np.array(doubled)]})
    assert grades(measure(hl.Step("s", lambda inputs: inputs["item"] * 2, each="xs"), golden)) == [True]


@pytest.mark.parametrize("written", ["\u22125", "\u20135", "\uff0d5"])
def test_every_minus_is_a_minus(written):
    assert (graders.numeric()(written, -5), graders.numeric()(written, 5)) == (True, False)
    for output in (f"It is {written}.", f"气温是{written}度", f"{written[0]}$5"):
        assert [checks.figures_from("t")(output, {"t": t}).passed for t in (-5, 5)] == [True, False]
    assert checks.figures_from("t")(f"3{written}", {"t": [3, 5]}).passed


@pytest.mark.parametrize(
    ("name", "output", "passed"),
    [
        ("北京", "我们去北京和上海", True),
        ("iPhone", "新しいiPhoneを買う", True),
        ("서울", "서울에 갑니다", True),
        ("กรุงเทพ", "ไปกรุงเทพกัน", True),
        ("Zoe\u0308", "Ask ZOË.", True),
        ("12", "共123个", False),
        ("राम", "रामायण", False),
    ],
)
def test_mentions_in_any_script(name, output, passed):
    assert checks.mentions_all("names")(output, {"names": [name]}).passed is passed


def seldom_read(count, **options):
    steps = [
        hl.Step("extract", lambda inputs: inputs["n"] % 2),
        hl.Step("reply", lambda inputs: "ok" if inputs["n"] else f"ok{inputs['extract'] * ''}"),
    ]
    cases = [hl.Case(n, {"n": n}, {"extract": 1, "reply": "ok"}) for n in range(count)]
    return hl.Pipeline(steps, **options), cases


def test_a_read_excuses_a_mistake_only_in_its_own_task():
    frame = measure(*seldom_read(100), end_to_end=True, repeats=2).frame
    assert frame.loc[~frame["result"], ["step", "case"]].values.tolist() == [["extract", "0"]] * 2
    frame = measure(*seldom_read(4, results=["reply"]), end_to_end=True).frame
    assert frame["result"].tolist() == [False] * 4 + [True] * 4


def test_stop_at_judges_each_task_by_its_own_reads(capsys):
    hl.measure(*seldom_read(100), end_to_end=True, stop_at=0.75, concurrency=100)
    assert "clearly below 75%" in "".join(capsys.readouterr())
