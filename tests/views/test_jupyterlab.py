"""The widgets in a real JupyterLab: used, saved, reopened with no kernel, and opened without trust."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harnesslab.files.label_sheet import read_sheet
from support import chromium_page
from widget_notebook import write_notebook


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
        yield f"{json.loads(found[0].read_bytes())['url']}lab/tree/{{}}?reset&token={token}"
    finally:
        process.terminate()
        process.wait(60)


def command(page, name):
    page.evaluate(f"window.jupyterapp.commands.execute('{name}').then(() => null)")


def open_notebook(page, address):
    page.goto(address)
    kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
    page.wait_for_function(f"{kernel}?.status === 'idle'", timeout=90_000)


def explore(page, expect):
    explorer = page.locator(".hl-live .explorer")
    correct = explorer.locator("[data-quantity=correct]")
    expect(correct).to_have_text("40.0%")
    expect(page.locator(".widget-readout", has_text="66.7")).to_be_visible()
    page.wait_for_timeout(1000)  # The browser reports each slider's position once it is drawn.
    expect(explorer).not_to_contain_text("what-if", timeout=1)
    assert min(track.bounding_box()["width"] for track in page.locator(".noUi-base").all()) > 50
    lefts = [slider.bounding_box()["x"] for slider in page.locator(".widget-hslider").all()]
    titles = [page.get_by_text(title, exact=True).first for title in ("Accuracy, %", "Retries")]
    assert lefts[:5] == lefts[5:] and lefts[0:5:4] == [
        pytest.approx(title.bounding_box()["x"], abs=5) for title in titles
    ]

    accuracy = page.locator(".widget-hslider").nth(5)  # The second step's.
    handle = accuracy.locator(".noUi-handle")
    handle.hover()
    page.mouse.down()
    page.mouse.move(1090, handle.bounding_box()["y"], steps=5)
    page.mouse.up()
    expect(correct).to_have_text("50.0%")
    expect(explorer.locator(".chart")).to_contain_text(re.compile(r"after reply\s+50.0% correct"))
    expect(explorer).to_contain_text("could be")
    for typed, share in (("95%", "47.5%"), ("90", "45.0%")):
        accuracy.locator(".widget-readout").fill(typed)
        page.keyboard.press("Enter")
        expect(correct).to_have_text(share)
    page.get_by_role("button", name="Reset").click()
    expect(correct).to_have_text("40.0%")


def browse(page, expect):
    browser, (step, outcome) = (
        page.locator(".hl-live .browser"),
        page.locator(".widget-dropdown select").all(),
    )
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


def label(page, expect):
    labeller, box = page.locator(".hl-live .labeller"), page.get_by_placeholder("the right answer")
    page.get_by_role("button", name="Right", exact=True).dblclick()
    expect(labeller).to_contain_text("Output 2,")
    page.wait_for_timeout(1000)
    expect(labeller).to_contain_text("1 of 6 outputs labelled")
    page.get_by_role("button", name="Wrong", exact=True).click()
    expect(box).to_be_focused()
    page.keyboard.type("Rome")
    page.get_by_role("button", name="Next", exact=True).click()
    expect(labeller).to_contain_text("Output 3,")
    saved = [(one.correct, one.expected) for one in read_sheet("labels.xlsx")[:3]]
    assert saved == [(True, ""), (False, "Rome"), (None, "")]


def shows_its_results(page, expect):
    for part, text in (
        (".explorer", "40.0%"),
        (".browser", "Lima"),
        (".labeller", "2 of 6 outputs labelled"),
    ):
        expect(page.locator(part, has_text=text)).to_be_visible()
    seen = page.locator(".jp-Notebook").inner_text()
    assert "widget..." not in seen and "model not found" not in seen and "VBox" not in seen
    assert re.search(r"50%\n7% to 93%\n2 of 4", seen)
    bar = page.get_by_label("The three outcomes").or_(page.locator(".hl > .bar"))
    part = bar.locator(".correct")
    assert part.bounding_box()["width"] == pytest.approx(0.4 * bar.bounding_box()["width"], abs=2)
    assert part.evaluate("part => getComputedStyle(part).backgroundColor") == "rgb(42, 111, 176)"


@pytest.mark.slow
def test_a_notebook_from_its_first_run_to_a_colleague_s_copy(lab):
    from playwright.sync_api import expect

    write_notebook()
    expect.set_options(timeout=60_000)
    with chromium_page(viewport={"width": 1100, "height": 5000}) as page:
        open_notebook(page, lab.format("w.ipynb"))
        command(page, "notebook:run-all-cells")
        for use in (explore, browse, label):
            use(page, expect)
        assert not any(static.is_visible() for static in page.locator(".hl-saved").all())
        link = page.get_by_role("link", name="Open the report")
        assert re.search(r"reports/w-[\d-]+/report.html", link.get_attribute("href"))

        command(page, "docmanager:save")
        command(page, "kernelmenu:shutdown")
        open_notebook(page, lab.format("w.ipynb"))
        shows_its_results(page, expect)

        copy = json.loads(Path("w.ipynb").read_bytes())
        copy["metadata"]["from"] = "a colleague"  # The signature that made it trusted no longer fits.
        Path("copy.ipynb").write_text(json.dumps(copy), encoding="utf-8")
        open_notebook(page, lab.format("copy.ipynb"))
        shows_its_results(page, expect)
        assert page.locator(".jp-OutputArea style").count() == 0
