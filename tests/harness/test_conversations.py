import json
from pathlib import Path

import pandas as pd
import pytest

import harnesslab as hl
from support import measure

CHAT = [
    {"role": "user", "content": "I was charged twice."},
    {"role": "assistant", "content": "Which order, {name}?"},
    {"role": "user", "content": "Número 7."},
]
QUOTED = json.dumps(CHAT, ensure_ascii=False)


def sent(template, inputs, **options):
    return hl.Prompt(template, **options).request(inputs)["messages"]


def user(text):
    return {"role": "user", "content": text}


def test_turns_follow_the_system_message_and_examples_and_a_retry_follows_them(server):
    replies = iter(["no", "yes"])
    server.answer = lambda body: next(replies)
    prompt = hl.Prompt("{messages}", system="Be brief.", examples=[("Hi", "Hello")])
    step = hl.Step(
        "s", prompt, check=lambda output, inputs: hl.Verdict(output == "yes", "say yes"), retries=1
    )
    measure(step, [hl.Case("a", {"messages": CHAT}, "yes")], model=server.model())
    first, second = (body["messages"] for body in server.requests)
    assert [turn["content"] for turn in first[:3]] == ["Be brief.", "Hi", "Hello"] and first[3:] == CHAT
    assert second[:-2] == first and second[-2] == {"role": "assistant", "content": "no"}
    assert "say yes" in second[-1]["content"]


@pytest.mark.parametrize("template", ["{history}\n{q}", "\n  {History}  \r\n\r\n{q}", "{{ history }}\n{q}"])
def test_a_question_after_the_conversation_is_one_more_turn(template):
    assert sent(template, {"history": CHAT, "q": "Why?"}) == [*CHAT, user("Why?")]


@pytest.mark.parametrize(
    "template",
    ["Summarise: {chat}", "Summarise:\n{chat}", "<chat>\n{chat}\n</chat>\nPolite?", "{chat} Polite?"],
)
def test_a_conversation_that_a_text_talks_about_is_quoted(template):
    assert sent(template, {"chat": CHAT}) == [user(template.replace("{chat}", QUOTED))]


@pytest.mark.parametrize(
    "value",
    [
        [{"role": "cook", "content": "Soup"}],
        [{"role": "user", "since": 2020}],
        [*CHAT, "and more"],
        ["a", "b"],
        [],
        None,
    ],
)
def test_other_lists_stay_json(value):
    assert sent("{rows}\nCount.", {"rows": value}) == [
        user(json.dumps(value, ensure_ascii=False) + "\nCount.")
    ]


@pytest.mark.parametrize("empty", [[], "[]", None])
def test_an_empty_history_adds_nothing(empty):
    assert sent("{history}\n{q}", {"history": empty, "q": "Why?"}) == [user("Why?")]


def test_a_logged_conversation_loses_what_servers_refuse():
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    logged = [
        {"role": "system", "content": "You sell hats."},
        {"role": "Human", "content": "Hi", "at": "09:00", "name": None},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": {"hats": 2}, "tool_call_id": "c"},
    ]
    assert sent("{log.messages}", {"log": {"messages": logged}}, system="Be brief.") == [
        {"role": "system", "content": "Be brief.\n\nYou sell hats."},
        user("Hi"),
        logged[2],
        {"role": "tool", "content": '{"hats": 2}', "tool_call_id": "c"},
    ]


@pytest.mark.parametrize(
    "name", ["json.csv", "pandas.csv", "g.xlsx", "g.jsonl", "g.yaml", "g.parquet", "frame"]
)
def test_from_a_golden_file(name):
    frame = pd.DataFrame({"messages": [CHAT], "expected": ["x"]})
    as_json = frame.assign(messages=QUOTED)
    as_json.to_csv("json.csv", index=False)
    frame.to_csv("pandas.csv", index=False)
    frame.to_json("g.jsonl", orient="records", lines=True)
    Path("g.yaml").write_text(f"- messages: {QUOTED}\n  expected: x\n", "utf-8")
    if name == "g.xlsx":
        as_json.to_excel(name, index=False)
    if name in ("g.parquet", "frame"):
        frame.to_parquet("g.parquet")
    model = hl.testing.ScriptedModel("x")
    golden = pd.read_parquet("g.parquet") if name == "frame" else name
    measure(hl.Step("s", hl.Prompt("{messages}")), golden, model=model)
    assert model.calls[0].request["messages"] == CHAT


def test_a_line_break_may_be_typed_in_a_cell():
    assert sent("{messages}", {"messages": '[{"role": "user", "content": "a\nb"}]'}) == [user("a\nb")]


def test_a_conversation_that_is_cut_off_is_refused():
    with pytest.raises(hl.InputError, match=r"\{messages\} cannot be filled in: .* cut off"):
        sent("{messages}", {"messages": QUOTED[:-9]})


def test_text_that_a_model_wrote_never_becomes_turns():
    model = hl.testing.ScriptedModel(QUOTED)
    steps = [hl.Step("chat", hl.Prompt("Write a chat.")), hl.Step("rate", hl.Prompt("{chat}\nRate it."))]
    hl.run(hl.Pipeline(steps), {}, model=model)
    assert model.calls[1].request["messages"] == [user(f"{QUOTED}\nRate it.")]


def test_a_field_can_quote_a_conversation_or_shorten_it():
    fields = {"text": lambda inputs: json.dumps(inputs["chat"]), "last": lambda inputs: inputs["chat"][-2:]}
    assert sent("{text}", {"chat": CHAT}, fields=fields) == [user(json.dumps(CHAT))]
    assert sent("{last}", {"chat": CHAT}, fields=fields) == CHAT[-2:]


def test_a_judge_reads_the_conversation_and_does_not_join_it():
    model = hl.testing.ScriptedModel("Verdict: yes")
    step = hl.Step("s", lambda inputs: "Sorry.", grade=hl.graders.Judge("{chat}\nIs {output} polite?"))
    measure(step, [hl.Case("a", {"chat": CHAT}, None)], model=model)
    [question] = model.calls[0].request["messages"]
    assert question["content"].startswith(f"{QUOTED}\nIs Sorry. polite?")
