"""Small images and PDFs, and the files that a request holds."""

import base64
import random
from io import BytesIO
from pathlib import Path

from PIL import Image

PDF = b"%PDF-1.4\n1 0 obj\n<< /Type /Catalog >>\nendobj\ntrailer\n<< /Root 1 0 R >>\n%%EOF\n"


def picture(seed=0, kind="PNG", side=24):
    """Noise, which no format can make much smaller."""
    file = BytesIO()
    Image.frombytes("RGB", (side, side), random.Random(seed).randbytes(3 * side**2)).save(file, kind)
    return file.getvalue()


def saved(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


def data_url(content, kind="image/png"):
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def files_in(request):
    parts = [
        part for turn in request["messages"] if isinstance(turn["content"], list) for part in turn["content"]
    ]
    urls = [part.get("image_url", {}).get("url") or part.get("file", {}).get("file_data") for part in parts]
    return [base64.b64decode(url.partition(",")[2]) for url in urls if url]
