"""Checks that give a score, and the built-in scores."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import openai
import pytest

import harnesslab as hl
from harnesslab.checks import all_of, confidence, vote_margin
from harnesslab.data.values import digest
from harnesslab.running.fingerprint import described_policy
from harnesslab.testing import Replay, ScriptedModel, SimulatedModel, export_recording
from responses_api import message, response
from support import completion, echo_cases, failure, measure, said

PROMPT = hl.Prompt("{text}")
SURE = hl.Step("s", PROMPT, check=confidence, threshold=0.5)


def echo(inputs):
    return inputs["text"]


def giving(*results):
    return lambda output, inputs: results[int(output[4:])]


def run(check, threshold, cases, **options):
    step = hl.Step("s", echo, check=check, threshold=threshold)
    return measure(step, echo_cases(cases), **options).frame


def verdicts(frame):
    return frame["check_passed"].tolist(), frame["check_score"].fillna(99).tolist()


def tokens(*chances):
    return [{"token": "x", "bytes": [120], "logprob": math.log(p), "top_logprobs": []} for p in chances]


def test_the_threshold_and_up_is_accepted():
    check = giving(0.9, 0.8999, np.float32(1), -3, 1, False, -math.inf)
    scores = [0.9, 0.8999, 1, -3, 1, 99, -math.inf]
    assert verdicts(run(check, 0.9, 7)) == ([True, False, True, False, True, False, False], scores)
    assert verdicts(run(check, -math.inf, 7)) == ([True] * 5 + [False, True], scores)
    assert verdicts(run(check, math.inf, 7)) == ([False] * 7, scores)


def test_scores_survive_a_file():
    attempts = hl.Attempts(run(giving(0.1 + 0.2, -1e-300, -math.inf, False, 1234.5), 0, 5))
    hl.write_attempts(attempts, "a.csv")
    assert verdicts(hl.read_attempts("a.csv").frame) == verdicts(attempts.frame)


@pytest.mark.parametrize("score", [math.nan, math.inf])
def test_a_score_that_is_no_number_is_a_crashed_check(score):
    frame = run(giving(score, 0.5), -math.inf, 2)
    assert frame["error"][0] == f"check crashed: ValueError: its score is {score}"
    assert frame[["check_passed", "check_score"]].isna().to_numpy().tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("passed", [True, np.True_, hl.Verdict(True)])
def test_a_pass_is_no_score(passed):
    with pytest.raises(hl.InputError, match="passed an output with no score"):
        run(giving(passed), 0.5, 1)


def test_a_score_needs_a_threshold_and_a_grader_has_none():
    with pytest.raises(hl.InputError, match="threshold="):
        run(giving(0.5), None, 1)
    with pytest.raises(hl.InputError, match="a score is not a verdict"):
        measure(hl.Step("s", echo, check=giving(0.7), threshold=0.5, grade=giving(0.7)), echo_cases(1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"check": all_of(giving(), all_of(confidence))}, "Add threshold="),
        ({"threshold": 0.5}, "needs a check"),
        ({"check": confidence, "threshold": math.nan}, "must be a number"),
        ({"check": confidence, "threshold": True}, "must be a number"),
        ({"check": vote_margin, "threshold": 0.5}, "needs a vote"),
        ({"check": vote_margin, "threshold": 0.5, "votes": 3, "fallback": echo}, "runs once"),
    ],
)
def test_a_step_that_cannot_work_is_refused(options, cause):
    with pytest.raises(hl.InputError, match=cause):
        hl.Step("s", PROMPT, **options)


@pytest.mark.parametrize("order", [1, -1])
def test_all_of_gives_the_lowest_score_if_the_rest_pass(order):
    async def later(output, inputs):
        return 0.8

    parts = [giving(True, True, False, False), giving(0.9, 0.1, 0.9, 0.1), later][::order]
    assert verdicts(run(all_of(*parts), 0.5, 4)) == ([True, False, False, False], [0.8, 0.1, 99, 99])


def test_scores_with_an_executor():
    with ThreadPoolExecutor(1) as executor:
        frame = run(all_of(giving(0.2, 0.7)), 0.5, 2, executor=executor)
    assert verdicts(frame) == ([False, True], [0.2, 0.7])


def test_a_low_score_is_retried_and_production_agrees():
    model = ScriptedModel(["no", "word0"], confidence=lambda call: 0.25 * call.place.attempt)
    step = replace(SURE, retries=1)
    assert verdicts(measure(step, echo_cases(1), model=model).frame) == ([False, True], [0.25, 0.5])
    assert "its score was too low" in model.calls[1].request["messages"][-1]["content"]
    assert hl.run(step, {"text": "word0"}, model=model).outputs == {"s": "word0"}


def test_only_a_threshold_changes_the_policy_hash():
    step = hl.Step("s", PROMPT, retries=2, grade=max)
    assert digest(described_policy(step))[:12] == "12540fe0a9d1"
    hashes = [digest(described_policy(replace(SURE, threshold=cut))) for cut in (1, 1.0, 0, -math.inf)]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3


def test_the_margin_of_a_vote():
    ballots = {"c0": "aaaaa", "c1": "aaabb", "c2": "abaca", "c3": "aabbc"}
    model = ScriptedModel(lambda call: ballots[call.place.case][call.place.vote])
    step = hl.Step("s", PROMPT, votes=5, check=vote_margin, threshold=0.4, grade=lambda a, b: a == b)
    frame = measure(step, echo_cases(4), model=model).frame
    assert verdicts(frame) == ([True, False, True, False], [1, 0.2, 0.4, 99])
    assert "logprobs" not in model.calls[0].request


def test_the_winner_and_the_least_sure_item_count():
    model = ScriptedModel(
        lambda call: "baa"[call.place.vote],
        confidence=lambda call: [[0.1, 0.9, 0.2], [0.1, 0.6, 0.2]][call.place.item][call.place.vote],
    )
    step = replace(SURE, run=hl.Prompt("{item}"), each="words", votes=3)
    frame = measure(step, [hl.Case("c", {"words": ["x", "y"]}, ["a", "a"])], model=model).frame
    assert verdicts(frame) == ([True], [pytest.approx(0.6)])


def test_a_function_is_scored_by_its_last_call():
    def twice(inputs, context):
        return context.model.ask(context.model.ask("first"))

    model = ScriptedModel("word0", confidence=lambda call: 0.1 if said(call.request) == "first" else 0.75)
    frame = measure(replace(SURE, run=twice), echo_cases(1), model=model).frame
    assert verdicts(frame) == ([True], [pytest.approx(0.75)])
    with pytest.raises(hl.InputError, match="called no model"):
        measure(replace(SURE, run=echo), echo_cases(1))


def test_the_simulated_model_is_surer_when_it_is_right():
    frame = measure(SURE, echo_cases(300), model=SimulatedModel(0.5)).frame
    means = frame.groupby("correct")["check_score"].mean().tolist()
    assert means == pytest.approx([2 / 3, 8 / 9], abs=0.05)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_log_probabilities_are_asked_for_stored_and_replayed(server, api):
    chat, item = completion("word0"), message("word0")
    chat["choices"][0]["logprobs"] = {"content": tokens(0.9, 0.8), "refusal": None}
    openai.types.chat.chat_completion.Choice.model_validate(chat["choices"][0])
    item["content"][0]["logprobs"] = tokens(0.9, 0.8)
    server.answer = lambda body: chat if api == "chat" else response(item)
    model, step = server.model(api=api), replace(SURE, check=all_of(giving(True), confidence))
    runs = [measure(step, echo_cases(1), model=model, store="s.sqlite") for _ in range(2)]
    export_recording("s.sqlite", "r.jsonl")
    runs.append(measure(step, echo_cases(1), model=Replay("r.jsonl")))
    assert [each.frame["check_score"][0] for each in runs] == pytest.approx([0.72] * 3)
    assert hl.plan.dry_run(step, echo_cases(1), model=model, store="s.sqlite").stored == 1

    measure(hl.Step("s", PROMPT), echo_cases(1), model=model, store="s.sqlite")
    asked, plain = server.requests
    extra = {"logprobs": True} if api == "chat" else {"include": ["message.output_text.logprobs"]}
    assert asked == plain | extra and not plain.keys() & extra.keys()


@pytest.mark.parametrize("given", [None, {"content": []}, {"content": [*tokens(0.9), {"logprob": None}]}])
def test_a_server_that_gives_none_is_refused(server, given):
    body = completion("word0")
    body["choices"][0]["logprobs"] = given
    server.answer = lambda _: body
    with pytest.raises(hl.InputError, match="mock gave none when asked"):
        measure(SURE, echo_cases(1), model=server.model())


def test_a_provider_that_takes_no_such_request_is_refused(server):
    server.answer = lambda _: failure(400, "logprobs are not supported", code="unsupported_parameter")
    with pytest.raises((hl.InputError, hl.RunStopped), match="logprobs are not supported"):
        measure(SURE, echo_cases(1), model=server.model())


@pytest.mark.slow
def test_a_native_provider_is_refused_before_any_call(server):
    model = hl.ProviderModel("anthropic:claude-haiku-4-5", base_url=server.url, api_key="none")
    with pytest.raises(hl.InputError, match="gives no log-probabilities"):
        measure(SURE, echo_cases(1), model=model)
    assert not server.requests


def test_a_refusal_has_no_confidence(server):
    server.answer = lambda _: completion(None, refusal="No.")
    assert verdicts(measure(SURE, echo_cases(1), model=server.model()).frame) == ([False], [0])


def test_blind_spots_holds_a_score_to_its_threshold():
    cases = [hl.Case(n, {"text": f"order {n:04}"}, f"order {n:04}") for n in range(12)]

    def similarity(output, inputs):
        return 0.95 if output == inputs["text"] else 0.2

    step = hl.Step("copy", hl.Prompt("{text}"), check=similarity, threshold=0.9)
    assert {share.value for share in hl.checks.blind_spots(step, cases).caught.values() if share} == {1}
