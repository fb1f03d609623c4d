"""Fallbacks, votes, budgets and fan-out, on scripted models."""

import asyncio
import time
from dataclasses import replace

import pytest

import harnesslab as hl
from support import completion, echo_cases, failure, measure, said

ECHO = hl.Prompt("{text}")
IS_WORD = hl.checks.matches(r"word\d+")


def first_turn(call):
    return call.request["messages"][0]["content"]


def test_a_blind_retry_repeats_the_first_request():
    model = hl.testing.ScriptedModel(["no", "word0"])
    step = hl.Step("s", ECHO, check=IS_WORD, retries=1, retry="blind")
    attempts = measure(step, echo_cases(1), model=model, blind=True)
    assert [call.request for call in model.calls] == [ECHO.request({"text": "word0"})] * 2
    assert hl.compose(attempts)["s"].blind_accuracy.value == 1


@pytest.mark.parametrize(
    ("fallback", "calls"),
    [
        (hl.testing.ScriptedModel(first_turn), 3),
        (lambda inputs: inputs["text"], 2),
        (hl.Prompt("{text}", parse=lambda _: "word0"), 3),
    ],
    ids=["model", "code", "prompt"],
)
def test_a_fallback_comes_after_the_retries(fallback, calls):
    step = hl.Step("s", ECHO, check=IS_WORD, retries=1, fallback=fallback)
    attempts = measure(step, echo_cases(1), model=hl.testing.ScriptedModel("no"))
    assert attempts.frame["arm"].fillna("").tolist() == ["", "feedback", "fallback"]
    assert (hl.compose(attempts).correct.value, hl.compose(attempts).calls.value) == (1, calls)


def test_a_fallback_is_checked_too():
    step = hl.Step("s", ECHO, check=IS_WORD, fallback=lambda inputs: "worse")
    result = hl.run(step, {"text": "word0"}, model=hl.testing.ScriptedModel("no"))
    assert (result.escalation.step, result.escalation.output, result.outputs) == ("s", "worse", {})
    assert "must match" in result.escalation.reason


@pytest.mark.parametrize(
    ("votes", "outcome"),
    [
        (["word0", "x", " word0"], "correct"),
        (["x", "word0", "x"], "silent_wrong"),
        (["word0", "x", "y"], "escalated"),
    ],
)
def test_the_majority_decides(votes, outcome):
    model = hl.testing.ScriptedModel(lambda call: votes[call.place.vote])
    task = hl.compose(measure(hl.Step("s", ECHO, votes=3), echo_cases(1), model=model))
    assert (getattr(task, outcome).value, task.calls.value) == (1, 3)


@pytest.mark.slow
def test_votes_help_only_with_independent_mistakes():
    step, cases = hl.Step("s", ECHO, votes=3), echo_cases(600)
    flaky = hl.compose(measure(step, cases, model=hl.testing.SimulatedModel(0.8))).correct
    hard = hl.compose(measure(step, cases, model=hl.testing.SimulatedModel(0.8, always_fail=0.2))).correct
    assert flaky.low < 3 * 0.8**2 * 0.2 + 0.8**3 < flaky.high
    assert hard.low < 0.8 < hard.high < flaky.low


def test_each_step_can_have_its_own_model():
    steps = [hl.Step("a", ECHO), hl.Step("b", hl.Prompt("{a}"), model=hl.testing.ScriptedModel("own"))]
    assert hl.run(hl.Pipeline(steps), {"text": "x"}, model=hl.testing.ScriptedModel("run's")).outputs == {
        "a": "run's",
        "b": "own",
    }


def runaway(inputs, context):
    while True:
        context.model.ask("again")


@pytest.mark.parametrize(("budget", "calls"), [(hl.Budget(turns=4), 4), (hl.Budget(tokens=3000), 3)])
def test_a_budget_ends_a_runaway_loop(server, budget, calls):
    frame = measure(hl.Step("s", runaway, budget=budget), echo_cases(1), model=server.model()).frame
    assert frame[["correct", "rejected_by", "calls"]].iloc[0].tolist() == [False, "budget", calls]
    assert len(server.requests) == calls


def test_a_token_budget_needs_usage(server):
    server.answer = lambda body: completion("x", usage=None)
    with pytest.raises(hl.InputError, match="reports no usage"):
        measure(hl.Step("s", ECHO, budget=hl.Budget(tokens=5)), echo_cases(1), model=server.model())


def test_a_time_budget_ends_a_step_that_hangs():
    async def hangs(inputs):
        await asyncio.Event().wait()

    result = hl.run(hl.Step("s", hangs, budget=hl.Budget(seconds=0.05)), {})
    assert (result.escalation.rejected_by, result.escalation.reason) == (
        "budget",
        "it took longer than its budget of 0.05 s",
    )


@pytest.mark.slow
def test_a_slow_reply_is_over_budget_also_when_it_is_reused(server):
    server.answer = lambda body: (time.sleep(0.6), said(body))[1]
    step = hl.Step("s", ECHO, budget=hl.Budget(seconds=0.5))
    for _ in range(2):
        assert measure(step, echo_cases(1), model=server.model()).frame["rejected_by"].tolist() == ["budget"]
    assert len(server.requests) == 1


@pytest.mark.slow
def test_waiting_out_a_rate_limit_is_not_over_budget(server):
    server.answer = lambda body: (
        failure(429, headers={"Retry-After": 2.5}) if len(server.requests) == 1 else said(body)
    )
    step = hl.Step("s", ECHO, budget=hl.Budget(seconds=2))
    assert measure(step, echo_cases(1), model=server.model()).frame["correct"].all()


WORDS = [hl.Case("a", {"words": ["x", "y", "z"]}, ["X", "Y", "Z"])]


def test_fan_out_isolates_items_and_is_right_only_if_all_are():
    seen = []
    step = hl.Step(
        "s",
        lambda inputs, context: seen.append((dict(inputs), context.key)) or inputs["item"].upper(),
        each="words",
    )
    assert measure(step, WORDS).frame["correct"].all()
    assert sorted(inputs["item"] for inputs, _ in seen if len(inputs) == 1) == ["x", "y", "z"]
    assert len({key for _, key in seen}) == 3
    one_off = replace(step, run=lambda inputs: inputs["item"].upper().replace("Y", "?"))
    assert not measure(one_off, WORDS).frame["correct"].any()


def test_equal_items_get_replies_of_their_own(server):
    server.answer = lambda body: str(len(server.requests))
    step = hl.Step("s", hl.Prompt("{item}"), each="words")
    result = hl.run(step, {"words": ["x", "x"]}, model=server.model(), workspace="w", concurrency=1)
    assert result.outputs["s"] == ["1", "2"]
    assert hl.run(step, {"words": []}, model=server.model()).outputs["s"] == []


def test_a_dropped_item_in_a_batch_is_caught_and_retried():
    def shout(inputs, context):
        return [word.upper() for word in inputs["items"] if context.feedback or word != "y"]

    step = hl.Step("s", shout, each="words", batch=2, check=hl.checks.same_count("words"), retries=1)
    frame = measure(step, WORDS).frame
    assert (frame["correct"].tolist(), frame["reason"][0]) == ([False, True], "there must be 3 items, not 2")


def test_only_the_malformed_item_is_asked_again():
    model = hl.testing.ScriptedModel(
        lambda call: "many" if (call.place.item, call.place.attempt) == (1, 1) else "7"
    )
    step = hl.Step("s", hl.Prompt("{item}", parse=int), each="words", retries=1)
    assert hl.run(step, WORDS[0].inputs, model=model).outputs["s"] == [7, 7, 7]
    assert [(call.place.item, call.request["messages"][1]["content"]) for call in model.calls[3:]] == [
        (1, "many")
    ]


def test_fanning_out_over_text_is_a_crash_and_not_a_call_a_letter():
    model = hl.testing.ScriptedModel("x")
    result = hl.run(hl.Step("s", hl.Prompt("{item}"), each="words"), {"words": "xyz"}, model=model)
    assert ("must name a list" in result.escalation.reason, model.calls) == (True, [])


def test_fan_out_obeys_the_concurrency():
    running, most = [], []

    def work(inputs):
        running.append(1)
        time.sleep(0.01)
        most.append(len(running))
        running.pop()

    hl.run(hl.Step("s", work, each="ns"), {"ns": list(range(8))}, concurrency=1)
    assert most == [1] * 8


def test_a_check_that_names_items_has_only_those_done_again_each_with_its_own_reason():
    def check(output, inputs):
        faults = {n: f"{word} is rude" for n, word in enumerate(output) if word == "bah"}
        return hl.Verdict(not faults, "rude", items=faults)

    def reply(call):
        return "bah" if (call.place.item, call.place.attempt) == (1, 1) else "hi"

    prompt, model = hl.Prompt("{item}"), hl.testing.ScriptedModel(reply)
    step = hl.Step(
        "s", lambda inputs, context: context.ask(prompt, inputs), each="names", check=check, retries=1
    )
    assert hl.run(step, {"names": list("abc")}, model=model).outputs["s"] == ["hi"] * 3
    [retry] = model.calls[3:]
    asked, said, told = (turn["content"] for turn in retry.request["messages"])
    assert (asked, said, "bah is rude" in told) == ("b", "bah", True)


def test_a_prompt_inside_a_function_rejects_a_reply_that_is_cut_off(server):
    server.answer = lambda body: completion("Pay within", "length")
    step = hl.Step("s", lambda inputs, context: context.ask(hl.Prompt("Draft."), inputs))
    assert hl.run(step, {}, model=server.model()).escalation.reason == "the reply was cut off"


@pytest.mark.parametrize("position", [2, -1, "1"])
def test_a_check_that_names_no_real_item_has_crashed(position):
    step = hl.Step("s", str, each="xs", check=lambda *_: hl.Verdict(False, items={position: "no"}), retries=1)
    assert measure(step, [hl.Case("a", {"xs": [1, 2]}, "x")]).frame["error"][0].startswith("check crashed")


def test_each_prompt_of_a_retried_item_is_shown_its_own_last_reply():
    def run(inputs, context):
        return [context.ask(hl.Prompt(f"{kind} {{item}}"), inputs) for kind in ("name", "date")]

    verdicts = iter([hl.Verdict(False, items={0: "no"}), hl.Verdict(False, items={1: "no"}), True])
    model = hl.testing.ScriptedModel(lambda call: call.request["messages"][0]["content"].upper())
    step = hl.Step("s", run, each="xs", check=lambda *_: next(verdicts), retries=2)
    hl.run(step, {"xs": ["a", "b"]}, model=model)
    assert [call.request["messages"][1]["content"] for call in model.calls[-2:]] == ["NAME B", "DATE B"]
