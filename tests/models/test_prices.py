"""What a reply is said to cost."""

import pytest

import harnesslab as hl
from harnesslab.data.list_prices import list_price
from support import USAGE, completion, echo_cases, measure

STEP = hl.Step("s", hl.Prompt("{text}"))
PRICE = hl.Price(input=1, output=10)


def row(server, usage, **options):
    server.answer = lambda body: completion("word0", usage=usage)
    return measure(STEP, echo_cases(1), model=server.model("gpt-4o-mini", **options)).frame.iloc[0]


def test_thinking_that_is_only_in_the_total_is_paid_for(server):
    found = row(server, {"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109}, price=PRICE)
    assert (found["output_tokens"], found["cost"]) == (74, pytest.approx(775e-6))


def test_a_router_s_bill_is_kept_and_yields_only_to_the_user_s_price(server):
    usage = USAGE | {"cost": 0.5}
    costs = [row(server, usage, **options)["cost"] for options in ({}, {"price": PRICE}, {})]
    assert (costs, len(server.requests)) == ([0.5, pytest.approx(0.002), 0.5], 1)


@pytest.mark.parametrize(
    ("bill", "cost"),
    [
        ({"cost": 0}, 0),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0, "is_byok": True}, 0.00015),
        ({"cost": {"total": 3}}, 0.00015),
        ({"cost": -1}, 0.00015),
    ],
)
def test_the_forms_of_a_bill(server, bill, cost):
    assert row(server, USAGE | bill)["cost"] == pytest.approx(cost)


@pytest.mark.parametrize(
    "host", ["127.0.0.1:11434", "localhost", "[::1]", "192.168.1.9:8000", "gpu-box:8000"]
)
def test_a_local_server_has_a_list_price_only_for_a_closed_model(host):
    def has_price(name):
        return hl.OpenAIModel(name, base_url=f"http://{host}/v1").has_price()

    assert not any(map(has_price, ["deepseek-r1:8b", "gpt-oss-20b", "gpt-oss-safeguard-20b", "mistral-nemo"]))
    assert all(map(has_price, ["gpt-4o-mini", "claude-haiku-4-5", "gemini-2.5-flash"]))
    assert list_price(("deepseek-r1", ""), "https://api.deepseek.com")


@pytest.mark.parametrize(
    "endpoint", [None, "http://127.0.0.1:9", "https://bedrock-runtime.eu-west-1.amazonaws.com"]
)
def test_bedrock_s_ids_have_bedrock_s_prices(endpoint):
    for name in ("us.amazon.nova-lite-v1:0", "eu.anthropic.claude-sonnet-4-5-20250929-v1:0"):
        assert list_price((name, name), endpoint).name.startswith("aws/")


def test_the_context_window(server):
    models = [server.model("gpt-4o-mini"), server.model("unheard-of"), hl.testing.ScriptedModel("")]
    assert [model.context_window() for model in models] == [128_000, None, None]
