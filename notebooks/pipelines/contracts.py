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
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any, Literal

from pydantic import BaseModel

import harnesslab as hl
from contract_desk import Desk, ask_person, rules, write_review
from harnesslab.tools import ToolLoop, Trace, max_turns

Inputs = Mapping[str, Any]
Clause = dict[str, Any]
SUPERVISOR, NARROW = ("classify", "playbook"), ("clauses", "risk", "redline")
FOLDER = Path("reports/reviews")


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def as_object(reply: str) -> dict[str, Any]:
    if not isinstance(data := json.loads(hl.checks.unfenced(reply)), dict):
        raise ValueError("the answer must be one JSON object.")
    return data


# 1. Get the text, and verify that it is whole.


SIGNED = re.compile(r"^Signed (?:for|by|on behalf)\b", re.MULTILINE)


def paragraphs(inputs: Inputs) -> list[str]:
    """The opening, and each numbered clause with its sub-clauses."""
    body = SIGNED.split(inputs["contract"])[0]
    return [" ".join(part.split()) for part in re.split(r"\n\s*(?=\d+\. )", body)]


def is_whole(output: list[str], inputs: Inputs) -> hl.Verdict:
    if len(output) < 2 or not all(line.startswith(f"{n}. ") for n, line in enumerate(output[1:], start=1)):
        return hl.Verdict(False, "the clauses are not numbered 1, 2, 3 with no gap", fatal=True)
    _, *after = SIGNED.split(inputs["contract"], maxsplit=1)
    is_signed = bool(after) and not re.search(r"\n\d+\. ", after[0])
    return hl.Verdict(is_signed, "it does not end with the signatures", fatal=True)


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
        max_tokens=50,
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


def is_our_playbook(output: str, inputs: Inputs) -> hl.Verdict:
    reason = f"{output} is for the other side." if output else "no playbook was opened."
    return hl.Verdict(output == f"{inputs['ask']['side']}.md", reason)


playbook = hl.Step("playbook", look_up, check=is_our_playbook, retries=1)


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
    parse=as_object,
    max_tokens=100,
)


def numbered(lines: list[str]) -> dict[str, str]:
    return dict(line.split(". ", 1) for line in lines if re.match(r"\d+\. ", line))


def find_clauses(inputs: Inputs, context: hl.Context) -> list[Clause]:
    chunk = numbered(inputs["items"])
    topics = context.ask(
        FIND, {"chunk": "\n".join(f"{number}. {clause}" for number, clause in chunk.items())}
    )
    faults = [
        {"number": int(number), "topic": str(topics[number]).lower(), "text": clause}
        for number, clause in chunk.items()
    ]
    return [clause for clause in faults if clause["topic"] != "other"]


def have_terms(output: list[Clause], inputs: Inputs) -> hl.Verdict:
    """Each clause states a period in its topic's unit, and none that states a period is left out."""
    known, by_number = rules(inputs["playbook"]), {clause["number"]: clause for clause in output}
    faults = {}
    for number, clause in enumerate(inputs["text"][1:], start=1):
        units = {rule.unit for rule in known.values() if rule.periods(clause)}
        if number not in by_number and units:
            faults[number] = f"clause {number} states a period, and has no topic"
        elif number in by_number and not (
            (rule := known.get(by_number[number]["topic"])) and rule.unit in units
        ):
            faults[number] = f"clause {number} does not fit its topic"
    return hl.Verdict(not faults, "; ".join(faults.values()), items=faults)


clauses = hl.Step("clauses", find_clauses, each="text", batch=8, check=have_terms, retries=1, retry="blind")


# 6. Assess each clause's risk, in a call of its own. In a real contract, code could not check this.


def yes_or_no(reply: str) -> bool:
    if len(said := {"yes", "no"} & set(words(reply))) != 1:
        raise ValueError("the answer must be yes or no.")
    return said == {"yes"}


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
    parse=yes_or_no,
    max_tokens=16,
)


def beside_its_rule(inputs: Inputs) -> dict[str, str]:
    return {"clause": inputs["item"]["text"], "rule": str(rules(inputs["playbook"])[inputs["item"]["topic"]])}


def assess(inputs: Inputs, context: hl.Context) -> Clause:
    return {**inputs["item"], "risky": not context.ask(ASSESS, beside_its_rule(inputs))}


risk = hl.Step("risk", assess, each="clauses", retries=1)


# 7. Draft the redlines. Each is validated against the playbook, and drafted again if it fails.

DRAFT = hl.Prompt(
    "Clause: {clause}\nRule: {rule}",
    system="Change the number in the clause to the number in the rule.",
    examples=[("Clause: Fees are due in 20 days.\nRule: at least 40 days", "Fees are due in 40 days.")],
    max_tokens=400,
)


def draft(inputs: Inputs, context: hl.Context) -> str | None:
    if not inputs["item"]["risky"]:
        return None
    return str(context.ask(DRAFT, beside_its_rule(inputs)))


def within_the_playbook(output: list[str | None], inputs: Inputs) -> hl.Verdict:
    """A redline is its clause word for word, but for periods that keep to the rule."""
    faults = {}
    for n, (clause, new) in enumerate(zip(inputs["risk"], output, strict=True)):
        rule = rules(inputs["playbook"])[clause["topic"]]
        if new is not None and words(rule.blanked(new)) != words(rule.blanked(clause["text"])):
            faults[n] = "change the number, and keep every other word."
        elif new is not None and not all(map(rule.allows, rule.periods(new))):
            faults[n] = f"the period must be {rule}."
    return hl.Verdict(not faults, " ".join(dict.fromkeys(faults.values())), items=faults)


def same_redline(new: object, wanted: object) -> bool:
    return words(new) == words(wanted) if isinstance(new, str) and isinstance(wanted, str) else new == wanted


def same_redlines(output: list[str | None], expected: list[str | None]) -> bool:
    return len(output) == len(expected) and all(map(same_redline, output, expected))


redline = hl.Step("redline", draft, each="risk", check=within_the_playbook, grade=same_redlines, retries=2)


# 8. Code writes the summary into the firm's template.


def review(inputs: Inputs, file: IO[bytes]) -> dict[str, Any]:
    drafted = zip(inputs["risk"], inputs["redline"], strict=True)
    changes = [
        (clause["number"], clause["text"], new)
        for clause, new in drafted
        if new and not same_redline(new, clause["text"])
    ]
    return write_review(file, {"kind": inputs["classify"].kind, **inputs["ask"]}, changes)


def save_review(inputs: Inputs, context: hl.Context, folder: Path = FOLDER) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    drafts = (folder / f"review-{context.key[:8]}-{number}.docx" for number in count(1))
    path = next(draft for draft in drafts if not draft.exists())  # A person may have edited an earlier one.
    with path.open("x+b") as file:
        return review(inputs, file) | {"file": str(path)}


def same_review(output: Mapping[str, Any], expected: Mapping[str, Any]) -> bool:
    given, wanted = output.get("redlines"), expected["redlines"]
    return (
        all(output.get(name) == expected[name] for name in ("kind", "side", "deadline"))
        and isinstance(given, dict)
        and all(
            same_redline(given.get(number), wanted.get(number)) for number in given.keys() | wanted.keys()
        )
    )


summary = hl.Step(
    "summary",
    save_review,
    grade=same_review,
    side_effects=True,
    double=lambda inputs: review(inputs, io.BytesIO()),
)


def harness(narrow_model: hl.Model | None = None, folder: Path = FOLDER) -> hl.Pipeline:
    """The eight phases. Their files go to `folder`."""
    narrow = [replace(step, model=narrow_model) for step in (clauses, risk, redline)]
    looks_up = replace(playbook, run=partial(look_up, folder=folder))
    writes = replace(summary, run=partial(save_review, folder=folder))
    return hl.Pipeline([text, classify, ask, looks_up, *narrow, writes], results=["summary"])


pipeline = harness()
