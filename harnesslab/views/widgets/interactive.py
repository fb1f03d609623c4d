"""What the widgets share."""

from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython
from IPython.display import display

from harnesslab.data.keys import redacted


def _has_user() -> bool:
    """JupyterLab lets a cell ask for input. papermill and nbconvert, where nobody would answer, do not."""
    request: dict[str, Any] = getattr(get_ipython(), "get_parent", dict)()
    return bool(request.get("content", {}).get("allow_stdin"))


class Interactive:
    """Shows as its `widget` where someone can use that, and as static output elsewhere."""

    def __init__(self) -> None:
        self.view = ipywidgets.HTML(layout={"flex": "1 1 auto", "min_width": "0"})
        self.widget: ipywidgets.Widget = self.view

    def show(self, html: Callable[[], str], failure: str = "This cannot be shown.") -> None:
        """A callback's exception would reach only the log, and leave the old figures standing."""
        try:
            self.view.value = html()
        except Exception as error:
            text = escape(redacted(f"{type(error).__name__}: {error}"))
            self.view.value = f'<p role="alert"><strong>{failure}</strong> {text}</p>'

    def static(self) -> list[object]:
        raise NotImplementedError

    def _ipython_display_(self) -> None:
        display(*([self.widget] if _has_user() else self.static()))
