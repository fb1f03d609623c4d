"""Tool loops, in plain text and with the API's own calls."""

import json
from dataclasses import replace

import pytest

import harnesslab as hl
from harnesslab.tools import ToolError, ToolLoop, max_messages, max_turns
from responses_api import message, response
from support import Server, completion, echo_cases, measure


def add(a: int, b: int = 1) -> int:
    """Adds two numbers."""
    return a + b


async def divide(a: int, b: int) -> float:
    if a < 0:
        raise ToolError("a must not be negative")
    return a / b


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_native_tool_calls_are_run_stored_and_replayed(server, api):
    calls = [{"name": "add", "arguments": '{"a": "2", "b": 3}'}, {"name": "add", "arguments": "{"}]

    def answer(body):
        if api == "chat":
            asked = [{"id": f"c{n}", "type": "function", "function": one} for n, one in enumerate(calls)]
            return "5" if len(body["messages"]) > 1 else completion(None, "tool_calls", tool_calls=asked)
        asked = [{"type": "function_call", "call_id": f"c{n}", **one} for n, one in enumerate(calls)]
        return response(message("5")) if len(body["input"]) > 1 else response(*asked)

    server.answer = answer
    loop = ToolLoop(hl.Prompt("{text}"), [add])
    step = hl.Step(
        "s", loop, grade=lambda trace, expected: (trace.results("add"), trace.answer) == ([5], "5")
    )
    live = measure(step, echo_cases(1), model=server.model(api=api), store="s.sqlite").frame
    assert (live["correct"][0], live["calls"][0]) == (True, 2)
    last = server.requests[1]
    if api == "chat":
        assert last["tools"][0]["function"]["parameters"]["required"] == ["a"]
        assert last["messages"][2] == {"role": "tool", "tool_call_id": "c0", "content": "5"}
    else:
        assert (last["tools"][0]["name"], last["tools"][0]["description"]) == ("add", "Adds two numbers.")
        assert last["input"][3] == {"type": "function_call_output", "call_id": "c0", "output": "5"}
    assert "cannot be read" in json.dumps(last)
    hl.testing.export_recording("s.sqlite", "r.jsonl")
    assert (
        measure(step, echo_cases(1), model=hl.testing.Replay("r.jsonl"))
        .frame["output"]
        .equals(live["output"])
    )
    with pytest.raises(hl.InputError, match="needs the input 'text'"):
        hl.run(step, {}, model=server.model())


def looped(*replies, **options):
    model = hl.testing.ScriptedModel(lambda call: replies[min(len(model.calls), len(replies)) - 1])
    loop = replace(ToolLoop(hl.Prompt("Go."), [add, divide], native=False), **options)
    return hl.run(hl.Step("s", loop), {}, model=model).outputs["s"], model


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ("I will add.\n`add(2, b=3)`\nadd(9)", "5"),
        ("divide(1, 2)", "0.5"),
        ("Action: **add(1)** # go", "2"),
        ("```python\nadd(\n    a=1,\n    b=4,\n)\n```", "5"),
        ("divide(1, 0)", "Error: the tool raised ZeroDivisionError"),
        ("divide(-1, 1)", "Error: a must not be negative"),
        ("add()", "Error: a is missing"),
        ("add(1, c=2)", "Error: c is not a field"),
        ("add(1, 2, 3)", "Error: the arguments cannot be read. The tool is add(a, b): Adds two numbers."),
        (
            "add(open('x', 'w'))",
            "Error: the arguments cannot be read. The tool is add(a, b): Adds two numbers.",
        ),
        ("subtract(1)", "Error: there is no tool subtract. The tools are: add, divide"),
    ],
)
def test_calls_in_plain_text(reply, shown):
    trace, model = looped(reply, "Done.")
    assert (len(trace.calls), model.calls[1].request["messages"][-1]["content"], trace.answer) == (
        1,
        shown,
        "Done.",
    )


def test_guardrails_compose_and_hooks_change_only_what_the_model_sees():
    assert looped("add(1)")[0].stopped == "it reached 15 turns"
    hooks = [lambda call: f"{call.shown}!", lambda call: None, lambda call: f"{call.shown}?"]
    trace, model = looped("add(1)", guardrails=[max_turns(9), max_messages(6)], after_tool=hooks)
    assert (trace.stopped, trace.answer, trace.results("add")) == ("it reached 6 messages", None, [2, 2])
    assert model.calls[-1].request["messages"][-1]["content"] == "2!?"


@pytest.mark.parametrize(
    "reply", ["add(1, 2) gave 3.", "I made this call:\n- add(1)\n* add(1)", 'Use this:\nprint("hi")']
)
def test_an_answer_may_quote_a_call(reply):
    trace, _ = looped(reply)
    assert (trace.calls, trace.answer) == ([], reply)


def test_json_s_words_and_an_iterator():
    def echo(a, b):
        yield from (a, b)

    assert looped("echo(false, [null, x])", "Done.", tools=[echo])[0].results("echo") == [
        [False, [None, "x"]]
    ]


def test_a_guardrail_of_one_s_own_keeps_the_turn_limit():
    assert looped("add(1)", guardrails=[lambda trace: None])[0].turns == 15
    assert looped("add(1)", guardrails=[max_turns(20)])[0].turns == 20


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_loop_with_side_effects_is_not_run_again_after_a_timeout(is_wrapped):
    paid = []

    def refund():
        paid.append(1)
        raise TimeoutError

    loop = ToolLoop(hl.Prompt("Go."), [refund], native=False)
    step = hl.Step(
        "s", (lambda inputs, context: loop(inputs, context)) if is_wrapped else loop, side_effects=True
    )
    with pytest.raises(hl.RunStopped):
        hl.run(step, {}, model=hl.testing.ScriptedModel("refund()"))
    assert paid == [1]


def test_calls_before_a_tool_s_dropped_connection_are_counted_once():
    times = []

    def clock():
        times.append(1)
        if len(times) == 2:
            raise ConnectionResetError
        return len(times)

    model = hl.testing.ScriptedModel(lambda call: "clock()" if len(times) < 3 else "Done.")
    result = hl.run(hl.Step("s", ToolLoop(hl.Prompt("Go."), [clock], native=False)), {}, model=model)
    assert result.attempts.frame["calls"][0] == len({str(call.request) for call in model.calls}) == 3


@pytest.mark.parametrize("status", [401, 402, 409, 500])
def test_a_tool_s_http_error_goes_to_the_model(status):
    def fetch():
        raise type("HTTPError", (Exception,), {"status_code": status})

    assert looped("fetch()", "Done.", tools=[fetch])[0].calls[0].shown == "Error: the tool raised HTTPError"


def test_a_key_that_a_tool_returns_is_not_kept(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "very-secret")

    def link(n, key="very-secret"):
        return {"url": f"shop?key={key}", "n": n}

    trace, model = looped("link(3)", "Done.", tools=[link])
    assert trace.results("link") == [{"url": "shop?key=[key]", "n": 3}]
    native = looped("Done.", tools=[link], native=True)[1]
    assert "very-secret" not in f"{trace} {model.calls} {native.calls}"


@pytest.mark.parametrize(("finish", "made"), [("tool_calls", 1), ("length", 0)])
def test_parallel_calls_meet_the_guardrails_and_cut_off_ones_do_not_run(server, finish, made):
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    server.answer = lambda body: completion(None, finish, tool_calls=[call] * 5)
    loop = ToolLoop(
        hl.Prompt("Go."), [add], guardrails=[lambda trace: "one is enough" if trace.calls else None]
    )
    trace = hl.run(hl.Step("s", loop), {}, model=server.model()).outputs["s"]
    assert (len(trace.calls), trace.turns, bool(trace.stopped)) == (made, 1, True)


def test_a_provider_s_signature_is_sent_back(server):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "add", "arguments": "{}"},
        "extra_content": {"s": 1},
    }
    server.answer = lambda body: "Done." if len(body["messages"]) > 1 else completion(None, tool_calls=[call])
    hl.run(hl.Step("s", ToolLoop(hl.Prompt("Go."), [add])), {}, model=server.model())
    assert server.requests[1]["messages"][1]["tool_calls"] == [call]


def looped_twice(server, **options):
    """The second run is served from the store."""
    step = hl.Step("s", ToolLoop(hl.Prompt("Go."), [add]), grade=lambda trace, expected: trace.answer == "2")
    for _ in range(2):
        assert measure(step, echo_cases(1), model=server.model(**options)).frame["correct"].all(skipna=False)
    _, last = server.requests
    return last


def test_reasoning_is_sent_back(server):
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    thought = {
        "reasoning_content": "Add.",
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}],
    }
    server.answer = lambda body: (
        completion("2", **thought)
        if len(body["messages"]) > 1
        else completion(None, tool_calls=[call], **thought)
    )
    said = looped_twice(server)["messages"][1]
    assert said == {"role": "assistant", "content": None, "tool_calls": [call], **thought}


@pytest.mark.parametrize("encrypted", ["x", None])
def test_reasoning_items_are_sent_back_and_commentary_is_no_part_of_the_answer(server, encrypted):
    comment = message("I will add.") | {"phase": "commentary"}
    call = {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 1}'}
    first = [{"type": "reasoning", "id": "r", "summary": [], "encrypted_content": encrypted}, comment, call]
    last = [comment, message("2") | {"phase": "final_answer"}]
    server.answer = lambda body: response(*(last if len(body["input"]) > 1 else first))
    assert looped_twice(server, api="responses")["input"][1:-1] == (first if encrypted else [call])


def test_a_loop_in_a_pipeline():
    agent = hl.Step("agent", ToolLoop(hl.Prompt("{text}"), [add], native=False))
    pipeline = hl.Pipeline([agent, hl.Step("next", lambda inputs: inputs["agent"].answer)])
    cases = [hl.Case("a", {"text": "hi"}, {"agent": "hi", "next": "hi"})]
    right, wrong = hl.testing.ScriptedModel("hi"), hl.testing.ScriptedModel("no")
    assert measure(pipeline, cases, model=right).frame["correct"].tolist() == [True] * 4
    with pytest.raises(hl.InputError, match=r"expected\.agent is no Trace"):
        measure(pipeline, cases, model=wrong)
    hl.run(pipeline, {"text": "hi"}, model=right, workspace="w")
    assert (
        hl.run(pipeline, {"text": "hi"}, model=wrong, workspace="w", restart="next").outputs["next"] == "hi"
    )


def test_a_loop_that_cannot_work_is_refused():
    async def hook(call):
        return "seen"

    def odd(server: Server):
        return server

    for options in ({"tools": [add], "after_tool": [hook]}, {"tools": [odd]}):
        with pytest.raises(hl.InputError):
            ToolLoop(hl.Prompt("Go."), **options)


@pytest.mark.parametrize(
    ("reply", "expected", "options", "is_right"),
    [
        ("40", ["40", "40"], {"each": "xs"}, True),
        ("40", {"answer": "40", "turns": 1}, {"grade": hl.graders.fields()}, True),
        ("add(1)", [None, None], {"each": "xs"}, False),
        (completion("40", "length"), "40", {}, False),
    ],
)
def test_the_common_graders_on_a_trace(server, reply, expected, options, is_right):
    server.answer = lambda body: reply
    step = hl.Step("s", ToolLoop(hl.Prompt("Go."), [add], native=False, guardrails=[max_turns(1)]), **options)
    frame = measure(step, [hl.Case("a", {"xs": [1, 2]}, expected)], model=server.model()).frame
    assert frame["correct"].tolist() == [is_right]
