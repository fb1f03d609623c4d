"""Two rival fixes for the invoices' step `match`: a new prompt, and a new check."""

import re
from collections.abc import Sequence
from dataclasses import replace

import harnesslab as hl
import invoices


def cited(inputs: invoices.Inputs) -> list[str]:
    return re.findall(r"PO-\d+", inputs["invoice"])


def cited_orders(inputs: invoices.Inputs) -> str:
    orders = dict(line.split(": ", 1) for line in inputs["orders"].splitlines())
    return "\n".join(f"- {orders.get(number, 'something else')} ({number})" for number in cited(inputs))


# It lists only the orders that the invoice cites, and has the model say what one is for before its number.
better_prompt = hl.Prompt(
    "Orders:\n{cited_orders}\nWhich order means the same as: {name}?",
    system="Copy the one order that fits the item.",
    examples=[
        (
            "Orders:\n- adhesive for wood (PO-5521)\n- claw hammer (PO-1180)\n"
            "Which order means the same as: Hammer?",
            "claw hammer (PO-1180)",
        )
    ],
    fields={"name": lambda inputs: inputs["item"].item, "cited_orders": cited_orders},
    parse=invoices.order_number,
    max_tokens=30,
)


def only_cited(output: list[str], inputs: invoices.Inputs) -> hl.Verdict:
    others = [number for number in output if number not in cited(inputs)]
    return hl.Verdict(not others, f"the invoice does not cite {', '.join(others)}.")


def none_twice(output: list[str], inputs: invoices.Inputs) -> hl.Verdict:
    twice = sorted({number for number in output if output.count(number) > 1})
    return hl.Verdict(not twice, f"{', '.join(twice)} was given for two items, and only one is right.")


def nothing_dropped(output: list[str], inputs: invoices.Inputs) -> hl.Verdict:
    return hl.Verdict(len(output) == len(inputs["extract"].lines), "every line needs an order.")


candidates = {check.__name__: check for check in (only_cited, none_twice, nothing_dropped)}


def _with_match(step: hl.Step) -> hl.Pipeline:
    steps = [step if other.name == "match" else other for other in invoices.steps]
    return hl.Pipeline(steps, results=invoices.pipeline.results)


with_better_prompt = _with_match(replace(invoices.match, run=better_prompt))


def with_checks(names: Sequence[str]) -> hl.Pipeline:
    """Those candidates on top of today's check, which has to stay: no entry may name an unknown order."""
    added = [candidates[name] for name in names if name in candidates]
    return _with_match(replace(invoices.match, check=hl.checks.all_of(invoices.known_orders, *added)))


def for_match_alone(cases: Sequence[hl.Case]) -> list[hl.Case]:
    """The cases with their golden lines as an input, so that no call is spent on extracting them."""
    lines = (invoices.Lines.model_validate(case.expected["extract"]) for case in cases)
    return [
        replace(case, inputs={**case.inputs, "extract": extracted})
        for case, extracted in zip(cases, lines, strict=True)
    ]
