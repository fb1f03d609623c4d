import base64
import re
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

import harnesslab as hl
from pictures import PDF, data_url, picture, saved
from support import chromium_page, measure

READ = hl.Step("read", hl.Prompt("Total? {scan}"))
WRONG = hl.testing.ScriptedModel("0")


def failed(scan, step=READ, model=WRONG):
    hl.write_attempts(measure(step, [hl.Case("a", {"scan": scan}, "7")], model=model), "a.csv")


def page():
    return hl.compose(hl.read_attempts("a.csv")).browse().view.value


def widths():
    urls = re.findall(r'<img src="data:image/jpeg;base64,([^"]+)"', page())
    return [Image.open(BytesIO(base64.b64decode(url))).width for url in urls]


def test_every_kind_of_image_is_shown_from_the_attempts_file_which_only_names_them():
    scans = [saved("in/a.png", picture(side=30)), picture(side=31), data_url(picture(side=32))]
    failed([*scans, Image.new("LA", (3200, 8)), saved("b.pdf", PDF)])
    assert widths() == [30, 31, 32, 1600]
    assert "[file in/a.png]" in page() and "A PDF is not shown here." in page()
    assert not re.search(r"[\w+/]{100}", Path("a.csv").read_text("utf-8"))
    assert not any("input_files" in note for note in hl.compose(hl.read_attempts("a.csv")).to_dict()["notes"])


def test_a_changed_file_is_shown_as_it_was_sent_or_not_at_all(server):
    server.answer = lambda body: "0"
    failed(saved("a.png", picture(side=30)), model=server.model())
    saved("a.png", picture(side=40))
    assert widths() == [30]
    Path(".harnesslab/store.sqlite").unlink()
    assert widths() == [] and "a.png, or has changed, and the run" in page()


def test_a_function_shows_its_files_but_only_raster_images():
    svg = saved("<b>.svg", b'<svg xmlns="http://www.w3.org/2000/svg"><text>hidden</text></svg>')
    scans = [saved("a.tif", picture(kind="TIFF")), svg, saved("c.png", b"<html>hidden</html>")]
    failed(scans, hl.Step("ocr", lambda inputs: len(inputs["scan"])))
    assert widths() == [24] and page().count("is no raster image") == 2
    assert "hidden<" not in page() and "<b>" not in page()


def test_a_file_that_a_reply_names_is_not_shown():
    failed(saved("a.png", picture()))
    cell = hl.read_attempts("a.csv").frame["input_files"][0]
    failed("no scan", model=hl.testing.ScriptedModel(f"[file a.png] {cell}"))
    assert widths() == []


@pytest.mark.slow
def test_a_click_enlarges_an_image():
    failed(picture(side=600))
    with chromium_page() as browser:
        browser.set_content(page())
        small = browser.locator("img").bounding_box()["height"]
        browser.locator("img").click()
        assert small < 400 and browser.locator("img").bounding_box()["height"] >= 600
