"""All that it takes to measure desk.py."""

import re

import desk
import harnesslab as hl


def cited(reply: str) -> set[str]:
    return set(re.findall(r"\b[ABT]\d\b", reply))


def cites_the_same_article(reply: str, expected: str) -> bool:
    return cited(reply) == cited(expected)


pipeline = hl.observe(
    desk.handle,
    steps=[desk.route, desk.draft],
    checks={"draft": desk.critique},
    grade={"draft": cites_the_same_article},
    escalates_on=desk.NeedsHuman,
    doubles={desk.send: lambda reply: None},
)
