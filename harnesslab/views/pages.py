"""The templates behind notebook output and reports. They escape everything."""

from functools import cache
from typing import Any

import jinja2

from harnesslab.views import numbers, origins, sentences, slices, validation


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harnesslab.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        numbers=numbers, origins=origins, say=sentences, slices=slices, validation=validation
    )
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)
