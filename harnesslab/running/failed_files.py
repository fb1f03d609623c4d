"""Noting the images and PDFs of a failed attempt, so that the failure browser can find them again."""

import hashlib
from collections.abc import Sequence
from contextlib import closing, suppress
from os import PathLike
from pathlib import Path

from harnesslab.data.disk import expanded
from harnesslab.data.encoded import without_files
from harnesslab.data.input_files import InputFile
from harnesslab.data.media import Media, label, media_in, type_of
from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.attempt import Attempt, Job
from harnesslab.harness.inputs import may_have_used
from harnesslab.running.calls.store import Store


def media_of(job: Job, attempt: Attempt) -> list[Media]:
    """Those in the inputs that the step looked at, and those in its requests."""
    given = media_in({name: value for name, value in job.inputs.items() if may_have_used(name, job.read)})
    sent = without_files([reply.request for reply in attempt.replies])[1].values()
    return given + [Media(content) for content in sent if type_of(content)]


def _name(path: Path) -> str:
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


def noted(media: Sequence[Media], store: str | PathLike[str] | None) -> list[InputFile]:
    """Each file once. One that has no path is put in the store, even if no live model was sent it."""
    files: dict[str, InputFile] = {}
    pathless = {}
    for file in media:
        with suppress(ValueError):  # That it cannot be read may be why the step failed.
            sha256 = hashlib.sha256(content := file.read()).hexdigest()
            if sha256 in files:
                continue
            path = file.path and file.path.absolute()
            files[sha256] = InputFile(
                name=_name(path) if path else label(content),
                sha256=sha256,
                path=str(path) if path else None,
                store=str(expanded(store).absolute()) if store else None,
            )
            if not path:
                pathless[sha256] = content
    if store and pathless:
        with suppress(InputError, RunStopped), closing(Store(store)) as opened:  # Then the browser says so.
            opened.put_files(pathless)
    return list(files.values())
