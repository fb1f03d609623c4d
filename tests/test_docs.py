"""The docs' examples run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

import harnesslab as hl
from harnesslab.lab.starter import write_starter
from support import ROOT, said

PAGES = [
    ROOT / "README.md",
    *sorted(page for page in ROOT.glob("docs/**/*.md") if "_build" not in page.parts),
    *sorted(ROOT.glob("golden_sets/*/README.md")),
]
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=name_of
)
def test_examples(page, server, monkeypatch, capsys):
    """Named blocks are written as files, Python blocks are run in order, and `output` is what they print."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    server.answer = lambda body: "billing" if "charged" in said(body) else "shipping"
    if page.parent.name == "guides" or page.stem == "tutorial":
        write_starter(Path())
    names, printed = {"__name__": "docs"}, ""
    for language, name, text in BLOCK.findall(page.read_text("utf-8")):
        if name == "output":
            assert printed == text
        elif name:
            Path(name).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
            printed = capsys.readouterr().out
    assert "hl" in names


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_page_of_names_lists_the_whole_top_level():
    listed = re.findall(r"`(?:hl\.)?(\w+)`", (ROOT / "docs/reference/names.md").read_text("utf-8"))
    assert sorted(listed) == sorted(hl.__all__)


def test_an_unknown_name_is_no_attribute():
    assert not hasattr(hl, "nothing")
