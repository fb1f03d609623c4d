"""A failure's files as a page shows them."""

import base64
from io import BytesIO
from typing import NamedTuple

from harnesslab.data.input_files import InputFile
from harnesslab.data.media import PDF, type_of

LONGEST_SIDE = 1600
_RASTER = ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP")


class Picture(NamedTuple):
    """A data URL, or else the reason why there is none."""

    name: str
    url: str = ""
    reason: str = ""


def _drawn(content: bytes) -> bytes:
    """The pixels as a JPEG of ours, so that nothing else of the file reaches the page."""
    from PIL import Image, ImageOps

    with Image.open(BytesIO(content), formats=_RASTER) as opened:
        opened.draft("RGB", (LONGEST_SIDE, LONGEST_SIDE))
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I;16"):  # Converting would clip it.
            image = image.convert("I").point(lambda value: value / 256)
        image = image.convert("RGBA")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    page, file = Image.new("RGB", image.size, "white"), BytesIO()
    page.paste(image, mask=image)
    page.save(file, "JPEG", quality=85)
    return file.getvalue()


def picture_of(file: InputFile) -> Picture:
    if (content := file.content()) is None:
        lost = f"it is no longer at {file.path}, or has changed" if file.path else "it had no path"
        return Picture(file.name, reason=f"Not shown: {lost}, and the run's store has no copy or is gone.")
    if type_of(content) == PDF:
        return Picture(file.name, reason="A PDF is not shown here.")
    try:
        return Picture(file.name, f"data:image/jpeg;base64,{base64.b64encode(_drawn(content)).decode()}")
    except Exception:  # Pillow's readers raise many types.
        return Picture(file.name, reason="Not shown: it is damaged, or is no raster image.")
