"""Retries that instructor and pydantic-ai make by themselves, against a scripted loopback server."""

import json

import openai
import pytest
from pydantic import BaseModel, field_validator, model_validator

import harnesslab as hl
from support import completion, measure, said

pytestmark = pytest.mark.slow
# The totals that each case's replies give in turn. 5 is right, and a negative one fails validation.
PLANS = [[5]] * 12 + [[6]] * 2 + [[-1, 5]] * 3 + [[-1, -2, 6]] + [[-1, -2, -3]] * 2
WHOLE = {"total": 5, "shop": "A"}


def cases(answer):
    return [hl.Case(n, {"text": json.dumps(plan)}, {"extract": answer}) for n, plan in enumerate(PLANS)]


def scripted(body):
    total = json.loads(said(body))[sum(turn["role"] == "assistant" for turn in body["messages"])]
    function = {
        "name": body["tools"][0]["function"]["name"],
        "arguments": json.dumps(WHOLE | {"total": total}),
    }
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    calls = [{"id": f"c{total}", "type": "function", "function": function}]
    return completion(None, "tool_calls", usage, tool_calls=calls) | {"model": "m"}


def positive(total):
    if total < 0:
        raise ValueError("negative")
    return total


class ByField(BaseModel):
    total: int
    shop: str

    @field_validator("total")
    @classmethod
    def check(cls, value):
        return positive(value)


class ByModel(BaseModel):
    total: int
    shop: str

    @model_validator(mode="after")
    def check(self):
        positive(self.total)
        return self


def with_instructor(schema):
    def make(sdk):
        import instructor

        client = instructor.from_openai(sdk)

        async def extract(text):
            messages = [{"role": "user", "content": text}]
            return await client.chat.completions.create(
                model="m", messages=messages, response_model=schema, max_retries=2
            )

        return extract, schema.check

    return make


def with_pydantic_ai(sdk):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    class Receipt(BaseModel):
        total: int
        shop: str

    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=sdk))
    agent = Agent(model, output_type=Receipt, retries=2)

    @agent.output_validator
    def check(receipt):
        if receipt.total < 0:
            raise ModelRetry("negative")
        return receipt

    async def extract(text):
        return (await agent.run(text)).output

    return extract, check


LIBRARIES = [with_instructor(ByField), with_instructor(ByModel), with_pydantic_ai]


@pytest.mark.parametrize("field", [None, "total"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_named_validators_retries_are_attempts(server, library, field):
    server.answer = scripted
    ask, check = library(openai.AsyncOpenAI(base_url=server.url, api_key="none"))

    async def extract(text):
        receipt = await ask(text)
        return getattr(receipt, field) if field else receipt

    app = hl.observe(extract, steps=[extract], checks={"extract": check})
    task = hl.compose(measure(app, cases(5 if field else WHOLE)))
    step = task["extract"]
    rates = (step.accuracy, step.recall, step.false_alarm, step.retry_accuracy)
    assert (task.correct.value, task.escalated.value) == pytest.approx((0.75, 0.1))
    assert [(rate.count, rate.total) for rate in rates] == [(12, 20), (6, 8), (0, 12), (3, 6)]
    assert len(server.requests) == 20 * task.calls.value == sum(map(len, PLANS))
    assert not step.repeated_calls


@pytest.mark.parametrize("library", LIBRARIES[1:])
def test_where_it_is_not_named_the_repeated_calls_are_shown(server, library):
    server.answer = scripted
    extract, _ = library(openai.AsyncOpenAI(base_url=server.url, api_key="none"))
    step = hl.compose(measure(hl.Step("extract", hl.adapt(extract)), cases(WHOLE)))["extract"]
    assert "In 6 of 20 first attempts it asked the model again by itself, with 9 repeated calls" in " ".join(
        step.remarks()
    )
