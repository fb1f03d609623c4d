"""The figure that every chart is drawn on. It is apart from the charts because matplotlib loads slowly."""

import io

from matplotlib.figure import Figure


class Chart(Figure):
    """A figure that shows itself in a notebook. It leaves pyplot, and so the user's own figures, alone."""

    def encoded(self, kind: str) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=kind, dpi=110, metadata={"Date": None} if kind == "svg" else None)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png")
