"""One change to a step, with the Python that makes it."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from harnesslab.data.values import as_text
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step

_IMPORTS = "from dataclasses import replace\n\nimport harnesslab as hl"
_HAND_OVER = "if not (verdict := check(output, inputs)):\n    raise NeedsHuman(verdict.reason)\n"


class Value(NamedTuple):
    """A value, and the Python for it. A model's text is in that only as a quoted string."""

    value: Any
    code: str

    @classmethod
    def of(cls, value: Any) -> "Value":
        return cls(value, repr(value))


def _lines(prompt: Prompt) -> list[str]:
    examples = (f"example: {as_text(asked)!r} -> {as_text(answer)!r}" for asked, answer in prompt.examples)
    settings = {
        "max_tokens": prompt.max_tokens,
        "output": prompt.output and prompt.output.__name__,
        "parse": getattr(prompt.parse, "__name__", "a function") if prompt.parse else None,
        "structured_output": prompt.structured_output,
    }
    return [*(prompt.system or "").splitlines(), *examples, *(f"{k}={v}" for k, v in settings.items() if v)]


@dataclass(frozen=True, repr=False, eq=False)
class Patch:
    """A fix that `improve` has written. It changes fields of the step's prompt, or of the step itself.

    Attributes
    ----------
    step, kind, description
        The step's name, "prompt" or "check", and what the fix does.
    used
        The tuning cases that it quotes, on which it cannot be scored.
    caution
        What it assumes about cases that the golden set does not have, if anything.
    """

    before: Step
    kind: Literal["prompt", "check"]
    description: str
    changes: Mapping[str, Value]
    setup: str = ""
    used: frozenset[str] = field(default_factory=frozenset)
    is_observed: bool = False
    caution: str = ""

    @property
    def step(self) -> str:
        return self.before.name

    def applied_to(self, step: Step) -> Step:
        values = {name: each.value for name, each in self.changes.items()}
        if self.kind == "check":
            return replace(step, **values)
        assert isinstance(step.run, Prompt)
        return replace(step, run=replace(step.run, **values))

    @property
    def python(self) -> str:
        """To paste after the definition of `step`; or for observed code, where its comment says."""
        if self.is_observed:
            code = self.changes["check"].code
            return f"import harnesslab as hl\n\n{self.setup}\ncheck = {code}\n{_HAND_OVER}"
        indent = " " * (8 if self.kind == "prompt" else 4)
        fields = "".join(f"{indent}{name}={each.code},\n" for name, each in self.changes.items())
        if self.kind == "prompt":
            fields = f"    run=replace(\n        step.run,\n{fields}    ),\n"
        return "\n\n".join(filter(None, [_IMPORTS, self.setup, f"step = replace(\n    step,\n{fields})\n"]))

    @property
    def diff(self) -> str | None:
        """Of the prompt. None for a check."""
        before, after = self.before.run, self.applied_to(self.before).run
        if self.kind == "check" or not (isinstance(before, Prompt) and isinstance(after, Prompt)):
            return None
        return "\n".join(list(difflib.unified_diff(_lines(before), _lines(after), lineterm="", n=1))[2:])

    def __repr__(self) -> str:
        return f"Patch({self.step!r}, {self.kind!r}: {self.description})"
