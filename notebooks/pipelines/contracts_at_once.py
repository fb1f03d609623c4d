"""The procedure of contracts.py as one prompt, held to the same review."""

from collections.abc import Collection
from typing import Any

import harnesslab as hl
from contract_desk import PLAYBOOK, rules
from contracts import Inputs, as_object, numbered, paragraphs, same_redline, same_review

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
EXAMPLES = {
    """Oak Ltd ships bricks to Pine plc.
1. Headings have no effect.
2. Faults are repaired for 18 months.
3. Fees are due in 20 days.
Signed for both parties.
We are the customer, and must answer by 2027-01-05.""": {
        "kind": "goods",
        "side": "customer",
        "deadline": "2027-01-05",
        "clauses": {
            "1": "other, no rule",
            "2": "warranty, at least 12 months: 18 > 12, so keep",
            "3": "payment, at least 30 days: 20 < 30, so rewrite",
        },
        "redlines": {"3": "Fees are due in 30 days."},
    },
    """Oak Ltd will guard the site of Pine plc.
1. We may cancel in 10 days.
2. Faults are repaired for 9 months.
3. No waiver is implied.
Signed for both parties.
We are the supplier, and must answer by 2027-02-11.""": {
        "kind": "services",
        "side": "supplier",
        "deadline": "2027-02-11",
        "clauses": {
            "1": "notice, at least 90 days: 10 < 90, so rewrite",
            "2": "warranty, at most 6 months: 9 > 6, so rewrite",
            "3": "other, no rule",
        },
        "redlines": {"1": "We may cancel in 90 days.", "2": "Faults are repaired for 6 months."},
    },
}


def step(procedure: str, parts: Collection[str]) -> hl.Step:
    prompt = hl.Prompt(
        "{contract}\nWe are the {side}, and must answer by {deadline}.",
        system=procedure,
        examples=[
            (text, {k: v for k, v in answer.items() if k in parts}) for text, answer in EXAMPLES.items()
        ],
        fields={
            "side": lambda inputs: inputs["answers"]["side"],
            "deadline": lambda inputs: inputs["answers"]["deadline"],
        },
        parse=as_object,
        max_tokens=1000,
    )

    def review(inputs: Inputs, context: hl.Context) -> dict[str, Any]:
        """A clause that is only copied is no redline."""
        answer: dict[str, Any] = context.ask(prompt, inputs)
        if isinstance(redlines := answer.get("redlines"), dict):
            clauses = numbered(paragraphs(inputs))
            answer["redlines"] = {
                n: new for n, new in redlines.items() if not same_redline(new, clauses.get(n))
            }
        return answer

    return hl.Step("summary", review, grade=same_review)


one_prompt = step(PROCEDURE, PARTS)

# More prompting: the model writes out the comparisons that the harness asks for one at a time.
INSIST = "Skip no step. First write down, for every clause, its topic, its rule and how the two compare."
shows_its_work = step(f"{PROCEDURE}\n{INSIST}", [*PARTS, "clauses"])
