"""The explorer and the failure browser: as objects, under papermill, and in a real JupyterLab."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path

import pytest

import harnesslab as hl
from harnesslab.views import failures
from support import chromium_page, scored, textbook

SETUP = """
import harnesslab as hl

replies = {"a": ["Paris"], "b": ["<img src=x onerror=alert(1)> Rom", "Rome"], "c": ["Lima Peru"], "d": ["?"]}
cases = [hl.Case(*row) for row in [("a", {"land": "France"}, "Paris"), ("b", {"land": "Italy"}, "Rome"),
                                   ("c", {"land": "Peru"}, "Lima"), ("d", {"land": "Chad"}, "Ndjamena")]]
model = hl.testing.ScriptedModel(lambda call: replies[call.place.case][-1 if call.place.attempt > 1 else 0])
def is_name(output, inputs):
    return hl.Verdict(output[0].isalpha(), "it is no name")
step = hl.Step("capital", hl.Prompt("The capital of {land}?"), check=is_name, retries=1)
task = hl.compose([hl.measure(step, cases, model=model, progress=False), hl.Assumed(0.8, name="reply")])
"""


def write_notebook():
    import nbformat  # Like papermill, it would add seconds to collecting the quick tests.

    cells = [nbformat.v4.new_code_cell(code) for code in (SETUP, "task.explore()", "task.browse()")]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), "w.ipynb")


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
        {kind: text for one in cell.outputs for kind, text in one.data.items()} for cell in done.cells[1:]
    )
    assert set(explored) == {"text/plain", "text/html", "image/png"}
    assert set(browsed) == {"text/plain", "text/html"} and "The capital of Peru?" in browsed["text/html"]


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab on loopback, with settings of its own and nothing to fetch."""
    token, runtime = secrets.token_hex(), tmp_path / "runtime"
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / name.lower()) for name in ("CONFIG", "DATA", "RUNTIME")}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"]
    with Path("lab.log").open("wb") as log:
        process = subprocess.Popen(
            command, env=os.environ | folders | {"JUPYTER_TOKEN": token}, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 120
        while not (found := [file for file in runtime.glob("jpserver-*.json") if file.stat().st_size]):
            assert process.poll() is None and time.monotonic() < deadline, Path("lab.log").read_text("utf-8")
            time.sleep(0.1)
        yield f"{json.loads(found[0].read_bytes())['url']}lab/tree/w.ipynb?token={token}"
    finally:
        process.terminate()
        process.wait(60)


@pytest.mark.slow
def test_both_in_jupyterlab(lab):
    from playwright.sync_api import expect

    write_notebook()
    expect.set_options(timeout=90_000)
    with chromium_page(viewport={"width": 1400, "height": 2400}) as page:
        page.goto(lab)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'",
            timeout=90_000,
        )
        page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")
        correct = page.locator("[data-quantity=correct]")
        expect(correct).to_have_text("40.0%")
        expect(page.locator(".widget-readout", has_text="66.7%")).to_be_visible()
        page.wait_for_timeout(1000)  # The browser reports each slider's position once it is drawn.
        expect(page.locator(".explorer")).not_to_contain_text("what-if", timeout=1)
        handle = page.locator(".widget-hslider").nth(5).locator(".noUi-handle")  # The second step's accuracy.
        handle.hover()
        page.mouse.down()
        page.mouse.move(1390, handle.bounding_box()["y"], steps=5)
        page.mouse.up()
        expect(correct).to_have_text("50.0%")
        expect(page.locator(".explorer .chart")).to_contain_text(re.compile(r"after reply\s+50.0% correct"))
        expect(page.locator(".explorer")).to_contain_text("could be")
        page.get_by_role("button", name="Reset").click()
        expect(correct).to_have_text("40.0%")

        browser, (step, outcome) = page.locator(".browser"), page.locator(".widget-dropdown select").all()
        expect(browser).to_contain_text("The capital of Peru?")
        expect(browser.locator("mark")).to_have_text([" Peru"])
        outcome.select_option("passed after a retry")
        expect(browser).to_contain_text("Attempt 1: wrong, rejected by the check")
        expect(browser).to_contain_text("Attempt 2 (feedback): right, accepted")
        expect(browser).to_contain_text("<img src=x onerror=alert(1)> Rom")
        expect(browser).to_contain_text("That answer was rejected: it is no name")
        assert browser.locator("img").count() == 0
        step.select_option("reply")
        expect(browser).to_contain_text("No such failure.")
