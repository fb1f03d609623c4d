"""The explorer and the failure browser: as objects, and under papermill."""

import re

import pytest

import harnesslab as hl
from harnesslab.views import failures
from support import scored, textbook
from widget_notebook import write_notebook


def shown(widget):
    return dict(re.findall(r'data-quantity="(\w+)">([^<]*)', widget.view.value))


def test_the_explorer_shows_the_what_if_of_its_sliders():
    step = hl.Assumed(0.8, recall=0.5, retries=1, retry_accuracy=0.5, cost=0.01)
    widget = hl.compose([textbook(step, 400), hl.Assumed(0.9, name="<b>", cost=0.01)]).explore()
    start = shown(widget)
    assert (start["correct"], "could be" in widget.view.value) == ("76.5%", True)
    widget.sliders["task"]["recall"].value = 1
    widget.sliders["<b>"]["accuracy"].value = 0.5
    expected = {
        "correct": "45.0%",
        "silent_wrong": "45.0%",
        "escalated": "10.0%",
        "calls": "2.10",
        "cost": "$21.00",
    }
    assert shown(widget) == expected and "<b>”" not in widget.view.value
    assert widget.task.correct.value == pytest.approx(0.45)
    widget._resting.join()
    assert shown(widget) == expected and "could be" in widget.view.value
    widget.reset()
    assert shown(widget) == start


def test_the_browser_s_rounding_is_no_move_and_the_axis_is_fixed():
    widget = hl.compose([scored(5, 6, "a"), hl.Assumed(0.5, name="b")]).explore()
    slider = widget.sliders["a"]["accuracy"]
    assert slider.get_state()["value"] == 83.3
    slider.set_state({"value": 83.30000000000001})
    assert widget.task is widget.start

    def widths():
        return re.findall(r"width: ([\d.]+)%", widget.view.value.partition("</style>")[2])

    assert widths() == ["16.67", "58.33"]
    widget.sliders["b"]["accuracy"].value = 1
    assert widths() == ["16.67", "16.67"]


def test_an_assumed_step_s_retries_follow_its_accuracy_until_they_are_set():
    widget = hl.compose([hl.Assumed(0.95, recall=0.5, retries=1, name="s")]).explore()
    own = widget.sliders["s"]
    own["accuracy"].value = 0.6
    assert (own["retry_accuracy"].value, shown(widget)["correct"]) == (0.6, "72.0%")
    own["retry_accuracy"].value, own["accuracy"].value = 1, 0.5
    assert shown(widget)["correct"] == "75.0%"
    widget.reset()
    assert (own["retry_accuracy"].value, shown(widget)["correct"]) == (0.95, "97.4%")


def test_a_rate_that_was_not_measured_shows_no_number_until_it_is_set():
    widget = hl.compose(scored(80, 100)).explore()
    own = widget.sliders["task"]
    assert (own["retry_accuracy"].readout, shown(widget)["cost"]) == (False, "not known")
    own["recall"].value, own["retries"].value = 0.5, 1
    assert shown(widget)["correct"] == "80.0% to 90.0%"
    own["retry_accuracy"].value = 0.6
    assert (own["retry_accuracy"].readout, shown(widget)["correct"]) == (True, "86.0%")


@pytest.mark.parametrize(
    "broken", ["harnesslab.Task.what_if", "harnesslab.stats.estimate.draws"], ids=["values", "ranges"]
)
def test_an_error_replaces_the_stale_figures(monkeypatch, broken):
    widget = hl.compose(scored(80, 100)).explore()
    monkeypatch.setattr(broken, lambda *arguments, **changes: 1 / 0)
    widget.sliders["task"]["accuracy"].value = 0.9
    if widget._resting.is_alive():
        widget._resting.join()
    assert "ZeroDivisionError" in widget.view.value and not shown(widget)


def test_the_diff_marks_words_and_loses_none():
    expected, output = '{"total": 128, "note": "paid in full"}', '{"total": 182, "note": "paid"}'
    ours, theirs = failures.diff(expected, output)
    assert ["".join(text for text, _ in side) for side in (ours, theirs)] == [expected, output]
    assert [[text for text, differs in side if differs] for side in (ours, theirs)] == [
        ["128", " in full"],
        ["182"],
    ]


def test_a_trace_is_not_marked_against_its_short_answer():
    trace = "Read story 68. " * 20
    assert failures.diff("68", trace) == ([("68", False)], [(trace, False)])


def test_the_request_survives_in_the_attempts_file_without_a_key(monkeypatch):
    monkeypatch.setenv("SOME_KEY", "sk-123456789")
    step = hl.Step("s", hl.Prompt("{text}", system="Use sk-123456789."))
    cases = [hl.Case("right", {"text": "a"}, "yes"), hl.Case("wrong", {"text": "b" * 40_000}, "no")]
    hl.write_attempts(hl.measure(step, cases, model=hl.testing.ScriptedModel("yes"), progress=False), "a.csv")
    attempts = hl.read_attempts("a.csv")
    assert attempts.frame["transcript"].isna().tolist() == [True, False]
    page = hl.compose(attempts).browse().view.value
    assert "[system]\nUse [key].\n[user]\nbbb" in page and "characters left out" in page


@pytest.mark.slow
def test_papermill_leaves_static_output():
    import papermill

    write_notebook()
    done = papermill.execute_notebook("w.ipynb", "out.ipynb", progress_bar=False, store_widget_state=False)
    explored, browsed = (
        {kind: text for one in cell.outputs for kind, text in one.data.items()} for cell in done.cells[1:3]
    )
    assert set(explored) == {"text/plain", "text/html"} and "40.0%" in explored["text/html"]
    assert set(browsed) == {"text/plain", "text/html"} and "The capital of Peru?" in browsed["text/html"]
