"""What becomes of mistakes: the counted headline, its bridge, each step's impact, and the fixes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import following
import harnesslab as hl
from support import measure, outside, said
from worlds import link_and_sql, numbered, relay

approx = pytest.approx


@pytest.fixture(scope="module")
def attempts():
    return measure(*link_and_sql())


@pytest.fixture(scope="module")
def task(attempts):
    return hl.compose(attempts)


@pytest.fixture(scope="module")
def checked():
    """The last step's check catches the wrong outputs of odd cases, also those that it inherited."""
    return hl.compose(
        measure(*link_and_sql(check=lambda output, inputs: output == "ok" or inputs["n"] % 2 == 0))
    )


def gain(task, step, **change):
    return hl.compare(task, task.what_if(step, **change))


def test_the_headline_is_counted_and_lies_in_the_bracket(task):
    assert (task.predicted.correct.value, task.correct.value, task.best_case.value) == approx(
        (0.55, 0.79, 0.85)
    )
    assert (task.correct.low, task.correct.high) == approx(binomtest(158, 200).proportion_ci())
    assert (task["sql"].accuracy.count, task["sql"].accuracy.total) == (170, 200), "on right inputs"


def test_the_bridge_leads_from_the_product_to_the_count(checked):
    frame = checked.bridge.frame
    assert frame["correct"].tolist() == approx([0.7 * 0.85, 0.7 * 0.85, 0.55, 0.79])
    assert frame["escalated"].tolist() == approx([0, 0.075, 0.075, 0.105])
    assert frame["adds"].sum() == approx(checked.correct.value)


def test_each_mistake_is_survived_caught_or_delivered(checked):
    link = checked["link"]
    assert [(fate.count, fate.total) for fate in link.fates[:3]] == [(48, 60), (6, 60), (6, 60)]
    assert (link.survived.low, link.survived.high) == approx(binomtest(48, 60).proportion_ci())
    assert (link.impact.value, checked["sql"].impact.value) == approx((0.06, 0.15))


def test_the_step_that_costs_most_is_first_and_not_the_least_accurate(task):
    ranking = task.rank_fixes()
    assert ranking.winner is ranking["sql", "prompt"] and ranking.winner.gain.value == approx(0.075)
    assert ranking["link", "check"].gain.value == approx(-0.12), "it would stop tasks that now end correct"
    assert task.predicted.rank_fixes().first.step == "link"


def test_a_later_check_gets_the_credit_for_earlier_mistakes(checked):
    assert checked.what_if("sql", recall=0).silent_wrong.value == approx(0.21)
    assert gain(checked, "sql", misses_caught=1).silent_wrong.value == approx(-0.105)
    assert gain(checked, "link", misses_caught=1).silent_wrong.value == approx(-0.03)


def test_new_mistakes_fare_like_the_others(checked):
    worse = checked.what_if("link", accuracy=0.35)  # Half of the 140 right ones, of which 110 end correct.
    assert worse.correct.value == approx(0.79 - 55 * 0.2 / 200)
    assert worse.correct.high - worse.correct.low > checked.correct.high - checked.correct.low


def test_changes_to_several_steps_are_not_added_up(checked):
    both = checked.what_if("link", accuracy=0.9).what_if("sql", recall=0.9)
    assert both.silent_wrong.value == approx((30 + 12 / 3) * 0.1 / 200)
    hard = [relay("a", None, wrong=range(10)), relay("b", "a", wrong=range(10))]
    task = hl.compose(measure(hl.Pipeline(hard), numbered(50, "ab")))
    assert [step.impact.value for step in task.steps] == [0, 0]
    assert task.what_if("a", accuracy=1).what_if("b", errors_removed=0.5).correct.value == approx(0.9)


def test_a_rescued_task_pays_for_the_steps_that_it_now_reaches():
    model = hl.testing.ScriptedModel(
        lambda call: "bad" if call.place.step == "a" and call.place.case < "c010" else "ok"
    )
    steps = [
        hl.Step("a", hl.Prompt("{n}"), check=lambda output, _: output == "ok"),
        hl.Step("b", hl.Prompt("{a}")),
    ]
    task = hl.compose(measure(hl.Pipeline(steps), numbered(50, "ab"), model=model))
    fixed = task.what_if("a", accuracy=1)
    assert (task.calls.value, fixed.calls.value, fixed.correct.value) == approx((1.8, 2, 1))


def test_break_even_and_the_explorer_use_the_fates(task):
    assert task.break_even("link").at(0.5, "correct").value == approx(0.7), "that check gains nothing"
    explorer = task.explore()
    explorer.sliders["link"]["accuracy"].value = 1.0
    assert explorer.task.correct.value == approx(0.85)


def test_steps_alone_name_no_winner_that_depends_on_the_reading(attempts):
    alone = hl.compose([attempts])
    ranking = alone.rank_fixes()
    assert alone.predicted is alone and (ranking.winner, ranking.cases_needed) == (None, None)
    assert "only whole tasks can show" in " ".join(str(ranking).split())
    assert "If every mistake spoils the task, 55% end correct; at best" in str(alone)
    assert (alone["link"].impact.value, alone["link"].impact.low) == approx((0.3, 0))
    everything_counts = hl.compose([attempts], results=["link", "sql"])
    assert everything_counts.best_case.value == approx(0.55) and everything_counts.rank_fixes().winner


def test_the_best_case_of_separate_sets_is_the_last_step():
    parts = [hl.Assumed(0.5, recall=0.2, name="a"), hl.Assumed(0.8, name="b")]
    assert hl.compose(parts).best_case.value == approx(0.9 * 0.8), "an escalation still ends the task"
    assert hl.compose(parts, results=["a"]).best_case.value == approx(0.5)


def test_a_log_gives_an_association_and_says_so(attempts):
    logged = hl.compose(attempts.only("end_to_end"))
    impact = logged["link"].impact
    assert impact.value == approx(0.3 * (110 / 140 - 48 / 60)) and impact.method == "association"
    assert "association" in repr(impact) and "not what a fix would gain" in " ".join(str(logged).split())
    with pytest.raises(hl.InputError, match="Whole runs do not show"):
        logged.rank_fixes()


def test_validate_and_compare_take_these_attempts(attempts, task):
    assert hl.validate(attempts).difference.correct.value == approx(0.24)
    assert hl.validate(attempts, attempts).verdict == "differs"
    steps = [relay("link", None), link_and_sql()[0]["sql"]]
    better = measure(hl.Pipeline(steps), link_and_sql()[1])
    assert hl.compare(attempts, better).correct.value == approx(task["link"].impact.value)


def test_a_count_is_not_compared_with_a_product(attempts):
    change = hl.compare(attempts.only("isolated"), attempts)
    assert change.correct.value == 0 and "both are the products" in " ".join(str(change).split())
    gate = hl.testing.gate(attempts, min_correct=0.7, baseline=attempts.only("isolated"))
    assert [bar.estimate.value for bar in gate.bars] == [0.79, 0, 0]


def test_a_mix_and_tags_weigh_the_reruns_too():
    pipeline, cases = link_and_sql()
    attempts = measure(
        pipeline, [replace(case, tags="low" if n < 60 else "high") for n, case in enumerate(cases)]
    )
    task = hl.compose(attempts, mix={"low": 0.5})
    assert (task["link"].impact.value, task["link"].accuracy.value) == approx((0.5 * 0.2, 0.5))
    assert gain(task, "link", errors_removed=0.5).correct.value == approx(0.05)
    assert (task.by_tag["low"].correct.value, task.by_tag["low"].steps["sql"].value) == approx((0.8, 1))


def test_a_step_that_no_whole_task_reached_still_has_its_rates():
    steps = [relay("a", None, wrong=range(20), check=lambda *_: False), relay("b", "a", wrong=range(5))]
    task = hl.compose(measure(hl.Pipeline(steps), numbered(20, "ab")))
    assert (task["b"].reached.value, task["b"].accuracy.value, task["a"].impact.value) == (0, 0.75, 0.75)
    assert hl.report(task, "report.html").is_file() and task.to_dict()["fates"]["b"]["impact"] is None


def test_a_rerun_with_no_verdict_widens_the_impact(attempts, task):
    frame = attempts.frame.copy()
    lost = (frame["patched"] == "link") & (frame["step"] == "sql") & (frame["case"] >= "c050")
    frame.loc[lost, ["correct", "error"]] = None, "provider failed"
    impact = hl.compose(hl.Attempts.of(frame))["link"].impact
    assert impact.low < 0.005 < task["link"].impact.low and impact.value == approx(0.06)


def test_the_report_shows_the_count_the_bridge_and_the_measured_fix(task, attempts):
    page = hl.report(task, "report.html").read_text("utf-8")
    assert "about 790 end correct" in page and "From the steps to the task" in page
    assert "Better code for “sql”" in page and "were always right, there would be about 150 more" in page
    product = Path(hl.report(hl.compose([attempts]), "product.html")).read_text("utf-8")
    assert (
        "If every mistake spoils its task, then of 1,000 tasks, about 550" in product
        and "about 850" in product
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "end_to_end", None), ("a", "patched", None)], "must name the step"),
        ([("a", "end_to_end", None), ("a", None, "yes")], "this is no step"),
        ([("a", "end_to_end", "a")], "its mode must be patched"),
        ([("a", "isolated", None), ("a", None, "a")], "need the whole tasks"),
        ([("a", "isolated", None), ("a", "end_to_end", None), ("b", "end_to_end", None)], "but not 'b'"),
    ],
)
def test_modes_that_do_not_fit_are_refused(rows, message):
    frame = pd.DataFrame(rows, columns=["step", "mode", "patched"]).assign(case="c", correct=True)
    with pytest.raises(hl.InputError, match=message):
        hl.compose(hl.read_attempts(frame))


@pytest.mark.parametrize("seed", range(6))
def test_an_impact_is_the_gain_of_a_perfect_step_and_all_together_are_perfect(seed):
    rng, names = np.random.default_rng(seed), "abcd"

    def some(share):
        return set(np.flatnonzero(rng.random(40) < share))

    steps = [
        relay(name, before, wrong=some(0.2), survives=some(rng.random()))
        for before, name in zip([None, *names], names, strict=False)
    ]
    task = perfect = hl.compose(measure(hl.Pipeline(steps), numbered(40, names), repeats=1 + seed % 2))
    for name in names:
        assert gain(task, name, errors_removed=1).correct.value == approx(task[name].impact.value)
        perfect = perfect.what_if(name, accuracy=1)
    assert perfect.correct.value == approx(1)
    assert task.predicted.correct.value <= task.correct.value <= task.best_case.value


BIRD = {  # In questions: the link right, the product, end to end, and the gain from patching wrong links.
    "codes": (297, 185, 386, 571),
    "dinsql": (735, 482, 808, 145),
    "chess": (373, 240, 644, 327),
    "crush": (895, 598, 647, 266),
    "dtssql": (943, 647, 703, 201),
    "rslsql": (1368, 886, 831, 47),
    "tasql": (937, 621, 793, 148),
    "skalpel": (1024, 642, 667, 227),
}


@pytest.mark.parametrize("has_reruns", [True, False])
@pytest.mark.parametrize("linker", BIRD)
def test_the_linkers_of_bird(linker, has_reruns):
    data = pd.read_csv(outside("bird_schema_sql/outcomes.csv"))
    link = f"link.{linker}"

    def rows(step, column, mode, questions=data, **more):
        return questions[["case"]].assign(step=step, correct=questions[column], mode=mode, **more)

    tables = [rows("link", link, "isolated"), rows("sql", "sql.oracle", "isolated")]
    tables += [rows("link", link, "end_to_end"), rows("sql", f"sql.{linker}", "end_to_end")]
    if has_reruns:
        tables.append(rows("sql", "sql.oracle", "patched", data[data[link] == 0], patched="link"))
    task = hl.compose(hl.read_attempts(pd.concat(tables, ignore_index=True)), results=["sql"])
    figures = task["link"].accuracy, task.predicted.correct, task.correct, task["link"].impact, task.best_case
    assert [figure.value * 1534 for figure in figures] == approx([*BIRD[linker], 968])
    assert gain(task, "link", errors_removed=0.5).correct.value * 1534 == approx(BIRD[linker][-1] / 2)
    assert task.correct.high - task.correct.low == approx(0.05, abs=0.007)


def misled(recall, **policy):
    """`b` is wrong after the 70 mistakes of `a`, however often it tries; and at first on 20 other cases."""

    def second(inputs, context):
        return "bad" if inputs["a"] != "ok" or (inputs["n"] >= 180 and context.attempt == 1) else "ok"

    checked = hl.Step(
        "b", second, check=lambda output, inputs: output == "ok" or inputs["n"] % 10 >= 10 * recall, **policy
    )
    return hl.compose(measure(hl.Pipeline([relay("a", None, wrong=range(70)), checked]), numbered(200, "ab")))


def test_a_retry_does_not_get_an_inherited_mistake_past_the_check():
    assert misled(0.4, retries=2).what_if("b", recall=1).silent_wrong.value == approx(0)
    again = misled(0.9).what_if("b", retries=1, retry_accuracy=1)
    assert again.silent_wrong.value == approx((9 + 63 * 0.1) / 200)


def test_a_grader_with_no_answer_shows_no_survival():
    letter = hl.Step("letter", lambda inputs: inputs["a"], grade=lambda output, inputs: output == inputs["a"])
    task = hl.compose(measure(hl.Pipeline([relay("a", None, wrong=range(6)), letter]), numbered(20, "a")))
    assert (task.correct.value, task["a"].survived.value) == (0.7, 0)


def test_the_cheapest_policy_gives_no_verdict_that_whole_tasks_contradict(task):
    assert hl.plan.cheapest(task.predicted, 0.7).verdict == "out_of_reach"
    assert hl.plan.cheapest(task, 0.7).verdict == "undecided" and "Measure it" in str(
        hl.plan.cheapest(task, 0.7)
    )
    assert hl.plan.cheapest(task, 0.4).verdict == "met"


def test_two_perfect_steps_leave_only_the_third_s_mistakes():
    steps = [
        relay("a", None, wrong=range(40)),
        relay("b", None, wrong=range(20, 60), check=lambda output, _: output == "ok"),
        relay("c", "a", wrong=range(0, 100, 5)),
    ]
    task = hl.compose(measure(hl.Pipeline(steps, results=["c"]), numbered(100, "abc")))
    fixed = task.what_if("a", accuracy=1).what_if("b", accuracy=1)
    assert (fixed.correct.value, fixed.silent_wrong.value, fixed.escalated.value) == approx((0.8, 0.2, 0))


def test_a_worse_step_makes_the_next_one_retry_more():
    def script(call):
        is_wrong = call.place.case < "c005" if call.place.step == "a" else said(call.request) == "bad"
        return "bad" if is_wrong else "ok"

    steps = [
        hl.Step("a", hl.Prompt("{n}")),
        hl.Step("b", hl.Prompt("{a}"), check=lambda output, _: output == "ok", retries=3),
    ]
    task = hl.compose(measure(hl.Pipeline(steps), numbered(50, "ab"), model=hl.testing.ScriptedModel(script)))
    assert (task.calls.value, task.what_if("a", accuracy=0.5).calls.value) == approx((2.3, 3.5))


def test_a_missed_hand_off_has_an_impact():
    steps = [relay("triage", None, check=lambda _, inputs: inputs["n"] >= 2), relay("reply", "triage")]
    cases = [
        replace(case, expected={"triage": hl.ESCALATE}) if case.inputs["n"] < 10 else case
        for case in numbered(40, ["triage", "reply"])
    ]
    triage = hl.compose(measure(hl.Pipeline(steps), cases))["triage"]
    assert (triage.impact.value, triage.delivered.count) == (approx(0.2), 8)


def test_a_right_output_that_the_next_step_cannot_use_is_named():
    steps = [
        hl.Step("team", lambda inputs: "OK." if inputs["n"] < 8 else "ok", grade=hl.graders.text),
        relay("queue", "team"),
    ]
    task = hl.compose(measure(hl.Pipeline(steps), numbered(20, ["team", "queue"])))
    assert "“queue” failed in 8 whole tasks whose earlier steps were graded right" in " ".join(
        str(task).split()
    )


def test_reruns_that_do_not_fit_their_tasks_are_refused_or_unknown(attempts):
    frame = attempts.frame[["case", "step", "mode", "patched", "correct", "result"]]
    with pytest.raises(hl.InputError, match="order in which the steps ran"):
        hl.compose(hl.read_attempts(frame[::-1]))
    with pytest.raises(hl.InputError, match="no whole task there"):
        hl.compose(hl.read_attempts(frame.assign(repeat=1 + (frame["mode"] == "patched"))))
    cut_short = frame[(frame["mode"] == "end_to_end") | (frame["step"] == frame["patched"])]
    assert hl.compose(hl.read_attempts(cut_short))["link"].impact is None


def test_a_step_alone_is_not_compared_with_the_same_step_in_whole_tasks(attempts):
    whole = attempts.only("end_to_end")
    assert hl.compare(whole, attempts).steps == {}
    assert "Measure both in the same way" in " ".join(
        str(hl.compare(whole, attempts.only("isolated"))).split()
    )


def test_a_golden_answer_that_was_put_in_is_no_right_attempt(attempts):
    findings = hl.golden.health(link_and_sql()[1], attempts, attempts).findings
    assert sum(finding.kind == "always fails" for finding in findings) == 90


def test_errors_after_every_mistake_leave_only_bounds(attempts):
    frame = attempts.only("end_to_end").frame.copy()
    frame.loc[(frame["step"] == "sql") & (frame["case"] < "c060"), ["correct", "error"]] = None, "too long"
    correct = hl.compose(hl.Attempts.of(frame)).correct
    assert correct.value is None and correct.low < 0.55 and correct.high > 0.85


def test_a_last_check_keeps_its_credit_beside_fixes_to_the_steps_before_it():
    chain = following.Chain((0.25, 0.15, 0.1), (0, 0), cases=5000)
    task = hl.compose(chain.attempts(np.random.default_rng(1))).what_if("s2", misses_caught=0.5)
    for name in ("s0", "s1", "s2"):
        task = task.what_if(name, errors_removed=0.5)
    assert task.escalated.value == pytest.approx((1 - 0.875 * 0.925 * 0.95) / 2, abs=0.007)
