"""The saved outputs of one task, from which a run can restart."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from harnesslab.data.disk import replacing, require_writable
from harnesslab.data.keys import masked, unmasked
from harnesslab.data.media import by_content
from harnesslab.data.values import digest, plain
from harnesslab.errors import InputError
from harnesslab.harness.inputs import may_have_used
from harnesslab.harness.step import Step
from harnesslab.running.typed import output_type

HEADER = {"format": "harnesslab-task", "version": 1}


def _loaded(step: Step, data: Any, *, typed: bool) -> Any:
    try:
        return TypeAdapter(output_type(step)).validate_json(json.dumps(data)) if typed else data
    except (NameError, TypeError, PydanticUserError) as error:
        raise ValueError(str(error)) from None


def _survives(step: Step, output: Any, *, typed: bool) -> bool:
    try:
        return bool(_loaded(step, plain(output), typed=typed) == output)
    except ValueError:
        return False


class Workspace:
    """One JSON file for a task. A person may correct an output in it before a restart."""

    def __init__(self, folder: Path, task: str, inputs: Mapping[str, Any]) -> None:
        self.path = folder / f"{re.sub(r'[^A-Za-z0-9_-]', '_', task)[:60]}-{digest(task)[:8]}.json"
        require_writable(self.path)
        self._task = task
        self._digests = {name: digest(plain(by_content(value)))[:16] for name, value in inputs.items()}
        self._steps: dict[str, Any] = {}

    def save(self, step: Step, output: Any, read: set[str], *, accepted: bool) -> None:
        form = next(
            (form for form in ("typed", "json") if _survives(step, output, typed=form == "typed")), None
        )
        inputs = {name: hashed for name, hashed in self._digests.items() if may_have_used(name, read)}
        self._steps[step.name] = {
            "accepted": accepted,
            "output": plain(output),
            "form": form,
            "inputs": inputs,
            "as_written": digest([accepted, plain(output)])[:16],
        }
        [text] = masked([json.dumps(HEADER | {"id": self._task, "steps": self._steps}, indent=2)])
        with replacing(self.path) as draft:
            draft.write_text(text, encoding="utf-8")

    def keep(self, steps: list[Step], *, is_restart: bool) -> dict[str, Any]:
        """The saved outputs of those of these steps that ran. All others go with the next save."""
        if not steps and not self.path.exists():
            return {}
        try:
            saved: Any = json.loads(unmasked(json.dumps(json.loads(self.path.read_bytes()))))
            if not HEADER.items() <= saved.items():
                raise ValueError("it is not a task file that this version reads")
            for name, entry in saved["steps"].items():
                is_corrected = entry["as_written"] != digest([entry["accepted"], entry["output"]])[:16]
                if is_corrected and not is_restart:
                    raise ValueError(
                        f"the output of {name!r} was corrected, and running it all again would lose that. "
                        "Pass restart= with the step to start from"
                    )
            ran = [step for step in steps if step.when is None or step.name in saved["steps"]]
            outputs = {step.name: self._output(step, saved["steps"].get(step.name)) for step in ran}
        except OSError:
            raise InputError(f"Task {self._task!r} has no saved outputs in {self.path.parent}.") from None
        except (ValueError, LookupError, AttributeError) as error:
            raise InputError(f"{self.path}: {error}.") from None
        self._steps = {name: saved["steps"][name] for name in outputs}
        return outputs

    def _output(self, step: Step, saved: Mapping[str, Any] | None) -> Any:
        if not saved or not saved["accepted"]:
            raise ValueError(f"step {step.name!r} has no accepted output. Restart from there, or correct it")
        if changed := [name for name, hashed in saved["inputs"].items() if self._digests.get(name) != hashed]:
            raise ValueError(f"step {step.name!r} read the input {changed[0]!r}, which has changed since")
        if saved["form"] is None:
            raise ValueError(
                f"the output of step {step.name!r} cannot be rebuilt from JSON. Annotate its return type"
            )
        return _loaded(step, saved["output"], typed=saved["form"] == "typed" and saved["output"] is not None)
