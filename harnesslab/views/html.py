"""The templates behind notebook output and reports. They escape everything."""

from collections.abc import Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harnesslab.data.disk import expanded, write_file
from harnesslab.errors import InputError
from harnesslab.views import formats

if TYPE_CHECKING:
    import jinja2


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harnesslab.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(formats=formats)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def write_page(
    path: str | PathLike[str], content: str | bytes, suffixes: Sequence[str] = (".html", ".htm", ".docx")
) -> Path:
    """Write a page. It replaces only a file with one of the `suffixes`, or one that begins as it does."""
    file = expanded(path)
    if file.is_file() and file.suffix.lower() not in suffixes:
        with file.open("rb") as old:
            opening = old.read(4)
        if not (isinstance(content, str) and content.encode(errors="replace").startswith(opening)):
            raise InputError(
                f"{path}: this would overwrite a file of another kind. Use a name in {suffixes[0]}."
            )
    return write_file(path, content)
