"""The attempts table's column `input_files`, which says where a failure's images and PDFs can be found."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from harnesslab.data.media import Media


class InputFile(BaseModel, frozen=True):
    name: str
    """Its path from the working directory, or only its last part; or a label, if it had no path."""
    sha256: str
    path: str | None = None
    store: str | None = None

    def _candidates(self) -> Iterator[bytes]:
        for path in (self.path, self.name) if self.path else ():
            with suppress(ValueError):
                yield Media(Path(path)).read()
        with suppress(sqlite3.Error, OSError, ValueError):
            if self.store and (store := Path(self.store)).is_file():
                with closing(sqlite3.connect(f"{store.absolute().as_uri()}?mode=ro", uri=True)) as db:
                    query = "SELECT CAST(content AS BLOB) FROM files WHERE sha256 = ?"
                    yield from (content for (content,) in db.execute(query, [self.sha256]).fetchall())

    def content(self) -> bytes | None:
        """What the step was given. A file that has changed since is not that."""
        same = (data for data in self._candidates() if hashlib.sha256(data).hexdigest() == self.sha256)
        return next(same, None)


_CELL = TypeAdapter(list[InputFile])


def as_cell(files: Iterable[InputFile]) -> str:
    return json.dumps([file.model_dump(exclude_none=True) for file in files])


def files_in(cell: str | None) -> list[InputFile]:
    """Nothing for a cell that a run did not write, since a log may have a column of this name."""
    with suppress(ValidationError):
        return _CELL.validate_json(cell or "[]")
    return []
