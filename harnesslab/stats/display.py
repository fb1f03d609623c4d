"""How results show themselves. This is the only place where statistics reach the views, and lazily."""

from types import ModuleType


def views() -> ModuleType:
    from harnesslab.views import notebook

    return notebook


class Displayed:
    """A result that reads well in a notebook and in a terminal."""

    def _repr_html_(self) -> str:
        return str(views().as_html(self))

    def __repr__(self) -> str:
        return str(views().as_line(self))

    def __str__(self) -> str:
        return str(views().as_text(self))
