"""Images and PDFs among a case's inputs.

A file on the disk is read only through a `FileCell` or an `InputPath`. Those are made from a task's own
inputs, so no text or path that a model gives can lead to a file.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from harnesslab.data.disk import expanded, file_hash

MAX_BYTES = 50_000_000
PDF = "application/pdf"
SENT = ("image/png", "image/jpeg", "image/gif", "image/webp", PDF)
"""Other images are known only so that a prompt can refuse them."""
SUFFIX = re.compile(r"\.(?:png|jpe?g|jfif|gif|webp|pdf|tiff?|bmp|hei[cf]|avif|svg)\Z", re.IGNORECASE)
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    PDF: rb"(?:\xef\xbb\xbf)?\s*%PDF-",
    "image/tiff": rb"II\*\0|MM\0\*",
    "image/bmp": rb"BM....\0\0\0\0",
    "image/heif": rb"....ftyp(?:hei|mif1|avif)",
}
_IN_BASE64 = re.compile(
    r"\s*(?:data:(?:image/(?!svg)|application/pdf)[^,]{0,200};base64,"
    r"|(?=iVBORw0KGg|/9j/|R0lGOD|UklGR.{6}XRUJQ|JVBERi0)(?=[A-Za-z0-9+/]{40}))"
)
_CONTAINERS = (dict, list, tuple, np.ndarray)
Key = tuple[object, ...]
"""The keys that lead to a part of a value. Positions in lists are left out."""


class FileCell(str):
    """A golden set's cell that names files. It is the text as typed, and `paths` are the files."""

    paths: tuple[Path, ...] = ()

    @property
    def path(self) -> Path:
        return self.paths[0]


class InputPath(type(Path())):  # type: ignore[misc]
    """A path that is an input of the task. One that is made from it, as by `with_name`, is not."""

    is_input = False


def type_of(content: bytes) -> str | None:
    """The media type of an image or a PDF, by its first bytes."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL)), None)


def label(content: bytes) -> str:
    """What stands for a file that has no name."""
    size = f"{len(content) / 1000:,.0f} kB" if len(content) >= 1000 else f"{len(content)} bytes"
    return f"[{type_of(content) or 'file'}, {size}, sha256 {hashlib.sha256(content).hexdigest()[:12]}]"


def is_whole(content: bytes) -> bool:
    """Whether it is an image or a PDF, and is not cut off or broken. No pixels are decoded."""
    from PIL import Image

    media_type = type_of(content)
    if media_type == PDF:
        return b"%%EOF" in content.rstrip(b"\0")[-4096:]
    if media_type not in SENT:
        return media_type is not None
    try:
        with Image.open(file := BytesIO(content)) as image:
            start = file.tell()
            image.verify()
    except Exception:  # Pillow's readers raise many types.
        return False
    ending = {"image/jpeg": b"\xff\xd9", "image/gif": b"\0;"}.get(str(media_type), b"")
    return content.rfind(ending) >= start or not ending


def is_pil(value: Any) -> bool:
    return hasattr(type(value), "getbands")


def _encoded(image: Any) -> bytes:
    """Upright, as JPEG if it was one, and otherwise as PNG."""
    from PIL import ImageOps

    file, upright = BytesIO(), ImageOps.exif_transpose(image)
    if image.format in ("JPEG", "MPO"):
        upright.convert("RGB").save(file, "JPEG", quality=95)
    else:
        is_kept = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
        (upright if is_kept else upright.convert("RGB")).save(file, "PNG")
    return file.getvalue()


@dataclass(frozen=True)
class Media:
    """One image or PDF: a path, bytes, base64 or a PIL image. Its methods raise `ValueError`."""

    source: Any

    @property
    def path(self) -> Path | None:
        return self.source if isinstance(self.source, Path) else None

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"{self.path or 'the file'} {cause}.")

    def read(self) -> bytes:
        source = self.source
        try:
            if isinstance(source, Path):
                size = source.stat().st_size
                content = source.read_bytes() if source.is_file() and size <= MAX_BYTES else b""
            else:
                if isinstance(source, str):
                    source = base64.b64decode(source)
                content = _encoded(source) if is_pil(source) else bytes(source)
                size = len(content)
        except (OSError, ValueError) as error:
            raise self._refusal(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
        if size > MAX_BYTES:
            raise self._refusal(f"is over the limit of {MAX_BYTES // 10**6} MB")
        return content

    def sendable(self) -> bytes:
        """Its content, if a model can be sent that."""
        content = self.read()
        if type_of(content) not in SENT:
            raise self._refusal("is not a PNG, JPEG, GIF, WebP or PDF file, which are what models take")
        if not is_whole(content):
            raise self._refusal("is damaged or cut off")
        return content

    def require_sendable(self) -> None:
        if not is_pil(self.source):  # Any of those can be sent, and encoding one is slow.
            self.sendable()

    def part(self) -> dict[str, Any]:
        """As a part of a message, in the form of Chat Completions."""
        content = self.sendable()
        url = f"data:{type_of(content)};base64,{base64.b64encode(content).decode()}"
        if type_of(content) != PDF:
            return {"type": "image_url", "image_url": {"url": url}}
        name = self.path.name if self.path else f"{hashlib.sha256(content).hexdigest()[:12]}.pdf"
        return {"type": "file", "file": {"filename": name, "file_data": url}}


def is_media_path(value: Any) -> bool:
    return isinstance(value, Path) and bool(SUFFIX.search(value.name))


def _is_dataset_image(value: Any) -> bool:
    """The form in which Hugging Face's data sets keep an image in Parquet."""
    return isinstance(value, dict) and value.keys() == {"bytes", "path"} and isinstance(value["bytes"], bytes)


def as_media(value: Any) -> list[Media]:
    """The files that a value stands for. For a list or a mapping, see `media_in`."""
    if isinstance(value, FileCell):
        return list(map(Media, value.paths))
    if isinstance(value, str):
        return [Media(value[start.end() :])] if (start := _IN_BASE64.match(value)) else []
    if isinstance(value, InputPath):
        return [Media(expanded(value))] if value.is_input else []
    if isinstance(value, BytesIO):
        value = value.getvalue()
    elif _is_dataset_image(value):
        value = value["bytes"]
    if isinstance(value, bytes | bytearray):
        return [Media(value)] if type_of(bytes(value[:32])) else []
    return [Media(value)] if is_pil(value) else []


def _is_leaf(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_dataset_image(value)
    if isinstance(value, np.ndarray):
        return value.dtype != object or value.ndim != 1
    # A list of numbers may be a long vector.
    return type(value) not in _CONTAINERS or not value or isinstance(value[0], int | float)


def leaves(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """What nested dicts and lists hold."""
    if _is_leaf(value):
        yield key, value
    elif isinstance(value, dict):
        for name, part in value.items():
            yield from leaves(part, (*key, name))
    else:
        for part in value:
            yield from leaves(part, key)


def replaced(value: Any, change: Callable[[Key, Any], Any], key: Key = ()) -> Any:
    """The value with its `leaves` changed. Where none of them changes, it is the same object."""
    if _is_leaf(value):
        return change(key, value)
    if isinstance(value, dict):
        changed = {name: replaced(part, change, (*key, name)) for name, part in value.items()}
        return value if all(changed[name] is part for name, part in value.items()) else changed
    parts = [replaced(part, change, key) for part in value]
    if all(new is old for new, old in zip(parts, value, strict=True)):
        return value
    return tuple(parts) if isinstance(value, tuple) else parts


def media_in(value: Any) -> list[Media]:
    return [media for _, leaf in leaves(value) for media in as_media(leaf)]


def _as_input(_: Key, value: Any) -> Any:
    if not is_media_path(value):
        return value
    path = InputPath(value)
    path.is_input = True
    return path


def readable(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """A task's own inputs, with the paths of images and PDFs marked as files that a prompt may send."""
    return {
        name: value if type(value) is str else replaced(value, _as_input) for name, value in inputs.items()
    }


def _hashed(_: Key, value: Any) -> Any:
    if is_pil(value):  # By its pixels, since encoders differ.
        pixels = hashlib.sha256(value.tobytes() + bytes(value.getpalette() or ())).hexdigest()
        return {"mode": value.mode, "size": value.size, "sha256": pixels}
    if isinstance(value, FileCell) or is_media_path(value):
        paths = value.paths if isinstance(value, FileCell) else [expanded(value)]
        with suppress(OSError):  # A function may be about to write it.
            return {"sha256": list(map(file_hash, paths))}
    return value.getvalue() if isinstance(value, BytesIO) else value


def by_content(value: Any) -> Any:
    """A task's input with a hash in place of each file, so that ids and hashes follow what it holds."""
    return value if type(value) is str else replaced(value, _hashed)
