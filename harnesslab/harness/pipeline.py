"""Steps joined into a graph."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile
from typing import Any

from harnesslab.data.media import readable
from harnesslab.data.values import fold, spelling
from harnesslab.errors import InputError, choices, require_known
from harnesslab.harness.description import require_description
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.harness.template import Placeholder, Unfilled


class Pipeline:
    """Steps that together do one task.

    A step is given the task's inputs and the outputs of the steps that it `needs`, directly or
    not. Steps run one at a time, as listed unless `needs` says otherwise, so that nothing runs
    after an escalation.

    Parameters
    ----------
    steps
        The steps. An unknown name in `needs`, a name used twice and a cycle are refused here.
    results
        The steps whose outputs must be right for a task that is run end to end to be correct.
        The default is every graded step whose output no later graded step builds on.
    description
        What it does, for the report. For a file that a notebook loads, the default is its docstring.
    """

    is_observed = False
    """Whether its steps are called by code that `observe` was given, and not by the harness."""

    def __init__(
        self, steps: Iterable[Step], *, results: Sequence[str] | None = None, description: str | None = None
    ) -> None:
        require_description(description)
        listed, self.description = list(steps), description
        if not listed or not all(isinstance(step, Step) for step in listed):
            raise InputError("A Pipeline takes a list of one or more Steps.")
        names = [step.name for step in listed]
        for index, name in enumerate(names):
            if spelling(name, names[:index]):
                raise InputError(f"Two steps are named {name!r}.")
        needs = {step.name: names[:i] if step.needs is None else step.needs for i, step in enumerate(listed)}
        self.results = [results] if isinstance(results, str) else results
        wanted = {f"Step {name!r} needs": needed for name, needed in needs.items()}
        for who, needed in (wanted | {"results names": self.results or []}).items():
            for name in needed:
                if name not in names:
                    raise InputError(f"{who} {name!r}, which is not a step. {choices(name, names)}")
        graph = TopologicalSorter(needs)
        try:
            graph.prepare()
        except CycleError as error:
            raise InputError(
                f"The steps need each other in a circle: {' -> '.join(error.args[1])}."
            ) from None

        self.upstream: dict[str, set[str]] = {}
        ready: list[str] = []
        while graph.is_active():
            ready = sorted([*ready, *graph.get_ready()], key=names.index)
            name = ready.pop(0)
            self.upstream[name] = set(needs[name]).union(*(self.upstream[needed] for needed in needs[name]))
            graph.done(name)
        self.steps = tuple(listed[names.index(name)] for name in self.upstream)

    def __getitem__(self, name: str) -> Step:
        require_known("step", name, self.upstream)
        return next(step for step in self.steps if step.name == name)

    def only(self, name: str | None) -> Step:
        """The step of that name; or with none, the one step that there is."""
        if name is None and len(self.steps) > 1:
            raise InputError(f"Say which step, with step=NAME. There is: {', '.join(self.upstream)}.")
        return self.steps[0] if name is None else self[name]

    def may_be_result(self, name: str) -> bool:
        """Whether a task may end with this step's output, as far as is known before a run."""
        if self.results is not None:
            return name in self.results
        later = [step for step in self.steps if name in self.upstream[step.name]]
        return all(step.when and not spelling(name, step.names) for step in later)

    def __repr__(self) -> str:
        return f"Pipeline({', '.join(self.upstream)})"

    def require_inputs(self, inputs: Iterable[str], owner: str) -> None:
        """Refuse inputs that lack what a step needs, or that an output would hide."""
        given = list(inputs)
        folded = set(map(fold, given))
        for step in self.steps:
            upstream = self.upstream[step.name]
            for name in sorted(upstream):
                if fold(name) in folded:
                    raise InputError(f"{owner} has an input named {name!r}, like a step. Rename one of them.")
            placeholders = list(self._placeholders(step, given))
            outputs = [placeholder.name for placeholder in placeholders if placeholder.name in self.upstream]
            for name in [*step.names, *outputs]:
                if fold(name) in folded or spelling(name, upstream):
                    continue
                if name in self.upstream and name != step.name:
                    raise InputError(f"Step {step.name!r} uses the output of {name!r}: add it to its needs=.")
                hint = choices(name, [*given, *sorted(upstream)])
                raise InputError(f"Step {step.name!r} needs the input {name!r}, which {owner} lacks. {hint}")
            for placeholder in placeholders:
                if placeholder.path and placeholder.name in upstream:
                    _require_field(self[placeholder.name], placeholder)

    def require_values(self, inputs: Mapping[str, Any], owner: str) -> None:
        """Refuse values that lack a placeholder's field or format, and files that cannot be sent."""
        inputs = readable(inputs)
        for step in self.steps:
            for placeholder in self._placeholders(step, inputs):
                if step.each and placeholder.name in ("item", "items") and not placeholder.path:
                    if not placeholder.is_plain or "." in step.each:
                        continue
                    placeholder = replace(placeholder, name=step.each)
                if placeholder.name in inputs:
                    try:
                        placeholder.require(inputs[placeholder.name])
                    except Unfilled as error:
                        raise InputError(f"Step {step.name!r}, {owner}: {error}") from None

    def _placeholders(self, step: Step, inputs: Iterable[str]) -> Iterator[Placeholder]:
        """Those of the step's prompts that are filled in from its inputs."""
        earlier = takewhile(lambda name: name != step.name, self.upstream)
        element = ["items" if step.batch else "item"] if step.each else []
        names = [*inputs, *earlier, *element]
        for work in step.works:
            if isinstance(prompt := getattr(work, "prompt", work), Prompt):
                yield from (
                    placeholder
                    for placeholder in prompt.placeholders(names).values()
                    if placeholder.name not in prompt.fields
                )


def _require_field(source: Step, placeholder: Placeholder) -> None:
    """Refuse a field that the output of `source` is known not to have."""
    prompt, field = source.run, placeholder.path[0]
    if not isinstance(prompt, Prompt) or prompt.parse or source.each or source.fallback is not None:
        return
    if prompt.output is None or prompt.output.model_config.get("extra") == "allow":
        return
    if field not in prompt.output.model_fields and not hasattr(prompt.output, field):
        hint = choices(field, prompt.output.model_fields)
        raise InputError(f"{placeholder.text} is not a field of the output of {source.name!r}. {hint}")


def as_pipeline(work: Step | Pipeline, *, may_be_observed: bool = False) -> Pipeline:
    if not isinstance(work, Step | Pipeline):
        raise InputError(
            f"Expected a Step or a Pipeline, not {work!r:.80}. Put existing code in hl.observe(...)."
        )
    if isinstance(work, Pipeline) and work.is_observed and not may_be_observed:
        raise InputError("This needs Steps that can run by themselves, and observed code has none.")
    return work if isinstance(work, Pipeline) else Pipeline([work])
