"""Compiled LangGraphs as observed code."""

import operator
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

import harnesslab as hl
from support import measure

WORDS = [f"word{n}" for n in range(20)]
CASES = [hl.Case(w, {"text": w}, {"shout": w.upper(), "wrap": f"<{w.upper()}>"}) for w in WORDS]


class State(TypedDict, total=False):
    text: str
    loud: str
    why: str
    wrapped: str
    tries: int
    grade: str
    words: list[str]
    louds: Annotated[list[str], operator.add]


def loud(text):
    return "?" if text.endswith("0") else text.upper()


def shout(state):
    return {"why": "it asked for it", "loud": loud(state["text"]), "tries": state.get("tries", 0) + 1}


def wrap(state):
    return {**state, "wrapped": "<>" if state["loud"] == "WORD1" else f"<{state['loud']}>"}


def chain(*nodes, schema=State, **options):
    builder = StateGraph(schema).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile(**options)


def counts(*estimates):
    """A task's outcome has no count of its own, and gets that of the first estimate's cases."""
    cases = max(estimate.total or 0 for estimate in estimates) or len(CASES)
    return [
        (each.count, each.total) if each.total else (round(each.value * cases, 9), cases)
        for each in estimates
    ]


def task_of(graph, cases=CASES, **options):
    return hl.compose(measure(hl.observe(graph, **options), cases, concurrency=1 if cases is CASES else 8))


def test_its_nodes_are_the_steps_and_it_is_left_as_it_was():
    graph = chain(shout, wrap, checkpointer=(saver := InMemorySaver()))
    nodes = {name: node.bound for name, node in graph.nodes.items()}
    cases = [hl.Case(c.id, c.inputs, c.expected | {"shout": {"loud": c.expected["shout"]}}) for c in CASES]
    task = task_of(graph, cases)
    assert counts(task["shout"].accuracy, task["wrap"].accuracy, task.correct) == [
        (18, 20),
        (19, 20),
        (17, 20),
    ]
    assert (task.results, task["shout"].impact.value) == (["wrap"], pytest.approx(0.1))
    assert nodes == {name: node.bound for name, node in graph.nodes.items()} and not list(saver.list(None))


@pytest.mark.parametrize("seed", range(3))
def test_a_single_answer_finds_its_key_whichever_case_comes_first(seed):
    cases = [CASES[0], CASES[10], CASES[2]]
    task = hl.compose(measure(hl.observe(chain(shout, wrap)), cases, seed=seed, concurrency=1))
    assert counts(task["shout"].accuracy, task["wrap"].accuracy) == [(1, 3), (3, 3)]


@pytest.mark.parametrize(
    "columns", ["expected", "expected.result", "expected.wrapped", "expected.result.wrapped"]
)
def test_the_final_state_decides_the_task(columns):
    Path("g.csv").write_text(f"text,{columns}\n" + "".join(f"{w},<{w.upper()}>\n" for w in WORDS))
    task = task_of(chain(shout, wrap), "g.csv")
    assert (task.results, counts(task.correct)) == (["result"], [(17, 20)])


def test_a_key_that_cannot_be_told_is_asked_for():
    with pytest.raises(hl.InputError, match=r"expected\.shout\.\w+"):
        cases = [hl.Case(w, {"text": w}, {"shout": "a loud word"}) for w in WORDS]
        task_of(chain(shout, wrap), cases, grade={"shout": lambda output, expected: output.isupper()})


def test_a_cycle_with_a_node_as_the_check():
    def retrying(state):
        return shout(state) | ({"loud": "WORD0"} if state["text"] == "word0" and state.get("tries") else {})

    async def review(state):
        return {"grade": "fail" if state["loud"] == "?" else "pass"}

    def ask_a_person(state):
        interrupt("help")

    builder = (
        StateGraph(State).add_sequence([("shout", retrying), review]).add_node(wrap).add_node(ask_a_person)
    )
    builder.add_edge(START, "shout").add_conditional_edges(
        "review", lambda s: "wrap" if s["grade"] == "pass" else "shout" if s["tries"] < 2 else "ask_a_person"
    )
    task = task_of(builder.compile(), checks={"shout": review})
    step = task["shout"]
    assert counts(step.recall, step.retry_accuracy, task["wrap"].accuracy, task.correct, task.escalated) == [
        (2, 2),
        (1, 2),
        (19, 20),
        (18, 20),
        (1, 20),
    ]


def test_a_pause_before_a_node_is_a_hand_off():
    cases = [hl.Case("a", {"text": "a"}, hl.ESCALATE), CASES[2]]
    task = task_of(chain(shout, wrap, interrupt_before=["wrap"]), cases)
    assert (task.rightly_escalated.value, task.escalated.value) == (0.5, 0.5)


def test_parallel_nodes_are_both_results():
    def beside(state):
        return {"wrapped": wrap({"loud": state["text"].upper()})["wrapped"]}

    builder = StateGraph(State).add_node(shout).add_node("wrap", beside)
    task = task_of(builder.add_edge(START, "shout").add_edge(START, "wrap").compile())
    assert (task.results, counts(task.correct, task["wrap"].accuracy)) == (
        ["shout", "wrap"],
        [(17, 20), (19, 20)],
    )


@pytest.mark.parametrize("key", ["louds", None])
def test_send_fans_out(key):
    def each(state):
        return {"louds": [loud(state["text"])]}

    def join(state):
        return {"wrapped": " ".join(state["louds"])}

    builder = StateGraph(State).add_sequence([each, join])
    builder.add_conditional_edges(START, lambda state: [Send("each", {"text": w}) for w in state["words"]])
    lists = [[w.upper() for w in WORDS[n : n + 3]] for n in range(10)]
    cases = [
        hl.Case(
            n, {"words": WORDS[n : n + 3]}, {"each": {key: louds} if key else louds, "join": " ".join(louds)}
        )
        for n, louds in enumerate(lists)
    ]
    task = task_of(builder.compile(), cases)
    assert counts(task["each"].accuracy, task["join"].accuracy, task.correct) == [(7, 10), (10, 10), (7, 10)]


def test_a_command_routes_by_the_golden_answer():
    def route(state):
        team = "tech" if state["text"].endswith("0") else "billing"
        return Command(update={"grade": team}, goto=team)

    builder = StateGraph(State).add_node(route).add_edge(START, "route")
    for name in ("billing", "tech"):
        builder.add_node(name, lambda state, name=name: {"wrapped": f"from {name}"}).add_edge(name, END)
    cases = [hl.Case(w, {"text": w}, {"route": "billing", "billing": "from billing"}) for w in WORDS]
    task = task_of(builder.compile(), cases)
    assert counts(task["route"].accuracy, task["billing"].accuracy, task.correct) == [
        (18, 20),
        (20, 20),
        (18, 20),
    ]


def test_a_conversation_is_graded_by_its_last_message():
    def first(state):
        return {"messages": [AIMessage(loud(state["messages"][-1].content))]}

    def second(state):
        return {"messages": AIMessage(wrap({"loud": state["messages"][-1].content})["wrapped"])}

    cases = [hl.Case(c.id, {"messages": c.id}, c.expected | {"result": c.expected["wrap"]}) for c in CASES]
    task = task_of(chain(("shout", first), ("wrap", second), schema=MessagesState), cases)
    assert counts(task["shout"].accuracy, task["wrap"].accuracy, task.correct) == [
        (18, 20),
        (19, 20),
        (17, 20),
    ]


def test_an_agents_tool_calls_lead_up_to_its_answer_and_a_double_replaces_its_tools():
    def refund(order: str):
        """Pays back."""
        raise SystemError("A customer was paid.")

    def agent(state):
        if len(state["messages"]) == 1:
            return {
                "messages": AIMessage("", tool_calls=[{"name": "refund", "args": {"order": "1"}, "id": "c"}])
            }
        return {"messages": AIMessage(loud(state["messages"][0].content))}

    builder = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode([refund]))
    graph = (
        builder.add_edge(START, "agent")
        .add_edge("tools", "agent")
        .add_conditional_edges("agent", tools_condition)
    )
    doubles = {"tools": lambda state: {"messages": ToolMessage("done", tool_call_id="c")}}
    task = task_of(
        graph.compile(), [hl.Case(w, {"messages": w}, {"agent": w.upper()}) for w in WORDS], doubles=doubles
    )
    assert counts(task["agent"].accuracy, task.correct) == [(18, 20), (18, 20)]


def test_a_state_that_is_a_pydantic_model():
    class Model(BaseModel):
        text: str
        loud: str = ""
        wrapped: str = ""

    def first(state):
        state.loud = loud(state.text)
        return state

    task = task_of(chain(("shout", first), ("wrap", lambda state: wrap(dict(state))), schema=Model))
    assert counts(task["shout"].accuracy, task["wrap"].accuracy, task.correct) == [
        (18, 20),
        (19, 20),
        (17, 20),
    ]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: hl.observe(StateGraph(State)), r"\.compile"),
        (lambda: hl.observe(chain(shout, wrap), checks={"shout": "warp"}), "Did you mean 'wrap'"),
        (
            lambda: measure(hl.observe(chain(shout)), [hl.Case("a", {"ticket": "a"}, "A")]),
            "key of the graph's state",
        ),
    ],
)
def test_a_mistake_in_naming_says_what_there_is(make, cause):
    with pytest.raises(hl.InputError, match=cause):
        make()
