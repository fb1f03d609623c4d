"""What the widgets share."""

from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython
from IPython.display import HTML, display

from harnesslab.data.keys import redacted

# A notebook saves a widget as a reference, which is dead once its kernel is. So a static form is shown right
# after it, and these rules hide whichever of the two is not wanted.
_ONE_OF_TWO = """<style>
.jp-OutputArea-child:has(.hl-live) + .jp-OutputArea-child:has(.hl-saved),
.jp-OutputArea-child:not(:has(.hl-live)):has(+ .jp-OutputArea-child .hl-saved) { display: none; }
</style>"""


def _has_user() -> bool:
    """JupyterLab lets a cell ask for input. papermill and nbconvert, where nobody would answer, do not."""
    request: dict[str, Any] = getattr(get_ipython(), "get_parent", dict)()
    return bool(request.get("content", {}).get("allow_stdin"))


class Interactive:
    """Shows as its `widget` where someone can use that, and as static output elsewhere."""

    def __init__(self) -> None:
        self.view = ipywidgets.HTML(layout={"flex": "1 1 auto", "min_width": "0"})
        self.widget: ipywidgets.Widget = self.view
        self._saved: list[Any] = []

    def show(self, html: Callable[[], str], failure: str = "This cannot be shown.") -> None:
        """A callback's exception would reach only the log, and leave the old figures standing."""
        try:
            self.view.value = html()
        except Exception as error:
            text = escape(redacted(f"{type(error).__name__}: {error}"))
            self.view.value = f'<p role="alert"><strong>{failure}</strong> {text}</p>'

    def static(self) -> str:
        """HTML for when nobody can use the widget."""
        raise NotImplementedError

    def _to_save(self) -> HTML:
        return HTML(f'{_ONE_OF_TWO}<div class="hl-saved">{self.static()}</div>')

    def keep(self) -> None:
        """Bring the static form that the notebook saves up to date."""
        for output in self._saved:
            output.update(self._to_save())

    def _ipython_display_(self) -> None:
        if not _has_user():
            display(HTML(self.static()))
            return
        self.widget.add_class("hl-live")
        display(self.widget._repr_mimebundle_() | {"text/plain": ""}, raw=True)
        self._saved.append(display(self._to_save(), display_id=True))
