"""One desk in plain Python, in LangGraph and as a Pipeline, on a scripted model with planted faults."""

import importlib
import re
import sys
from collections import Counter
from pathlib import Path

import pytest

import harnesslab as hl
import help_centre
from harnesslab.analysis.steps.step import RATES
from support import Server, measure

pytestmark = pytest.mark.slow
# How many tickets have each fault: the route, the first draft, its review, the second draft, its review.
PLANTED = {
    "billing right pass": 20,
    "billing right fail right pass": 2,
    "billing wrong pass": 3,
    "billing wrong fail right pass": 4,
    "billing wrong fail wrong pass": 1,
    "billing wrong fail wrong fail": 2,
    "technical right pass": 3,
    "legal right pass": 1,
}
CASES = [
    hl.Case(
        f"{plan} {n}", {"ticket": f"{plan} #{n}"}, {"route": "billing", "draft": "Ask for a refund. [B1]"}
    )
    for plan, count in PLANTED.items()
    for n in range(count)
] + [
    hl.Case(f"court {n}", {"ticket": f"{plan} right pass #court{n}"}, {"route": "legal", "*": hl.ESCALATE})
    for n, plan in enumerate(["legal", "legal", "legal", "billing"])
]


def scripted(body):
    system, text = str(body["system"]), body["messages"][0]["content"]
    plan = re.search(r"(\w+ (?:\w+ )+)#", text)[1].split()
    if "You sort" in system:
        answer = plan[0]
    elif "You review" in system:
        is_right_desk = "[T" not in text
        answer = plan[4 if "again" in text else 2].upper() if is_right_desk else "PASS"
    elif "[B1]" not in system:
        answer = "Restart it. [T1]"
    else:
        is_second = "rejected" in text
        code = "B1" if plan[3 if is_second else 1] == "right" else "B2"
        answer = f"Here it is{' again' * is_second}. [{code}]"
    content, usage = [{"type": "text", "text": answer}], {"input_tokens": 10, "output_tokens": 2}
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": content,
        "usage": usage,
    }


def as_steps(desk, grade):
    def draft(inputs, context):
        return desk.draft(inputs["ticket"], inputs["route"], context.feedback or "")

    def review(reply, inputs):
        return hl.Verdict(*desk.critique(inputs["ticket"], reply))

    def hand_off(inputs):
        raise desk.NeedsHuman

    def has_articles(inputs):
        return inputs["route"] in help_centre.ARTICLES

    def route(inputs):
        return desk.route(inputs["ticket"])

    return hl.Pipeline(
        [
            hl.Step("route", route),
            hl.Step("draft", draft, check=review, grade=grade, retries=1, when=has_articles),
            hl.Step(
                "result", hand_off, when=lambda inputs: not has_articles(inputs), escalates_on=desk.NeedsHuman
            ),
        ]
    )


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    server, folder = Server(), tmp_path_factory.mktemp("desk")
    server.answer = scripted
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DESK_URL", server.url.removesuffix("/v1"))
        patch.chdir(folder)
        names = ("desk", "desk_graph", "desk_observed")
        for name in names:
            patch.delitem(sys.modules, name, raising=False)
        desk, graph, observed = map(importlib.import_module, names)
        grade = observed.cites_the_same_article
        apps = {
            "plain": observed.pipeline,
            "graph": hl.observe(
                graph.graph,
                checks={"draft": "critique"},
                grade={"draft": grade},
                escalates_on="hand_off",
                doubles={graph.send: lambda state: None},
            ),
            "steps": as_steps(desk, grade),
        }
        results, calls = {}, Counter()
        for name, app in apps.items():
            sent = len(server.requests)
            results[name] = hl.compose(measure(app, CASES, store=f"{name}.sqlite"))
            calls[name] = len(server.requests) - sent
        assert not Path("outbox.txt").exists()
        yield results, calls
        for name in names:
            del sys.modules[name]
    server.close()


@pytest.mark.parametrize("way", ["plain", "graph"])
def test_the_planted_rates_are_found(measured, way):
    task = measured[0][way]
    route, draft = task["route"], task["draft"]
    assert (route.accuracy.count, route.accuracy.total) == (35, 40)
    assert (draft.accuracy.count, draft.accuracy.total) == (26, 36)
    assert (draft.recall.count, draft.recall.total) == (7, 10)
    assert (draft.false_alarm.count, draft.false_alarm.total) == (2, 26)
    assert (draft.retry_accuracy.count, draft.retry_accuracy.total) == (4, 7)
    assert [40 * each.value for each in (task.correct, task.silent_wrong, task.escalated)] == pytest.approx(
        [29, 8, 3]
    )
    assert task.rightly_escalated.value == pytest.approx(3 / 40)
    assert route.impact.value == pytest.approx(5 / 40)


@pytest.mark.parametrize("way", ["plain", "graph"])
def test_the_results_are_those_of_the_same_pipeline_in_steps(measured, way):
    (task, steps), calls = (measured[0][name] for name in (way, "steps")), measured[1]

    def numbers(task):
        estimates = [task.correct, task.silent_wrong, task.escalated, task.calls, task.predicted.correct]
        for step in (task["route"], task["draft"]):
            estimates += [getattr(step, name) for name in (*RATES, "impact", "survived", "reached")]
        estimates += [task.what_if("draft", recall=1).silent_wrong, task.best_case]
        return [estimate and estimate.value for estimate in estimates]

    assert numbers(task) == pytest.approx(numbers(steps))
    assert (task.correct.low, task.correct.high) == (steps.correct.low, steps.correct.high)
    assert task.rank_fixes()[0].step == steps.rank_fixes()[0].step
    assert calls[way] <= calls["steps"]
