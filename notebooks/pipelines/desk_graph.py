"""The same support desk in LangGraph. It knows nothing of harnesslab either."""

import os
from pathlib import Path
from typing import Any, TypedDict

from langchain_anthropic import ChatAnthropic
from langgraph.graph import START, StateGraph

from help_centre import ARTICLES, CRITIQUE, ROUTE, draft_prompt, with_feedback

MOST_DRAFTS = 2
model = ChatAnthropic(  # type: ignore[call-arg]
    model=os.environ.get("DESK_MODEL", "SmolLM3-3B"),
    base_url=os.environ.get("DESK_URL", "http://127.0.0.1:8080"),
    api_key=os.environ.get("DESK_API_KEY", "none"),  # type: ignore[arg-type]
)


class Ticket(TypedDict):
    ticket: str
    team: str
    reply: str
    drafts: int
    approved: bool
    feedback: str


def ask(system: str, text: str, max_tokens: int) -> str:
    return model.invoke([("system", system), ("user", text)], max_tokens=max_tokens).text.strip()


def route(state: Ticket) -> dict[str, Any]:
    words = ask(ROUTE, state["ticket"], 5).lower().split()
    return {"team": words[0].strip(".:*") if words else ""}


def draft(state: Ticket) -> dict[str, Any]:
    text = with_feedback(state["ticket"], state.get("feedback", ""))
    return {"reply": ask(draft_prompt(state["team"]), text, 90), "drafts": state.get("drafts", 0) + 1}


def critique(state: Ticket) -> dict[str, Any]:
    review = ask(CRITIQUE, f"Customer: {state['ticket']}\nReply: {state['reply']}", 30)
    return {"approved": review.lstrip("*").upper().startswith("PASS"), "feedback": review}


def send(state: Ticket) -> None:
    with Path("outbox.txt").open("a", encoding="utf-8") as outbox:
        print(state["reply"], file=outbox)


def hand_off(state: Ticket) -> dict[str, Any]:
    return {"reply": "A colleague will write to you today."}


def after_route(state: Ticket) -> str:
    return "draft" if state["team"] in ARTICLES else "hand_off"


def after_critique(state: Ticket) -> str:
    if state["approved"]:
        return "send"
    return "draft" if state["drafts"] < MOST_DRAFTS else "hand_off"


builder = StateGraph(Ticket)
for node in (route, draft, critique, send, hand_off):
    builder.add_node(node)
builder.add_edge(START, "route")
builder.add_conditional_edges("route", after_route)
builder.add_edge("draft", "critique")
builder.add_conditional_edges("critique", after_critique)
graph = builder.compile()
