"""Sphinx's settings. `make docs` runs the notebooks into docs/notebooks, and then builds the site."""

import re
import shutil
from pathlib import Path

from pygments.lexers.special import TextLexer

HERE = Path(__file__).parent
MANUAL = "".join(page.read_text("utf-8") for page in HERE.glob("reference/*.md"))

project = html_title = "harnesslab"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
exclude_patterns = ["_build"]
html_theme, html_show_copyright = "furo", False
html_static_path, html_css_files = ["site.css"], ["site.css"]
myst_heading_anchors = 3
nb_execution_mode, nb_merge_streams, nb_output_stderr = "off", True, "remove"
default_role = "code"
autodoc_typehints, autodoc_preserve_defaults, autodoc_member_order = "none", True, "bysource"
napoleon_use_ivar, napoleon_use_param = True, False
toc_object_entries_show_parents = "hide"


def add_contents(app, name, source):
    """The sidebar follows the links of index.md, which so stays plain Markdown."""
    if name != "index":
        return
    opening, *parts = source[0].split("\n## ")
    groups = {"Start": opening} | {part.partition("\n")[0]: part for part in parts}
    pages = {title: re.findall(r"\]\(([\w/]+)\.md\)", text) for title, text in groups.items()}
    pages["Reference"].insert(0, "api")
    pages["Notebooks"] = [
        f"notebooks/{file.stem}/notebook" for file in sorted(HERE.glob("../notebooks/*.ipynb"))
    ]
    for title, names in pages.items():
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", f":caption: {title}", *names, "```", ""])


def skip_internals(app, kind, name, member, skip, options):
    """A class's method is public if the manual names it."""
    return (kind == "class" and not re.search(rf"[`.]{re.escape(name)}[`(]", MANUAL)) or None


def link_outside(app, name, source):
    """A page of the repository that is not part of the site is linked as a file."""
    source[0] = re.sub(
        r"\]\(((?:\.\./)+(?:golden_sets/[\w/]+|[A-Z]+)\.md)(?:#[\w-]+)?\)", r"](path:\1)", source[0]
    )


def copy_reports(app, error):
    """A notebook's last cell links to the report beside it."""
    for report in () if error else HERE.glob("notebooks/*/report.html"):
        shutil.copyfile(report, app.outdir / report.relative_to(HERE))


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", add_contents)
    app.connect("source-read", link_outside)
    app.connect("autodoc-skip-member", skip_internals)
    app.connect("build-finished", copy_reports)
