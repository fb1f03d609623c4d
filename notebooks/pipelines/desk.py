"""A support desk in plain Python on the Anthropic SDK. It knows nothing of harnesslab."""

import os
from pathlib import Path

import anthropic

from help_centre import ARTICLES, CRITIQUE, ROUTE, draft_prompt, with_feedback

MODEL = os.environ.get("DESK_MODEL", "SmolLM3-3B")
MOST_DRAFTS = 2
client = anthropic.Anthropic(
    base_url=os.environ.get("DESK_URL", "http://127.0.0.1:8080"),
    api_key=os.environ.get("DESK_API_KEY", "none"),
)


class NeedsHuman(Exception):
    """The ticket goes to a person."""


def ask(system: str, text: str, max_tokens: int) -> str:
    message = client.messages.create(
        model=MODEL, system=system, messages=[{"role": "user", "content": text}], max_tokens=max_tokens
    )
    return "".join(block.text for block in message.content if block.type == "text").strip()


def route(ticket: str) -> str:
    """Picks the team for a ticket."""
    words = ask(ROUTE, ticket, 5).lower().split()
    return words[0].strip(".:*") if words else ""


def draft(ticket: str, team: str, feedback: str = "") -> str:
    """Writes a reply from the team's help articles."""
    return ask(draft_prompt(team), with_feedback(ticket, feedback), 90)


def critique(ticket: str, reply: str) -> tuple[bool, str]:
    review = ask(CRITIQUE, f"Customer: {ticket}\nReply: {reply}", 30)
    return review.lstrip("*").upper().startswith("PASS"), review


def send(reply: str) -> None:
    with Path("outbox.txt").open("a", encoding="utf-8") as outbox:
        print(reply, file=outbox)


def handle(ticket: str) -> str:
    """Answers a support ticket from the help articles, or hands it to a person."""
    team, feedback = route(ticket), ""
    if team not in ARTICLES:
        raise NeedsHuman(f"no articles for {team!r}")
    for _ in range(MOST_DRAFTS):
        reply = draft(ticket, team, feedback)
        approved, feedback = critique(ticket, reply)
        if approved:
            send(reply)
            return reply
    raise NeedsHuman(feedback)
