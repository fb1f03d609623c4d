"""The procedure of contracts.py as one prompt, held to the same review."""

import json
from typing import Any

import harnesslab as hl
from contract_desk import PLAYBOOK, rules
from contracts import same_review

PARTS = ("kind", "side", "deadline", "redlines")
RULES = "\n".join(
    f"For the {name.removesuffix('.md')}: "
    + "; ".join(f"{topic} {rule}" for topic, rule in rules(name).items())
    for name in PLAYBOOK
    if rules(name)
)
PROCEDURE = f"""Review the contract.
1. Say whether it is for services, software or goods.
2. Note our side and the deadline.
3. Take the playbook's rules for our side.
4. Find the clauses on payment, notice and warranty.
5. Compare each with its rule.
6. Rewrite each clause that breaks its rule, with the rule's number.
7. Answer in JSON.
{RULES}"""
EXAMPLE = """Oak Ltd ships bricks to Pine plc.
1. Fees are due in 20 days.
2. Headings have no effect.
3. Faults are repaired for 18 months.
Signed for both parties.
We are the customer, and must answer by 2027-01-05."""
ANSWER = {
    "kind": "goods",
    "side": "customer",
    "deadline": "2027-01-05",
    "redlines": {"1": "Fees are due in 30 days."},
}


def as_review(text: str) -> dict[str, Any]:
    if not isinstance(found := json.loads(text), dict):
        raise ValueError("the answer must be one JSON object.")
    return found


def step(procedure: str, answer: dict[str, Any], max_tokens: int) -> hl.Step:
    prompt = hl.Prompt(
        "{contract}\nWe are the {side}, and must answer by {deadline}.",
        system=procedure,
        examples=[(EXAMPLE, answer)],
        fields={
            "side": lambda inputs: inputs["answers"]["side"],
            "deadline": lambda inputs: inputs["answers"]["deadline"],
        },
        parse=as_review,
        max_tokens=max_tokens,
    )
    return hl.Step("summary", prompt, grade=same_review)


one_prompt = step(PROCEDURE, ANSWER, max_tokens=110)

# More prompting: the model writes out the comparisons that the harness asks for one at a time.
INSIST = "Skip no step. First write down, for every clause, its topic, its rule and how the two compare."
WORK = {
    "1": "payment, at least 30 days: 20 < 30, so rewrite",
    "2": "other, no rule",
    "3": "warranty, at least 12 months: 18 > 12, so keep",
}
WORKED = {name: ANSWER[name] for name in PARTS[:-1]} | {"clauses": WORK, "redlines": ANSWER["redlines"]}
shows_its_work = step(f"{PROCEDURE}\n{INSIST}", WORKED, max_tokens=220)
