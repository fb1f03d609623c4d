"""One step: which of ten kinds is this clause of a real contract? Input: `text`."""

import harnesslab as hl

KINDS = [
    "Anti-Assignment",
    "Audit Rights",
    "Cap On Liability",
    "Governing Law",
    "Insurance",
    "License Grant",
    "Non-Compete",
    "Notice Period To Terminate Renewal",
    "Renewal Term",
    "Termination For Convenience",
]


def as_kind(reply: str) -> str:
    said = reply.partition("\n")[0].strip(' ."')
    return next((kind for kind in KINDS if kind.lower() == said.lower()), said)


pipeline = hl.Step(
    "clause type",
    hl.Prompt(
        "Clause: {text}\nKind:",
        system=f"Name the kind of a contract's clause. Answer with one of: {', '.join(KINDS)}.",
        examples=[
            ("Clause: The buyer may inspect the seller's books once a year.\nKind:", "Audit Rights"),
            ("Clause: Neither party may transfer this deal without consent.\nKind:", "Anti-Assignment"),
        ],
        parse=as_kind,
        max_tokens=12,
    ),
    check=hl.checks.one_of(KINDS),
)
