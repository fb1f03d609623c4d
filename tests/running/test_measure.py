"""Episodes and their rows, on scripted and simulated models and on plain functions."""

import asyncio
import threading

import pandas as pd
import pytest
from pydantic import BaseModel, field_validator

import harnesslab as hl
from support import echo_cases, measure

ECHO = hl.Prompt("{text}")


def starts_well(output, inputs):
    return hl.Verdict(output.startswith("word"), "start with 'word'")


class Bill(BaseModel):
    total: float

    @field_validator("total")
    @classmethod
    def positive(cls, total):
        if total < 0:
            raise ValueError("a total is never negative")
        return total


def test_each_case_gets_its_own_retry_with_the_check_s_message():
    def reply(call):
        turns = [turn["content"] for turn in call.request["messages"]]
        return turns[0] if turns[1:2] == ["oops"] and "start with 'word'" in turns[2] else "oops"

    model = hl.testing.ScriptedModel(reply)
    task = hl.compose(
        measure(hl.Step("s", ECHO, check=starts_well, retries=3), echo_cases(50), model=model, blind=True)
    )
    step = task["s"]
    assert (step.accuracy.value, step.retry_accuracy.count, step.blind_accuracy.value) == (0, 50, 0)
    assert (task.correct.value, task.calls.value, len(model.calls)) == (1, 2, 150)
    requests = {(call.place.case, call.place.arm): call.request for call in model.calls}
    assert requests["c0", "blind"] == requests["c0", None]
    assert "Scripted replies" in str(task)


def test_a_fatal_verdict_ends_the_episode():
    step = hl.Step("s", ECHO, check=lambda output, inputs: hl.Verdict(False, "no", fatal=True), retries=2)
    attempts = measure(step, echo_cases(2), model=hl.testing.ScriptedModel("x"), blind=True)
    assert (len(attempts), hl.compose(attempts).escalated.value, hl.compose(attempts).errors) == (2, 1, 0)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Sure!", "the reply is not valid JSON"),
        ("", "empty: the reply is not valid JSON"),
        ("{}", "total is missing"),
        ('{"total": "x"}', "total has the wrong type or an invalid value"),
        ('{"total": -1}', "total: a total is never negative"),
    ],
)
def test_a_schema_rejects_locally_in_our_own_words(reply, reason):
    model = hl.testing.ScriptedModel([reply, '```json\n{"total": 5}\n```'])
    step = hl.Step("bill", hl.Prompt("Go", output=Bill), retries=1)
    attempts = measure(step, [hl.Case("a", {}, {"total": 5})], model=model)
    assert attempts.frame[["reason", "rejected_by"]].iloc[0].tolist() == [reason, "schema"]
    assert attempts.frame["correct"].tolist() == [False, True]
    assert '"total"' in model.calls[0].request["messages"][0]["content"]
    result = hl.compose(attempts)["bill"]
    assert (result.recall.value, result.check_recall, result.rejections) == (1, None, {"schema": 1})


def test_an_empty_reply_without_a_check_is_silently_wrong():
    task = hl.compose(
        measure(hl.Step("s", ECHO, retries=1), echo_cases(3), model=hl.testing.ScriptedModel(" "))
    )
    assert (task.silent_wrong.value, task.escalated.high, task["s"].flaws) == (1, 0, {"empty": 3})


def test_inputs_are_not_read_as_templates():
    prompt = hl.Prompt('{"a": {text}} {text.x} {0} {}')
    assert prompt.request({"text": "{other}"})["messages"][0]["content"] == '{"a": {other}} {text.x} {0} {}'


def test_steps_run_alone_on_golden_upstream_values():
    seen = []

    def double(inputs):
        seen.append(dict(inputs))
        return 2 * inputs["bill"].total

    bill = hl.Step(
        "bill", hl.Prompt("{text}", output=Bill), check=lambda output, inputs: list(inputs) == ["text"]
    )
    golden = pd.DataFrame({"text": ["t"], "expected.bill": ['{"total": 4}'], "expected.double": ["8"]})
    attempts = measure(
        hl.Pipeline([bill, hl.Step("double", double)]),
        golden,
        model=hl.testing.ScriptedModel('{"total": 1}'),
        end_to_end=False,
    )
    assert attempts.frame[["step", "correct", "calls"]].to_numpy().tolist() == [
        ["bill", False, 1],
        ["double", True, 0],
    ]
    assert attempts.frame["check_passed"].tolist() == [True, pd.NA]
    assert seen == [{"text": "t", "bill": Bill(total=4)}]


@pytest.mark.parametrize("output", [5, {"total": 5, "unit": "EUR"}])
def test_a_lone_step_takes_its_own_answer_or_the_whole_one(output):
    case = hl.Case("a", {}, {"total": 5, "unit": "EUR"})
    assert measure(hl.Step("total", lambda inputs: output), [case]).frame["correct"].tolist() == [True]


def test_an_exception_is_wrong_and_rejected():
    def fragile(inputs, context):
        if inputs["text"] == "word1" and context.attempt == 1:
            raise KeyError("gone")
        return inputs["text"]

    attempts = measure(hl.Step("s", fragile, retries=1), echo_cases(3))
    assert attempts.failures()[["case", "correct", "reason"]].to_numpy().tolist() == [
        ["c1", False, "KeyError: 'gone'"]
    ]
    assert (hl.compose(attempts).correct.value, hl.compose(attempts).errors) == (1, 0)


def test_ten_equal_crashes_stop_the_run_with_the_traceback():
    calls = []
    with pytest.raises(hl.RunStopped, match=r"(?s)first 10 cases.*Traceback.*KeyError: 'txet'") as stop:
        measure(
            hl.Step("s", lambda inputs: calls.append(1) or inputs["txet"]), echo_cases(500), concurrency=1
        )
    assert (len(calls), type(stop.value.__cause__)) == (10, KeyError)


def test_a_crashing_grader_gives_no_verdict():
    step = hl.Step("s", lambda inputs: inputs["text"], grade=lambda output, expected: {"word0": True}[output])
    task = hl.compose(measure(step, echo_cases(10)))
    assert "1 of 10 graded" in str(task)
    assert (task.errors, task.correct.low < 0.01) == (9, True)


@pytest.mark.parametrize("check", [lambda output, inputs: None, lambda output, inputs: 1 / 0])
def test_a_broken_check_is_an_error_and_the_grade_still_counts(check):
    task = hl.compose(measure(hl.Step("s", lambda inputs: inputs["text"], check=check), echo_cases(4)))
    assert (task.errors, task["s"].accuracy.count, task.correct.value) == (4, 4, None)


def test_a_named_transient_exception_is_sent_again_and_is_no_retry():
    class Busy(Exception):
        pass

    sends = []

    def flaky(inputs):
        sends.append(inputs["text"])
        if inputs["text"] == "word1" or len(sends) < 3:
            raise Busy
        return inputs["text"]

    frame = measure(hl.Step("s", flaky, transient=[Busy], retries=1), echo_cases(2), concurrency=1).frame
    assert (frame["attempt"].tolist(), frame["correct"].tolist()) == ([1, 1], [True, pd.NA])
    assert (sends.count("word1"), frame["error"][1]) == (8, "provider failed: Busy after 8 sends")


def test_sync_and_async_functions_reach_the_model_from_inside_a_running_loop():
    async def twice(inputs, context):
        return "".join(await asyncio.gather(context.model.ask_async("a"), context.model.ask_async("a")))

    async def cell():
        steps = [hl.Step("one", lambda inputs, context: context.model.ask("a")), hl.Step("two", twice)]
        model = hl.testing.ScriptedModel(lambda call: str(call.place.turn))
        return measure(hl.Pipeline(steps), [hl.Case("a", {}, {"one": "1", "two": "12"})], model=model).frame

    assert asyncio.run(cell())[["correct", "calls"]].to_numpy().tolist() == [[True, 1], [True, 2]] * 2


def test_sync_steps_run_at_once():
    barrier = threading.Barrier(6, timeout=30)
    frame = measure(
        hl.Step("s", lambda inputs: (barrier.wait(), inputs["text"])[1]), echo_cases(6), concurrency=6
    ).frame
    assert frame["correct"].all()


def test_a_step_cannot_spoil_the_inputs_of_its_repeats():
    step = hl.Step("s", lambda inputs: inputs["stack"].pop())
    assert measure(step, [hl.Case("a", {"stack": [1, 2]}, 2)], repeats=3).frame["correct"].all()


def test_the_order_is_random_but_seeded():
    def order(seed, cases):
        seen = []
        measure(hl.Step("s", lambda inputs: seen.append(inputs["text"])), cases, concurrency=1, seed=seed)
        return seen

    cases = echo_cases(20)
    assert order(0, cases) == order(0, cases[::-1]) != order(1, cases)
    assert order(0, cases) != [case.expected for case in cases]


def test_the_simulated_model_has_its_stated_accuracy_and_hard_cases():
    model = hl.testing.SimulatedModel(0.8, always_fail=0.1)
    attempts = measure(hl.Step("s", ECHO), echo_cases(400), model=model, repeats=5)
    task = hl.compose(attempts)
    assert task.correct.low < 0.8 < task.correct.high
    assert task["s"].pass_at_k[5].low < 0.9 < task["s"].pass_at_k[5].high < 0.95
    assert "Simulated replies" in str(task)


@pytest.mark.parametrize(
    ("work", "options", "message"),
    [
        (hl.Step("s", hl.Prompt("{txt}")), {}, "needs the input 'txt'.*Did you mean 'text'"),
        (hl.Step("s", ECHO), {"repeats": 0}, "repeats must be"),
        (hl.Step("s", ECHO), {"max_cost": -1}, "max_cost must be"),
        (hl.Step("s", ECHO), {"model": None}, "none was given"),
        (hl.Step("s", ECHO), {"model": "gpt-4o"}, "must be a model"),
        (hl.Step("s", ECHO), {"golden": echo_cases(1) * 2}, "duplicate id 'c0'"),
        (hl.Step("s", ECHO), {"golden": []}, "no cases"),
        (
            hl.Pipeline([hl.Step("a", ECHO), hl.Step("b", ECHO)]),
            {"end_to_end": False},
            "no expected answer for step 'a'",
        ),
        (hl.Pipeline([hl.Step("text", ECHO), hl.Step("b", ECHO)]), {}, "an input named 'text', like a step"),
        ([hl.Step("s", ECHO)], {}, "a Step or a Pipeline"),
    ],
)
def test_bad_input_stops_before_any_call(work, options, message):
    model = hl.testing.ScriptedModel("x")
    with pytest.raises(hl.InputError, match=message):
        measure(work, **{"golden": echo_cases(3), "model": model} | options)
    assert not model.calls


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run": "Which team? {text}"}, "hl.Prompt"),
        ({"check": lambda output: True}, "check must be a function of"),
        ({"check": starts_well, "grade": starts_well}, "recall 100% by construction"),
        ({"on_fail": "skip"}, "escalate or continue"),
        ({"retries": 1.5}, "whole number"),
    ],
)
def test_a_bad_step_is_refused(options, message):
    with pytest.raises(hl.InputError, match=message):
        hl.Step("s", **{"run": ECHO} | options)


@pytest.mark.parametrize(
    ("label", "output", "wrong"),
    [
        ("False", False, True),
        ("3", 3, 4),
        ("[1, 2]", [1, 2], []),
        ('{"total": 2}', Bill(total=2), Bill(total=1)),
    ],
)
def test_text_labels_reach_later_steps_in_the_type_of_real_outputs(label, output, wrong):
    seen = []
    steps = [
        hl.Step("a", lambda inputs: wrong if inputs["n"] else output),
        hl.Step("b", lambda inputs: seen.append(inputs["a"])),
    ]
    measure(hl.Pipeline(steps), [hl.Case(n, {"n": n}, {"a": label, "b": "x"}) for n in range(2)])
    assert [value for value in seen if value != wrong] == [output, output] and wrong in seen


def test_a_list_of_schema_outputs_in_one_cell():
    steps = [
        hl.Step("a", hl.Prompt("{item}", output=Bill), each="ns"),
        hl.Step("b", lambda inputs: inputs["a"][0].total),
    ]
    case = hl.Case("c", {"ns": [1]}, {"a": '[{"total": 2}]', "b": 2})
    assert measure(hl.Pipeline(steps), [case], model=hl.testing.ScriptedModel("junk")).frame.query(
        "step == 'b'"
    )["correct"].tolist() == [True, True]


def test_a_grader_that_crashes_on_rejected_outputs_does_not_give_a_bare_100_percent():
    model = hl.testing.ScriptedModel(
        lambda call: "five" if call.place.attempt == 1 and int(call.place.case) % 2 else "5"
    )
    step = hl.Step(
        "s",
        hl.Prompt("?"),
        check=hl.checks.matches("5"),
        grade=lambda output, expected: float(output) == expected,
        retries=1,
    )
    task = hl.compose(measure(step, [hl.Case(n, {}, 5) for n in range(40)], model=model))
    assert (task.correct.value, task.errors, task["s"].accuracy.value) == (1, 20, None)
    assert task["s"].accuracy.low < 0.5


@pytest.mark.slow
def test_unusual_values_are_neither_used_up_nor_cut_short():
    table, loop = pd.DataFrame({"n": range(100)}), []
    loop.append(loop)
    outputs = {"lazy": (n for n in (1, 2)), "table": table.replace(50, -1), "loop": loop}
    cases = [
        hl.Case("lazy", {"id": "lazy"}, [1, 2]),
        hl.Case("table", {"id": "table"}, table),
        hl.Case("loop", {"id": "loop"}, "x"),
    ]
    frame = measure(hl.Step("s", lambda inputs: outputs[inputs["id"]]), cases).frame
    assert frame["correct"].tolist() == [True, False, False]
    assert '{"n": 50}' in hl.Prompt("{t}").request({"t": table})["messages"][0]["content"]


def test_a_key_in_an_exception_is_not_saved(monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "sk-very-secret")
    step = hl.Step("s", lambda inputs: int("https://x/?key=sk-very-secret"))
    assert measure(step, echo_cases(1)).frame["reason"][0].endswith("?key=[key]'")
    with pytest.raises(hl.RunStopped) as stop:
        measure(step, echo_cases(10))
    assert "sk-very-secret" not in f"{stop.value} {stop.value.__cause__}"
