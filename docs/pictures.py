"""Draws the pictures of the tutorial and the guides again, by running their examples: `make pictures`.

A picture that directly follows a block of Python shows the value of that block's last line.
"""

import ast
import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from harnesslab.lab.starter import write_starter

DOCS = Path(__file__).resolve().parent
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^\]]*\]\(([^)]+)\))?", re.MULTILINE | re.DOTALL)
PLAIN = "body { font: 14px sans-serif; margin: 0; padding: 12px }"
PLAIN += ".dataframe, .dataframe * { border: 0; padding: 4px 12px }"


def last_value(code, names):
    *statements, last = ast.parse(code).body
    exec(compile(ast.Module(statements, []), "example", "exec"), names)
    return eval(compile(ast.Expression(last.value), "example", "eval"), names)


def picture_of(value, tab):
    if hasattr(value, "_repr_png_"):
        return value._repr_png_()
    if isinstance(value, Path):  # A report, as far as its drawing of the flow.
        tab.goto(value.resolve().as_uri())
        tab.add_style_tag(content="nav, section:not(#part-1) { display: none } body.hl { margin: 1rem auto }")
    else:
        html = value.static() if hasattr(value, "static") else value._repr_html_()
        tab.goto("about:blank")
        tab.set_content(f"<style>{PLAIN}</style>{html}")
    return tab.screenshot(full_page=True)


def draw(page, tab):
    names = {"__name__": "docs"}
    for code, picture in BLOCK.findall(page.read_text("utf-8")):
        if not picture:
            exec(code, names)
            continue
        image = Image.open(io.BytesIO(picture_of(last_value(code, names), tab)))
        image.convert("RGB").quantize(128).save(page.parent / picture, optimize=True)


def main():
    pages = [Path(name).resolve() for name in sys.argv[1:]] or [
        DOCS / "tutorial.md",
        *DOCS.glob("guides/*.md"),
    ]
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_starter(Path(folder))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 860, "height": 60})
        for page in pages:
            draw(page, tab)


if __name__ == "__main__":
    main()
