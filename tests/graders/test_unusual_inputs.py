"""Replies, answers, prompts, files and keys in less common shapes."""

import json
import threading

import pytest

import harnesslab as hl
from harnesslab.data.keys import redacted
from harnesslab.graders.yes_or_no import verdict_in
from harnesslab.harness.prompt import without_reasoning

KEY = "Zq81xkLm0pQ7rT5vW3yB9dF2h"


def measured(run, expected="x", **options):
    cases = [hl.Case(n, {"text": f"t{n}", "name": "Ann"}, expected) for n in range(4)]
    model = hl.testing.ScriptedModel("a" * 60 + KEY)
    return hl.measure(hl.Step("s", run, **options), cases, model=model, progress=False)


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


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Yes", True),
        (False, "no"),
        ("yes", "TRUE"),
        (0.1 + 0.2, 0.3),
        ("Oslo", {"text": ["Oslo", "Christiania"], "answer_start": [1, 9]}),
        ({"team": "billing", "why": "a charge"}, "billing"),
        ('{"team": "billing", "why": "a charge"}', "billing"),
    ],
)
def test_the_grader_that_a_refusal_names_fits(output, expected):
    with pytest.raises(hl.InputError, match="only for their form") as refusal:
        measured(lambda inputs: output, expected)
    named = str(refusal.value).split("grade=")[1].split(", which")[0]
    assert eval(named, {"hl": hl, "json": json})(output, expected)


@pytest.mark.parametrize(
    ("output", "expected"),
    [("yes", False), (1e12 + 1, 1e12), ({"team": "tech", "why": "not billing"}, "billing")],
)
def test_a_true_zero_stays(output, expected):
    assert hl.compose(measured(lambda inputs: output, expected)).correct.value == 0


@pytest.mark.parametrize(
    "template",
    ["$text", "%(text)s", "{text} {row['name']}", "{text} {{vars.name}}", "{text} {', '.join(name)}"],
)
def test_other_styles_of_placeholder_are_refused(template):
    with pytest.raises(hl.InputError, match="as it is typed"):
        measured(hl.Prompt(template))


def test_the_analysis_channel_is_reasoning():
    reply = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>billing"
    assert without_reasoning(reply) == "billing"


def test_a_generator_that_threads_share_is_no_wrong_answer():
    clashed = threading.Event()
    shared = (clashed.wait(5) for _ in range(4))

    def step(inputs):
        try:
            return next(shared)
        finally:
            clashed.set()

    with pytest.raises(hl.InputError, match="concurrency=1"):
        measured(step, True)


def test_a_stray_byte_does_not_garble_a_utf8_file(tmp_path):
    rows = "".join(f"{n},t,Müller é\n" for n in range(50))
    (tmp_path / "cases.csv").write_bytes(f"id,text,expected\n{rows}".encode() + b"99,t,caf\xe9\n")
    with pytest.raises(hl.InputError, match="line 52"):
        hl.read_golden(tmp_path / "cases.csv")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STORAGE_CONNECTION_STRING", "AccountName=a;AccountKey={}==;Protocol=https"),
        ("ODBC", "Server=db;Uid=me;Pwd={}"),
        ("PG_DSN", "host=db password={} port=5432"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer {},team=a"),
        ("SENTRY_DSN", "https://{}@127.0.0.1/1"),
        ("SLACK_WEBHOOK_URL", "https://127.0.0.1/services/{}"),
        ("MYSQL_PWD", "{}"),
    ],
)
def test_keys_inside_other_variables_are_known(monkeypatch, name, value):
    monkeypatch.setenv(name, value.format(KEY))
    assert KEY not in redacted(f"failed with {value.format(KEY)}")


@pytest.mark.parametrize(
    "options", [{"check": lambda output, inputs: output}, {"grade": hl.graders.Judge("Is {output} right?")}]
)
def test_a_clipped_error_holds_no_start_of_a_key(monkeypatch, options):
    monkeypatch.setenv("MY_API_KEY", KEY)
    try:
        shown = measured(lambda inputs: "a" * 60 + KEY, **options).frame.to_csv()
    except hl.InputError as error:
        shown = str(error)
    assert KEY[:10] not in shown
