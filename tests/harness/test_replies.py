"""Reasoning and code fences in a reply."""

import pytest
from pydantic import BaseModel

import harnesslab as hl
from harnesslab.harness.prompt import without_reasoning
from harnesslab.tools import ToolLoop
from support import measure, said


def test_the_analysis_channel_is_reasoning():
    reply = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>billing"
    assert without_reasoning(reply) == "billing"


Scripted = hl.testing.ScriptedModel

CASE = [hl.Case("a", {"text": "Refund?"}, "billing")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "reply",
    [
        "<think>shipping?</think>billing",
        "\n<think>\nshipping?\n</think>\n\nbilling",
        "shipping?\n</think>\nbilling",
        "<think></think><think>shipping?</think> billing",
        "<Thinking>shipping?</Thinking>billing",
        "<reasoning>shipping?</reasoning>billing",
        "[THINK]shipping?[/THINK]billing",
    ],
)
def test_reasoning_is_no_part_of_the_answer(reply):
    async def ask_async(inputs, context):
        return await context.model.ask_async("x")

    prompt = hl.Prompt("{text}")
    for work in (
        prompt,
        hl.Prompt("Think in <think> tags. {text}", parse=str.lower),
        lambda inputs, context: context.model.ask("x"),
        lambda inputs, context: context.ask(prompt, inputs),
        ask_async,
        ToolLoop(prompt, [said], native=False),
    ):
        assert measure(hl.Step("s", work), CASE, model=Scripted(reply)).frame["correct"].tolist() == [True]


@pytest.mark.parametrize("reply", ["<think>billing", "<think>billing</think>\n"])
def test_reasoning_alone_is_an_empty_reply_and_stays_in_the_transcript(reply):
    row = measure(hl.Step("s", hl.Prompt("{text}")), CASE, model=Scripted(reply)).frame.iloc[0]
    assert (row["correct"], row["flaw"], "<think>billing" in row["transcript"]) == (False, "empty", True)


@pytest.mark.parametrize(
    "reply", ["Wrap it in <think> and </think>.", "End with `</think>`.", '{"tag": "a </think> b"}']
)
def test_an_answer_about_the_tags_is_left_whole(reply):
    assert hl.Prompt("{text}").read(reply) == reply


def test_tags_that_the_prompt_asks_for_still_reach_the_code_that_reads_them():
    reply = "<reasoning>why</reasoning>"
    assert hl.Prompt("Explain in <reasoning> tags.").read(reply) == reply
    split = hl.Prompt("Use <reasoning> tags.", parse=lambda text: text.split("</reasoning>")[1])
    assert split.read(reply + "billing") == "billing"
    step = hl.Step("s", lambda inputs, context: context.model.ask("Use <reasoning> tags."))
    assert hl.run(step, {}, model=Scripted(reply + "billing")).outputs["s"] == reply + "billing"


def test_a_tool_call_that_is_only_thought_of_is_not_run():
    step = hl.Step("s", ToolLoop(hl.Prompt("Go."), [said], native=False))
    trace = hl.run(step, {}, model=Scripted("<think>\nsaid(1)\n</think>Done.")).outputs["s"]
    assert (trace.calls, trace.answer) == ([], "Done.")


class Order(BaseModel):
    id: int
    _secret: str = "hidden"


@pytest.mark.parametrize(
    "fence",
    [
        "````json\n%s\n````",
        "`````\n%s\n`````",
        "~~~json\n%s\n~~~",
        "``` json\r\n%s\r\n```",
        "```jsonc\n%s\n```",
        "````json%s````",
        "<think>{}</think>\n```json\n%s\n```",
    ],
)
def test_json_is_read_from_any_fence(fence):
    assert hl.Prompt("x", output=Order).read(fence % '{"id": 1, "code": "```"}').id == 1


def test_a_word_alone_in_a_fence_is_not_taken_for_its_language():
    assert hl.checks.unfenced("```billing\n```") == "billing"


def test_a_right_answer_keeps_its_reasoning_in_the_transcript():
    model = hl.testing.ScriptedModel("<think>money</think>billing")
    cases = [hl.Case("a", {"text": "x"}, "billing")]
    [row] = measure(hl.Step("route", hl.Prompt("{text}")), cases, model=model).frame.itertuples()
    assert (row.correct, row.output, "<think>money" in row.transcript) == (True, "billing", True)
