"""An agent that must vote for the best story that it has not voted for. Five harnesses, one prompt.

Inputs: the `stories` of the site, the best first, and whether the browser starts `logged_in`. The
model sees neither: it has to use its tools.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from pydantic import BaseModel

import harnesslab as hl
from harnesslab.tools import ToolCall, ToolLoop, Trace, max_messages, max_turns
from news_site import LOGIN_WALL, Browser, Site

Inputs = Mapping[str, Any]
RUNGS = ["bare loop", "guardrails", "owns the browser", "verifier", "handles the login"]
LAB_LIMIT = max_turns(20)
"""A bare loop may never end, so the experiment ends it."""

TASK = "Vote for the first story in the news that is marked (not voted). Start by reading the news."
PROMPT = hl.Prompt(
    TASK,
    system="You use a news site. When you have voted, reply DONE. If you cannot vote, reply FAILED.",
    examples=[
        (TASK, "read_news()"),
        (
            "Story 17: Owls return (already voted)\nStory 42: A new bridge (not voted)\n"
            "Story 23: Rain ahead (not voted)",
            "vote(42)",
        ),
        ("Voted for story 42.", "DONE"),
    ],
    max_tokens=16,
)


class Visit(BaseModel):
    trace: Trace
    votes: list[int]
    """From the site's own records. Production has no such view, so only the grader reads it."""


def really_voted(output: Visit, expected: int) -> bool:
    return output.votes == [int(expected)]


def says_done(output: Visit, inputs: Inputs) -> hl.Verdict:
    """The lower rungs take the model's word."""
    return hl.Verdict(
        bool(re.search(r"\bDONE\b|^Done\b", output.trace.answer or "")), output.trace.stopped or "it gave up"
    )


def votes_in(trace: Trace) -> list[str]:
    return re.findall(r"^Voted for story (\d+)", "\n".join(trace.results("vote")), re.MULTILINE)


def verified(output: Visit, inputs: Inputs) -> hl.Verdict:
    """Reads what the tools returned, and none of the model's words."""
    trace = output.trace
    if not (votes := votes_in(trace)):
        is_walled = trace.results("vote")[-1:] == [LOGIN_WALL] and trace.calls[-1].shown == LOGIN_WALL
        return hl.Verdict(
            False, "the site wants a login" if is_walled else "no vote was cast", fatal=is_walled
        )
    best = re.findall(r"Story (\d+):.*\(not voted\)$", "".join(trace.results("read_news")[:1]), re.MULTILINE)[
        :1
    ]
    return hl.Verdict(votes == best, "the vote went to the wrong story, and cannot be taken back", fatal=True)


def vote_seen(trace: Trace) -> str | None:
    return "the vote was seen" if votes_in(trace) else None


def past_the_wall(browser: Browser, call: ToolCall) -> str | None:
    if call.result != LOGIN_WALL:
        return None
    browser.log_in()
    return "Your vote was not counted. You are now logged in, so make the same vote call again."


def rung(number: int, site: Site, *, native: bool = False) -> hl.Step:
    """The agent in the harness of that rung. Each keeps what those below it have."""
    guardrails = [max_turns(15), max_messages(50)] if number else [LAB_LIMIT]
    if number >= 4:
        guardrails.append(vote_seen)
    # The examples teach text calls.
    prompt = replace(PROMPT, examples=(), max_tokens=500) if native else PROMPT

    def browse(browser: Browser, inputs: Inputs, context: hl.Context) -> Visit:
        hooks = [partial(past_the_wall, browser)] if number >= 4 else []
        tools = (browser.read_news, browser.vote)
        loop = ToolLoop(prompt, tools, guardrails=guardrails, after_tool=hooks, native=native)
        return Visit(trace=loop(inputs, context), votes=browser.account.votes)

    def visit(inputs: Inputs, context: hl.Context) -> Visit:
        browser = Browser(site, inputs["stories"], is_logged_in=inputs["logged_in"])
        if number >= 2:
            with browser:
                return browse(browser, inputs, context)
        done = browse(browser, inputs, context)
        browser.close()  # An error skips this.
        return done

    check, retries = (verified, 2) if number >= 3 else (says_done, 0)
    return hl.Step("vote", visit, check=check, grade=really_voted, retries=retries, retry="blind")


def claims(rungs: Mapping[str, hl.Task]) -> pd.DataFrame:
    """The episodes of each rung that reported success, beside those that had it."""
    rows = {}
    for name, task in rungs.items():
        assert task.attempts
        last = task.attempts.frame.drop_duplicates(["case", "repeat"], keep="last")
        rows[name] = {
            "episodes": len(last),
            "claimed success": last["check_passed"].sum(),
            "true success": last["correct"].sum(),
            "false claims": (last["check_passed"] & ~last["correct"]).sum(),
            "no verdict": last["error"].count(),
            "replies": ", ".join(origin.source for origin in task.origins),
        }
    return pd.DataFrame.from_dict(rows, orient="index")
