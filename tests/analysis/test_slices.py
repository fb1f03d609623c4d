"""What an average hides: repeats, tags, production's mix, and steps that fail together."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import binomtest

import harnesslab as hl
from harnesslab.cli import main
from support import measure, scored, table


def tagged(step="task", prefix="", **counts):
    rows = [
        (step, f"{prefix}{tag}{n}", n < right, None if tag == "bare" else tag)
        for tag, (right, total) in counts.items()
        for n in range(total)
    ]
    return table(*rows, columns="step case correct tags")


def test_cases_are_sorted_by_how_their_repeats_went():
    ended = {"a": [1, 1, 1], "b": [1, 0, 1], "c": [0, 0, 0], "d": [1, None, None], "e": [0, None, 0]}
    rows = [(case, n, right) for case, rights in ended.items() for n, right in enumerate(rights)]
    repeats = hl.compose(table(*rows, columns="case repeat correct")).steps[0].repeats
    assert (repeats.always_right, repeats.flaky, repeats.always_wrong) == (["a"], ["b"], ["c", "e"])
    assert list(repeats.frame.index) == list("cebad")
    assert "Always wrong: c, e." in str(repeats)


def test_whole_tasks_have_their_own_repeats():
    # Tasks that end correct: both of x's, one of y's (the other is escalated), none of z's, one of w's two.
    first = [(case, n, (case, n) != ("y", 2)) for case in "wxyz" for n in (1, 2)]
    rows = [("a", case, n, ok, ok, None) for case, n, ok in first]
    rows += [("b", case, n, case != "z", 1, None) for case, n, ok in first if ok and (case, n) != ("w", 2)]
    rows += [("b", "w", 2, None, None, "timeout")]
    frame = table(*rows, columns="step case repeat correct check_passed error").frame
    task = hl.compose(hl.read_attempts(frame.assign(mode="end_to_end")))
    repeats = task.repeats
    assert (repeats.always_right, repeats.flaky, repeats.always_wrong) == (["x"], ["y"], ["z"])
    assert [repeats.pass_hat_k[2].value, repeats.pass_at_k[2].value] == pytest.approx([1 / 3, 2 / 3])
    limits = [binomtest(1, 4).proportion_ci().low, binomtest(2, 4).proportion_ci().high]
    assert [repeats.pass_hat_k[2].low, repeats.pass_hat_k[2].high] == pytest.approx(limits)
    assert "Correct in all of 2 repeats" in str(task).partition("\n\n")[0]
    assert "Flaky: y." in str(repeats)


def test_one_repeat_calls_no_case_always_right():
    repeats = hl.compose(scored(8, 10)).steps[0].repeats
    assert (repeats.always_right, repeats.always_wrong, repeats.to_dict()["too_few_repeats"]) == ([], [], 10)


@pytest.mark.slow
def test_a_weak_tag_is_named_in_the_headline_and_the_report():
    task = hl.compose(tagged(easy=(176, 180), scans=(4, 12), tiny=(1, 2), bare=(6, 6)), draws=39_999)
    scans = task.by_tag["SCANS"]
    assert (scans.cases, scans.correct.value, task.by_tag["(no tag)"].cases) == (12, pytest.approx(1 / 3), 6)
    assert [scans.correct.low, scans.correct.high] == pytest.approx(
        list(binomtest(4, 12).proportion_ci()), abs=0.005
    )
    assert task.by_tag.weak == ["scans"]
    assert task.to_dict()["tags"]["scans"]["weak"]
    assert "“scans”" in str(task).partition("\n\n")[0]
    assert "“scans”" in hl.report(task, "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "cell", ["Long, hard", "long;HARD", "hard|long", ["hard", "long"], "['long', 'hard']"]
)
def test_tags_as_people_write_them(cell):
    slices = hl.compose(table(("a", 0, cell), ("b", 1, "hard"), columns="case correct tags")).by_tag
    assert (len(slices.tags), slices["hard"].cases, slices["long"].correct.value) == (2, 2, 0)


def test_a_tag_that_one_separate_set_lacks_has_no_task_figure():
    slices = hl.compose([tagged("a", easy=(9, 10), hard=(5, 10)), tagged("b", "x", easy=(8, 10))]).by_tag
    assert slices["easy"].correct.value == pytest.approx(0.72)
    assert (slices["hard"].correct, slices["hard"].steps["a"].value, slices["hard"].steps["b"]) == (
        None,
        0.5,
        None,
    )
    assert "not measured" in slices._repr_html_()


def test_tags_stay_text_and_very_many_are_cut_short():
    slices = hl.compose(table(*((n, 1, f"<b>{n}") for n in range(300)), columns="case correct tags")).by_tag
    html = slices._repr_html_()
    assert ("<b>" in html, "50 most common of 300" in html) == (False, True)


@pytest.mark.parametrize("mix", [{"easy": 0.9, "hard": 0.1}, {"Hard": 0.1}])
def test_mix_weights_the_steps_and_the_task(mix):
    task = hl.compose(tagged(easy=(49, 50), hard=(30, 50)), mix=mix)
    assert [task.correct.value, task["task"].accuracy.value] == pytest.approx([0.9 * 0.98 + 0.1 * 0.6] * 2)
    assert task.by_tag["hard"].correct.value == pytest.approx(0.6)
    assert "production's mix" in str(task).partition("\n\n")[0]
    # Few easy cases carry most of the weight, so this is less sure than 100 random ones would be.
    assert task.correct.low < hl.compose(scored(94, 100)).correct.low


def test_mix_holds_on_the_common_cases_and_on_separate_sets():
    first, mix = tagged("a", easy=(10, 10), hard=(5, 10)), {"hard": 0.2}
    overlapping = hl.compose([first, tagged("b", easy=(2, 2), hard=(10, 10))], mix=mix)
    separate = hl.compose([first, tagged("b", "x", easy=(1, 2), hard=(10, 10)), hl.Assumed(0.5)], mix=mix)
    assert [overlapping.correct.value, separate.correct.value] == pytest.approx([0.9, 0.9 * 0.6 * 0.5])


def test_mix_weights_whole_tasks_also_where_some_stop_early():
    cases = [hl.Case(n, {"n": n}, True, "hard" if n < 10 else ()) for n in range(20)]
    gate = hl.Step("gate", lambda inputs: inputs["n"], check=lambda output, inputs: output >= 8)
    whole = measure(
        hl.Pipeline([gate, hl.Step("last", lambda inputs: inputs["gate"] != 19)]), cases, end_to_end=True
    )
    task = hl.compose(whole, mix={"hard": 0.1})
    assert [task.escalated.value, task.silent_wrong.value] == pytest.approx([0.08, 0.09])
    assert hl.compose(whole, mix={"hard": 0}).correct.value == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ({"hardd": 0.1}, "Did you mean 'hard'"),
        ({"hard": 10}, "from 0 to 1"),
        ({"hard": 0.5, "easy": 0.6}, "add up to 1.1"),
        ({"hard": 0.5, "easy": 0.3}, "add up to 0.8"),
        ({"hard": 1}, "leave nothing for the 1 cases"),
        ({"hard": 0.1, "long": 0.1}, "must not overlap"),
        ({}, "one share"),
    ],
)
def test_an_unclear_mix_is_refused(mix, message):
    with pytest.raises(hl.InputError, match=message):
        hl.compose(table(("a", 0, "hard, long"), ("b", 1, "easy"), columns="case correct tags"), mix=mix)


def test_mix_on_the_command_line():
    Path("log.csv").write_text("case,correct,tags\na,0,hard\nb,1,\n")
    done = CliRunner().invoke(main, ["analyze", "log.csv", "--mix", "hard=0.25", "--json"])
    assert json.loads(done.stdout)["task"]["correct"]["value"] == 0.75
    assert CliRunner().invoke(main, ["analyze", "log.csv", "--mix", "hard"]).exit_code == 2


@pytest.mark.parametrize(("rho", "truth"), [(0, 0.774), (0.5, 0.834), (0.9, 0.906)])
def test_correlated_steps_and_their_effect_on_the_task(rho, truth):
    rng = np.random.default_rng(1)
    right = (
        rho**0.5 * rng.standard_normal((3000, 1)) + (1 - rho) ** 0.5 * rng.standard_normal((3000, 5))
        > -1.6449
    )
    rows = pd.DataFrame(right).melt(var_name="step", value_name="correct", ignore_index=False)
    task = hl.compose(hl.read_attempts(rows.reset_index(names="case")))
    found = task.correlation
    assert not task.correct.excludes(truth)
    assert not found.effect.excludes(truth - 0.95**5)
    assert found.effect.value == pytest.approx(right.all(axis=1).mean() - right.mean(axis=0).prod())
    assert (len(found.dependent), found.effect.excludes(0)) == (10 * bool(rho), bool(rho))
    pair = found.pairs[0]
    assert pair.correlation.value == pytest.approx(np.corrcoef(right.T)[int(pair.first), int(pair.second)])


def test_correlation_needs_shared_cases_and_failures():
    steps = [scored(8, 10, "a"), scored(10, 10, "b")]
    assert hl.compose(steps, shared_cases=False).correlation is None
    assert hl.compose(steps).correlation.pairs[0].correlation is None


@pytest.mark.parametrize("mode", ["isolated", "end_to_end"])
def test_a_tag_s_errors_are_not_filled_in_from_other_tags(mode):
    counts = [("short", 1, 49), ("short", 0, 1), ("hard", 0, 10), ("hard", None, 10), ("long", None, 5)]
    cases = [(tag, right) for tag, right, count in counts for _ in range(count)]
    rows = [("a", n, right, tag, mode) for n, (tag, right) in enumerate(cases)]
    rows += [
        ("b", n, 1, tag, mode)
        for n, (tag, right) in enumerate(cases)
        if right is not None or mode == "isolated"
    ]
    attempts = table(*rows, columns="step case correct tags mode")
    slices = hl.compose(attempts).by_tag
    assert (slices["hard"].correct.value, slices["long"].correct.value) == (0, None)
    task = hl.compose(attempts, mix={"short": 0.5, "hard": 0.5, "long": 0})
    assert [task.correct.value, task["a"].accuracy.value] == pytest.approx([0.49, 0.49])


def test_a_lucky_small_sample_with_much_weight_makes_no_other_tag_weak():
    assert hl.compose(tagged(hard=(270, 300), normal=(30, 30)), mix={"hard": 0.1}).by_tag.weak == []


def test_compare_gives_both_sides_the_same_mix_and_still_pairs_them():
    before, after = tagged(easy=(180, 200), hard=(100, 200)), tagged(easy=(190, 200), hard=(100, 200))
    weighted = hl.compose(before, mix={"hard": 0.1})
    assert hl.compare(weighted, before).correct.value == hl.compare(before, weighted).correct.value == 0
    change = hl.compare(weighted, after)
    assert (change.verdict, change.correct.value) == ("better", pytest.approx(0.045))
    with pytest.raises(hl.InputError, match="different mixes"):
        hl.compare(weighted, hl.compose(after))


def test_timeouts_do_not_make_repeats_look_alike():
    rng = np.random.default_rng(0)
    right = np.where(rng.random(8000) < 0.25, np.nan, rng.random(8000) < 0.5)
    rows = pd.DataFrame({"case": np.arange(8000) // 4, "repeat": np.arange(8000) % 4, "correct": right})
    assert hl.compose(hl.read_attempts(rows)).steps[0].pass_hat_k[4].value == pytest.approx(0.5**4, abs=0.02)


def test_weights_count_in_the_test_of_correlation():
    # Independent steps at 80%. Cases that fail both were all labelled, and a tenth of the rest.
    cells = [(0, 0, 80, 1), (0, 1, 32, 10), (1, 0, 32, 10), (1, 1, 128, 10)]
    cases = [(a, b, weight) for a, b, count, weight in cells for _ in range(count)]
    rows = [(step, n, case[j], case[2]) for j, step in enumerate("ab") for n, case in enumerate(cases)]
    assert hl.compose(table(*rows, columns="step case correct weight")).correlation.dependent == []
