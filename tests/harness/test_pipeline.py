"""Graphs of steps, run on one input and measured end to end."""

import io
import json
from pathlib import Path

import pytest
from pydantic import BaseModel

import harnesslab as hl
from support import echo_cases, failure, measure, said, table


def step(name, **options):
    return hl.Step(name, lambda inputs: sorted(inputs), **options)


def test_a_step_sees_only_what_it_needs():
    steps = [
        step("join", needs=["left", "right"]),
        step("root", needs=[]),
        step("left", needs="root"),
        step("right", needs="root"),
    ]
    outputs = hl.run(hl.Pipeline(steps), {"x": 1}).outputs
    assert list(outputs) == ["root", "left", "right", "join"]
    assert (outputs["right"], outputs["join"]) == (["root", "x"], ["left", "right", "root", "x"])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([step("a", needs="b"), step("b")], "in a circle: a -> b -> a"),
        ([step("route"), step("b", needs="rout")], "needs 'rout', which is not a step. Did you mean 'route'"),
        ([step("a"), step("a")], "Two steps are named 'a'"),
        ([hl.Step("a", hl.Prompt("{b}")), step("b")], "uses the output of 'b'"),
        (
            [hl.Step("a", hl.Prompt("{text}")), hl.Step("b", hl.adapt(lambda txt: txt))],
            "needs the input 'txt'",
        ),
        ([step("a"), hl.Step("b", hl.Prompt("{a.total}"), needs=[])], "uses the output of 'a'"),
        ([], "one or more Steps"),
    ],
)
def test_an_invalid_graph_is_refused_before_any_call(steps, message):
    model = hl.testing.ScriptedModel("x")
    with pytest.raises(hl.InputError, match=message):
        measure(hl.Pipeline(steps), echo_cases(2), model=model, end_to_end=True)
    assert not model.calls


def test_existing_functions_and_a_golden_set_of_final_answers():
    def split(text, separator="d"):
        return text.split(separator)

    async def last(parts):
        return "word" + parts[-1].replace("3", "?")

    first = hl.Step("split", hl.adapt(split), check=lambda output, inputs: output[-1] != "0")
    task = hl.compose(
        measure(
            hl.Pipeline([first, hl.Step("last", hl.adapt(last, parts="split"))]),
            echo_cases(5),
            end_to_end=True,
        )
    )
    assert [task.correct.value, task.silent_wrong.value, task.escalated.value] == [0.6, 0.2, 0.2]
    assert (task.errors, task["split"].errors, task["split"].accuracy, task["last"].episodes) == (
        0,
        0,
        None,
        4,
    )
    hl.write_attempts(task.attempts, "a.csv")
    assert hl.compose(hl.read_attempts("a.csv")).to_dict() == task.to_dict()
    assert "600" in hl.report(task, "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("second", "results", "correct"),
    [
        (lambda inputs: inputs["a"].lower(), None, 1),
        (lambda inputs: "x", None, 0),
        (lambda inputs: inputs["a"].lower(), ["a", "b"], 0),
    ],
    ids=["a later step builds on it", "nothing builds on it", "it is a declared result"],
)
def test_whether_a_wrong_early_output_spoils_the_task(second, results, correct):
    pipeline = hl.Pipeline([hl.Step("a", lambda inputs: "X"), hl.Step("b", second)], results=results)
    assert (
        hl.compose(measure(pipeline, [hl.Case("c", {}, {"a": "x", "b": "x"})], end_to_end=True)).correct.value
        == correct
    )


def test_a_rejected_output_goes_on_if_the_check_only_logs_but_a_crash_does_not():
    first = hl.Step(
        "a", lambda inputs: 1 / inputs["n"], check=lambda output, inputs: False, on_fail="continue"
    )
    cases = [hl.Case(n, {"n": n}, 2) for n in (0, 1)]
    task = hl.compose(
        measure(hl.Pipeline([first, hl.Step("b", lambda inputs: 2 * inputs["a"])]), cases, end_to_end=True)
    )
    assert (task.correct.value, task.escalated.value) == (0.5, 0.5)


def test_whole_tasks_are_counted_by_repeat_and_not_multiplied():
    rows = [("end_to_end", name, "c", repeat, repeat == 1) for name in "ab" for repeat in (1, 2)]
    assert hl.compose(table(*rows, columns="mode step case repeat correct")).correct.value == 0.5


def test_a_task_cut_short_by_an_error_is_unknown():
    rows = [("end_to_end", name, n, n > 0, None) for name in "ab" for n in range(4)] + [
        ("end_to_end", "a", 4, None, "timeout")
    ]
    task = hl.compose(table(*rows, columns="mode step case correct error"))
    as_failure, as_success = (hl.compose(table(*((n, n >= k) for n in range(5)))).correct for k in (2, 1))
    assert (task.errors, task.correct.value) == (1, pytest.approx(0.75))
    assert (task.correct.low, task.correct.high) == (as_failure.low, as_success.high)


def test_measuring_fires_no_side_effect_unless_told_to():
    fired = []

    def send(inputs):
        fired.append(1)

    with pytest.raises(hl.InputError, match="has side effects"):
        measure(hl.Step("s", send, side_effects=True), echo_cases(2))
    doubled = hl.Step(
        "s",
        send,
        side_effects=True,
        double=lambda inputs: "x",
        check=lambda output, inputs: False,
        fallback=send,
    )
    measure(doubled, echo_cases(2), blind=True)
    assert not fired
    measure(doubled, echo_cases(2), blind=True, allow_side_effects=True)
    assert len(fired) == 4  # An attempt and its fallback for each case, and no probe.


def test_keys_stay_over_retries_and_resumes_and_differ_otherwise():
    keys = []
    noting = hl.Step(
        "s", lambda inputs, context: keys.append(context.key), check=lambda output, inputs: False, retries=1
    )
    for _ in range(2):
        measure(noting, echo_cases(2), repeats=2)
    assert sorted(map(keys.count, set(keys))) == [4, 4, 4, 4]


class Word(BaseModel):
    text: str


def test_a_stopped_run_resumes_from_its_workspace(server):
    pipeline = hl.Pipeline([hl.Step("a", hl.Prompt("1{text}")), hl.Step("b", hl.Prompt("2{a}"))])
    server.answer = lambda body: failure(500) if said(body).startswith("2") else said(body)
    with pytest.raises(hl.RunStopped, match="stopped at step 'b'"):
        hl.run(pipeline, {"text": "x"}, model=server.model(), workspace="w")
    server.answer = said
    assert hl.run(pipeline, {"text": "x"}, model=server.model(), workspace="w").outputs["b"] == "21x"
    assert [said(body) for body in server.requests].count("1x") == 1


@pytest.fixture
def looked_up():
    calls = []

    def parse(inputs) -> Word:
        calls.append(1)
        return Word(text=inputs["text"])

    lookup = hl.Step("lookup", lambda inputs: inputs["parse"].text, check=hl.checks.one_of("known"))
    pipeline = hl.Pipeline(
        [hl.Step("parse", parse), lookup, hl.Step("done", lambda inputs: inputs["lookup"] + "!")]
    )

    def run(restart=None, **changes):
        return hl.run(
            pipeline, {"text": "x", "known": []} | changes, id="../t 1", workspace="w", restart=restart
        )

    assert run().escalation.step == "lookup"
    return run, calls


def test_a_restart_keeps_earlier_outputs_in_their_types(looked_up):
    run, calls = looked_up
    assert run("lookup", known=["x"]).outputs == {"parse": Word(text="x"), "lookup": "x", "done": "x!"}
    assert len(calls) == 1


def test_a_person_can_correct_a_saved_output(looked_up):
    run, _ = looked_up
    [file] = Path("w").glob("*.json")
    saved = json.loads(file.read_text())
    saved["steps"]["lookup"] |= {"output": "mended", "accepted": True}
    file.write_text(json.dumps(saved))
    assert run("done").outputs["done"] == "mended!"
    with pytest.raises(hl.InputError, match="'lookup' was corrected"):
        run()


@pytest.mark.parametrize(
    ("restart", "changes", "message"),
    [
        ("done", {}, "'lookup' has no accepted output"),
        ("lookup", {"text": "y"}, "'text', which has changed"),
        ("lokup", {}, "Did you mean"),
    ],
)
def test_a_restart_never_builds_on_a_rejected_or_stale_output(looked_up, restart, changes, message):
    with pytest.raises(hl.InputError, match=message):
        looked_up[0](restart, **changes)


def test_an_output_that_json_would_change_is_not_restored():
    pipeline = hl.Pipeline(
        [hl.Step("a", lambda inputs: {1: "x"}), hl.Step("b", lambda inputs: inputs["a"][1])]
    )
    hl.run(pipeline, {}, workspace="w")
    with pytest.raises(hl.InputError, match="cannot be rebuilt from JSON"):
        hl.run(pipeline, {}, workspace="w", restart="b")


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({"route": "x", "answer": "x"}, "'answer', which names no step"),
        ({"rout": "x", "reply": "x"}, "Is 'rout' a misspelling"),
    ],
)
def test_an_answer_that_no_step_would_be_held_to_is_refused(expected, message):
    with pytest.raises(hl.InputError, match=message):
        measure(hl.Pipeline([step("route"), step("reply")]), [hl.Case("c", {}, expected)], end_to_end=True)


def test_a_side_effect_with_no_key_is_not_repeated_after_a_timeout():
    payments = []

    def pay(inputs):
        payments.append(1)
        raise TimeoutError

    with pytest.raises(hl.RunStopped, match="TimeoutError"):
        hl.run(hl.Step("pay", pay, side_effects=True), {})
    assert payments == [1]


def test_a_restart_notices_inputs_that_were_taken_all_at_once():
    pipeline = hl.Pipeline(
        [hl.Step("a", lambda inputs: inputs["lang"] + "{text}".format(**inputs)), step("b")]
    )
    hl.run(pipeline, {"lang": "en", "text": "old"}, id="t", workspace="w")
    with pytest.raises(hl.InputError, match="'text', which has changed"):
        hl.run(pipeline, {"lang": "en", "text": "new"}, id="t", workspace="w", restart="b")


def test_an_input_with_no_json_form_needs_an_id_and_is_not_read():
    reader, inputs = hl.Step("s", lambda inputs: inputs["file"].read()), {"file": io.StringIO("text")}
    with pytest.raises(hl.InputError, match="Give an id"):
        hl.run(reader, inputs)
    assert hl.run(reader, inputs, id="t", workspace="w").outputs == {"s": "text"}
