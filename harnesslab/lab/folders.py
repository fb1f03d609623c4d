"""A run's folder: what it records about the run, and reading it again."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from harnesslab.analysis.compose import compose
from harnesslab.analysis.task import Task
from harnesslab.data.attempts import END_TO_END, ISOLATED, Attempts
from harnesslab.data.disk import file_hash, write_file
from harnesslab.data.provenance import Record
from harnesslab.errors import InputError
from harnesslab.files.attempts_file import read_attempts
from harnesslab.files.text import read_text
from harnesslab.lab.history import PastRun, Summary


class RunFile(BaseModel):
    """run.json. `files` has the SHA-256 of the notebook and of each file that it located."""

    format: Literal["harnesslab-run"] = "harnesslab-run"
    version: Literal[1] = 1
    started: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    notebook: str | None = None
    parameters: dict[str, Any] = {}
    is_replay: bool = False
    is_finished: bool = False
    files: dict[str, str] = {}
    steps: dict[str, Record] = {}

    @classmethod
    def of(cls, folder: Path) -> "RunFile":
        """Without run.json, what the notebook's own metadata says."""
        try:
            if (folder / "run.json").exists():
                return cls.model_validate_json(read_text(folder / "run.json"))
            if not (folder / "notebook.ipynb").exists():
                return cls(
                    started=datetime.fromtimestamp(next(folder.iterdir(), folder).stat().st_mtime, UTC)
                )
            ran = json.loads(read_text(folder / "notebook.ipynb"))["metadata"]["papermill"]
            return cls(
                started=datetime.fromisoformat(ran["start_time"]).astimezone(UTC),
                notebook=ran["input_path"],
                parameters=ran["parameters"],
                is_finished=bool(ran["end_time"] and not ran["exception"]),
            )
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(
                f"{folder} is not a run's folder, or is damaged or from a newer harnesslab."
            ) from None

    def save(self, folder: Path) -> None:
        write_file(folder / "run.json", json.dumps(self.model_dump(mode="json"), indent=2) + "\n")

    @property
    def changed_files(self) -> list[str]:
        return [
            name
            for name, old in self.files.items()
            if not Path(name).is_file() or file_hash(Path(name)) != old
        ]


def summary_of(folder: Path) -> Summary:
    try:
        return Summary.model_validate_json(read_text(folder / "summary.json"))
    except ValidationError:
        raise InputError(f"{folder / 'summary.json'} is damaged, or from a newer harnesslab.") from None


def task_of(folder: Path) -> Task:
    """The task that a run saved, from its attempts."""
    if (folder / "run.json").exists() and not (run := RunFile.of(folder)).is_finished and run.notebook:
        raise InputError(f"The run in {folder} did not finish.")
    summary, attempts = summary_of(folder), read_attempts(folder / "attempts.csv")
    if any(step["assumed"] for step in summary.steps):
        raise InputError(
            f"{folder}: its attempts alone do not give its summary, because it has assumed steps. "
            f"To use the measured steps only, name {folder / 'attempts.csv'}."
        )
    mode = END_TO_END if summary.end_to_end else ISOLATED
    attempts = Attempts(attempts.frame.assign(mode=attempts.frame["mode"].fillna(mode)))
    task = compose(attempts, mix=summary.mix or None, level=summary.level)
    if (bounds := summary.task.correct_bounds) != task.correct_bounds:  # It was told which cases are shared.
        return compose(attempts, shared_cases=bounds is None, mix=summary.mix or None, level=summary.level)
    return task


def past_runs(places: list[Path]) -> list[PastRun]:
    """The finished runs in these folders and directly inside them, with those that they set aside."""
    runs = {}
    for place in places:
        if not place.is_dir():
            raise InputError(f"{place}: there is no such folder.")
        for pattern in ("", "*/", "earlier/*/", "*/earlier/*/"):
            for folder in (file.parent for file in place.glob(f"{pattern}summary.json")):
                if not (run := RunFile.of(folder)).is_replay and (run.is_finished or not run.notebook):
                    series = [Path(run.notebook or "saved by hand").stem, run.parameters.get("pipeline")]
                    name = ": ".join(str(Path(str(part))) for part in series if part)
                    runs[folder.resolve()] = PastRun(
                        str(folder), name, run.started, summary_of(folder), run.steps
                    )
    if not runs:
        raise InputError(f"There is no finished run in {', '.join(map(str, places))}.")
    return list(runs.values())
