"""Contract review in eight fixed phases, ending in a Word file.

Inputs: the `contract`, and in an experiment the user's `answers`. The supervisor's phases are
`classify` and `playbook`. The three narrow ones see a few lines each, and can use a cheaper model.
"""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

from pydantic import BaseModel

import harnesslab as hl
from contract_desk import Desk, ask_person, rules, write_review
from harnesslab.models.base import Model
from harnesslab.tools import ToolLoop, Trace, max_turns

Inputs = Mapping[str, Any]
Clause = dict[str, Any]
SUPERVISOR, NARROW = ("classify", "playbook"), ("clauses", "risk", "redline")
FOLDER = Path("reports/reviews")


def numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


# 1. Get the text, and verify that it is whole.


def paragraphs(inputs: Inputs) -> list[str]:
    lines = [line.strip() for line in inputs["contract"].splitlines()]
    return [line for line in lines if line and not line.startswith("Signed")]


def is_whole(output: list[str], inputs: Inputs) -> hl.Verdict:
    is_numbered = all(line.startswith(f"{n}. ") for n, line in enumerate(output[1:], start=1))
    is_signed = "\nSigned" in inputs["contract"]
    return hl.Verdict(
        len(output) > 1 and is_numbered and is_signed, "a clause or the end is missing", fatal=True
    )


text = hl.Step("text", paragraphs, check=is_whole)


# 2. Classify the contract.


class Kind(BaseModel):
    kind: Literal["services", "software", "goods"]


classify = hl.Step(
    "classify",
    hl.Prompt(
        "{opening}",
        system="Is this contract for services, software or goods? Answer in JSON.",
        examples=[
            ("Oak Ltd ships bricks to Pine plc.", {"kind": "goods"}),
            ("Oak Ltd will guard the site of Pine plc.", {"kind": "services"}),
            ("Oak Ltd gives Pine plc access to its app.", {"kind": "software"}),
        ],
        fields={"opening": lambda inputs: inputs["text"][0]},
        output=Kind,
        max_tokens=12,
    ),
    retries=1,
)


# 3. Ask the user.


def side_and_deadline(inputs: Inputs) -> dict[str, str]:
    side = ask_person(inputs, "side", "Are we the customer or the supplier?")
    deadline = date.fromisoformat(ask_person(inputs, "deadline", "When is the answer due? (YYYY-MM-DD)"))
    return {"side": side, "deadline": deadline.isoformat()}


def has_a_playbook(output: Mapping[str, str], inputs: Inputs) -> hl.Verdict:
    return hl.Verdict(output["side"] in ("customer", "supplier"), "the side is customer or supplier")


ask = hl.Step("ask", side_and_deadline, check=has_a_playbook, retries=1)


# 4. Look up the playbook, with tools.

LOOK_UP = hl.Prompt(
    "Open the playbook for the {side}.",
    system="You look things up in a law firm's files.",
    examples=[
        ("Open the playbook for the tenant.", "list_files()"),
        ("landlord.md, tenant.md", 'read("tenant.md")'),
        ("# Playbook: when we are the tenant", "DONE"),
    ],
    fields={"side": lambda inputs: inputs["ask"]["side"]},
    max_tokens=16,
)


def playbooks_read(trace: Trace) -> list[str]:
    return [
        call.arguments["name"]
        for call in trace.calls
        if call.tool == "read" and rules(call.arguments.get("name", ""))
    ]


def look_up(inputs: Inputs, context: hl.Context, folder: Path = FOLDER) -> str:
    desk = Desk(inputs, folder)
    loop = ToolLoop(
        LOOK_UP,
        [desk.list_files, desk.search, desk.read, desk.ask_lawyer],
        guardrails=[max_turns(5), lambda trace: "it has a playbook" if playbooks_read(trace) else None],
        after_tool=[desk.shorten],
        native=False,
    )
    return next(iter(playbooks_read(loop(inputs, context))), "")


playbook = hl.Step(
    "playbook",
    look_up,
    check=lambda output, inputs: hl.Verdict(bool(output), "no playbook was opened."),
    retries=1,
)


# 5. Find the clauses, in chunks.

FIND = hl.Prompt(
    "{chunk}",
    system="Give each clause its topic: payment, notice, warranty or other. Answer in JSON.",
    examples=[
        (
            "6. Faults are repaired for 9 months.\n7. Headings have no effect.\n8. Fees are due in 20 days.\n"
            "9. We may cancel with 10 days' warning.",
            {"6": "warranty", "7": "other", "8": "payment", "9": "notice"},
        )
    ],
    max_tokens=100,
)


def find_clauses(inputs: Inputs, context: hl.Context) -> list[Clause]:
    chunk = dict(line.split(". ", 1) for line in inputs["items"] if re.match(r"\d+\. ", line))
    lines = "\n".join(f"{number}. {words}" for number, words in chunk.items())
    topics = json.loads(context.model.ask(**FIND.request({"chunk": lines})))
    found = [
        {"number": int(number), "topic": topics[number], "text": words} for number, words in chunk.items()
    ]
    return [clause for clause in found if clause["topic"] != "other"]


def have_terms(output: list[Clause], inputs: Inputs) -> hl.Verdict:
    known = rules(inputs["playbook"])
    fits = all(one["topic"] in known and known[one["topic"]].unit in one["text"] for one in output)
    return hl.Verdict(fits, "a clause does not fit its topic")


clauses = hl.Step("clauses", find_clauses, each="text", batch=8, check=have_terms, retries=1)


# 6. Assess each clause's risk, in a call of its own.

QUESTION = "Clause: {clause}\nIs the period in the clause {rule}?"
ASSESS = hl.Prompt(
    QUESTION,
    system="Compare the numbers, then answer yes or no.",
    examples=[
        (QUESTION.format(clause=clause, rule=rule), answer)
        for clause, rule, answer in [
            ("Fees are due in 20 days.", "at least 40 days", "20 < 40, so no"),
            ("Faults are repaired for 9 months.", "at most 18 months", "9 < 18, so yes"),
            ("We may cancel in 70 days.", "at most 50 days", "70 > 50, so no"),
            ("Fees are due in 80 days.", "at least 25 days", "80 > 25, so yes"),
        ]
    ],
    max_tokens=16,
)


def beside_its_rule(inputs: Inputs) -> dict[str, str]:
    return {"clause": inputs["item"]["text"], "rule": str(rules(inputs["playbook"])[inputs["item"]["topic"]])}


def assess(inputs: Inputs, context: hl.Context) -> Clause:
    [answer] = re.findall(
        r"\b(yes|no)\b", context.model.ask(**ASSESS.request(beside_its_rule(inputs))).lower()
    )
    return {**inputs["item"], "risky": answer == "no"}


risk = hl.Step("risk", assess, each="clauses", retries=1)


# 7. Draft the redlines. Each is validated against the playbook, and drafted again if it fails.

DRAFT = hl.Prompt(
    "Clause: {clause}\nRule: {rule}",
    system="Change the number in the clause to the number in the rule.",
    examples=[("Clause: Fees are due in 20 days.\nRule: at least 40 days", "Fees are due in 40 days.")],
    max_tokens=24,
)


def draft(inputs: Inputs, context: hl.Context) -> str | None:
    if not inputs["item"]["risky"]:
        return None
    return context.model.ask(**DRAFT.request(beside_its_rule(inputs), context.feedback)).strip()


def within_the_playbook(output: list[str | None], inputs: Inputs) -> hl.Verdict:
    for clause, new in zip(inputs["risk"], output, strict=True):
        rule = rules(inputs["playbook"])[clause["topic"]]
        if new is not None and not (len(numbers(new)) == 1 and rule.allows(numbers(new)[0])):
            return hl.Verdict(False, "the clause must have one number, and it must keep to the rule.")
    return hl.Verdict(True)


def same_redline(new: object, wanted: object) -> bool:
    """The playbook's number, in nearly the clause's own words."""
    if not (isinstance(new, str) and isinstance(wanted, str)):
        return new == wanted
    return numbers(new) == numbers(wanted) and SequenceMatcher(None, new, wanted).ratio() >= 0.8


def same_redlines(output: list[str | None], expected: list[str | None]) -> bool:
    return len(output) == len(expected) and all(map(same_redline, output, expected))


redline = hl.Step("redline", draft, each="risk", check=within_the_playbook, grade=same_redlines, retries=2)


# 8. Code writes the summary into the firm's template.


def review(inputs: Inputs, file: IO[bytes]) -> dict[str, Any]:
    drafted = zip(inputs["risk"], inputs["redline"], strict=True)
    changes = [(clause["number"], clause["text"], new) for clause, new in drafted if new]
    return write_review(file, {"kind": inputs["classify"].kind, **inputs["ask"]}, changes)


def save_review(inputs: Inputs, context: hl.Context, folder: Path = FOLDER) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    with (path := folder / f"review-{context.key[:8]}.docx").open("w+b") as file:
        return review(inputs, file) | {"file": str(path)}


def same_review(output: Mapping[str, Any], expected: Mapping[str, Any]) -> bool:
    found, wanted = output.get("redlines"), expected["redlines"]
    return (
        all(output.get(name) == expected[name] for name in ("kind", "side", "deadline"))
        and isinstance(found, dict)
        and all(
            same_redline(found.get(number), wanted.get(number)) for number in found.keys() | wanted.keys()
        )
    )


summary = hl.Step(
    "summary",
    save_review,
    grade=same_review,
    side_effects=True,
    double=lambda inputs: review(inputs, io.BytesIO()),
)


def harness(narrow_model: Model | None = None, folder: Path = FOLDER) -> hl.Pipeline:
    """The eight phases. Their files go to `folder`."""
    narrow = [replace(step, model=narrow_model) for step in (clauses, risk, redline)]
    looks_up = replace(playbook, run=partial(look_up, folder=folder))
    writes = replace(summary, run=partial(save_review, folder=folder))
    return hl.Pipeline([text, classify, ask, looks_up, *narrow, writes], results=["summary"])


pipeline = harness()
