"""A prompt's placeholders."""

from datetime import date

import pytest
from pydantic import BaseModel

import harnesslab as hl
from shortcuts import measured
from support import echo_cases, measure, said


@pytest.mark.parametrize(
    "template",
    ["$text", "%(text)s", "{text} {row['name']}", "{text} {{vars.name}}", "{text} {', '.join(name)}"],
)
def test_other_styles_of_placeholder_are_refused(template):
    with pytest.raises(hl.InputError, match="as it is typed"):
        measured(hl.Prompt(template))


Scripted = hl.testing.ScriptedModel


class Order(BaseModel):
    id: int
    _secret: str = "hidden"


INPUTS = {
    "text": "hi",
    "ticket_text": "late",
    "price": 1234.5,
    "cell": "12.5",
    "day": "2026-01-25",
    "due": date(2026, 2, 1),
    "order": {"id": 7, "_key": "k", "lines": [{"sku": "A"}, {"sku": "B"}], "note": "{text}"},
    "typed": Order(id=8),
    "as_json": '{"id": 9}',
    "meta.lang": "en",
    "Price (USD)": 3,
}


def sent(template, inputs=INPUTS, **options):
    model = Scripted("x")
    hl.run(hl.Step("s", hl.Prompt(template, **options)), inputs, model=model, id="t")
    return model.calls[0].request["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{order.id} {Order.ID} {typed.id} {as_json.id} {order._key} {due.year}", "7 7 8 9 k 2026"),
        (
            "{order[id]} {order['id']} {order.lines[1].sku} {order.lines.0.sku} {order.lines[-1]}",
            '7 7 B A {"sku": "B"}',
        ),
        ("${price:.2f} {price:,.0f} {cell:.2f} {order.id:03d} {cell:.0%}", "$1234.50 1,234 12.50 007 1250%"),
        ("{due:%d.%m.%Y} {day:%d/%m} {text!r} {text:>4}", "01.02.2026 25/01 'hi'   hi"),
        ("{{ text }} { text } {text } {{ order.id }} {{order.id}}", "hi hi hi 7 7"),
        (
            "{ticket text} {Ticket-Text} {{ ticket text }} { meta.lang } { Price (USD) }",
            "late late late en 3",
        ),
        ('{"a": {"b": {order.id}}}', '{"a": {"b": 7}}'),
        ("{order.note} {text}", "{text} hi"),
    ],
)
def test_placeholders_are_filled_in(template, filled):
    assert sent(template) == filled


@pytest.mark.parametrize(
    "literal",
    [
        '{"text": "x", "order": {"id": 1}} {{"price": 2}} {} {0} { }',
        r"\frac{1}{2} \includegraphics{fig.png} x^{n+1} \{ y \} \text{ and }",
        "const { text } = props; import { useState } from 'react'; `${user.name} ${text.length}`",
        "{price: 5} {price:1} {text: string} a {color:red} f() { return text } {billing|shipping} {a, b}",
        'print(f"{total:.2f}") <p>{{ heading }}</p> {your answer here} {text.__class__}',
    ],
)
def test_json_latex_and_code_need_no_escaping(literal):
    assert sent(literal + " {text} {{text}}") == literal + " hi {hi}"


@pytest.mark.parametrize(
    "template",
    [
        "{order.idd}",
        "{order.lines[5]}",
        "{ordr.id} {text}",
        "{prise:.2f} {text}",
        "{tiket text} {text}",
        "{{ question }}",
        "{ question }",
        "{{ text }} {{ language }}",
        "{text:.2f}",
        "{{ text | upper }}",
        "{text.upper()}",
        "{text[:100]}",
        "{len(text)}",
        "{price: .2f}",
        "{text.title}",
        "{typed._secret}",
        "{typed.__class__.__init__.__globals__}",
        "{typed[__dict__]}",
    ],
)
def test_a_placeholder_that_cannot_be_filled_is_refused(template):
    model = Scripted("x")
    with pytest.raises(hl.InputError, match=r"Prompt\(fields=\.\.\.\)"):
        measure(hl.Step("s", hl.Prompt(template)), [hl.Case("a", INPUTS, "x")], model=model)
    assert not model.calls


def test_a_computed_field_takes_a_format():
    assert sent("{double:.1f}", fields={"double": lambda inputs: 2 * inputs["price"]}) == "2469.0"


def test_a_judge_is_shown_a_field_of_the_expected_answer():
    judge = Scripted("yes")
    step = hl.Step(
        "s", lambda inputs: "Oslo", grade=hl.graders.Judge("Is {output} {expected.answer}?", model=judge)
    )
    measure(step, [hl.Case("a", {"text": "x"}, {"answer": "Bergen"})])
    assert "Is Oslo Bergen?" in said(judge.calls[0].request)


def test_a_field_of_an_earlier_output_is_filled_in_and_a_misspelt_one_is_refused_first():
    model = Scripted({"read": '{"id": 4}', "say": lambda call: said(call.request)})
    read = hl.Step("read", hl.Prompt("{text}", output=Order))
    with pytest.raises(hl.InputError, match="Did you mean 'id'"):
        hl.run(hl.Pipeline([read, hl.Step("say", hl.Prompt("{read.idd}"))]), {"text": "x"}, model=model)
    assert not model.calls
    pipeline = hl.Pipeline([read, hl.Step("say", hl.Prompt("No. {read.id}"))])
    assert hl.run(pipeline, {"text": "x"}, model=model).outputs["say"] == "No. 4"


def test_an_earlier_output_that_lacks_the_field_fails_its_task_only():
    read = hl.Step("read", lambda inputs: {"id": "word0"} if inputs["text"] == "word0" else {})
    pipeline = hl.Pipeline([read, hl.Step("say", hl.Prompt("{read.id}"))])
    attempts = measure(
        pipeline, echo_cases(2), model=Scripted(lambda call: said(call.request)), end_to_end=True
    )
    assert attempts.frame.query("step == 'say'")["correct"].tolist() == [True, False]


def test_a_field_that_one_case_lacks_is_refused_before_any_call(server):
    cases = [hl.Case(n, {"order": {"id": n} if n else {}}, "x") for n in range(30)]
    with pytest.raises(hl.InputError, match="case '0'"):
        measure(hl.Step("s", hl.Prompt("{order.id}")), cases, model=server.model())
    assert not server.requests


def test_a_step_is_not_blamed_for_a_field_that_a_golden_answer_lacks():
    steps = [hl.Step("order", lambda inputs: {"sum": 1}), hl.Step("s", hl.Prompt("{order.id}"))]
    with pytest.raises(hl.InputError, match="Step 's', case 'a'"):
        cases = [hl.Case("a", {"text": "x"}, {"order": {"sum": 1}, "s": "x"})]
        measure(hl.Pipeline(steps), cases, model=hl.testing.ScriptedModel("x"))
