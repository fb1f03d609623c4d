"""New instructions for a prompt, which gepa has a model write after reading its failures."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from harnesslab.data.cases import Case
from harnesslab.data.values import as_text, digest
from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.attempt import Attempt
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Step
from harnesslab.improving.answers import answer_in, golden_outputs
from harnesslab.improving.bench import ByCase, Seen
from harnesslab.improving.patch import Patch, Value
from harnesslab.improving.prompts import turns_in
from harnesslab.improving.race import Course
from harnesslab.models.base import Model
from harnesslab.stats.arrays import CORRECT

LONGEST = 600
"""The tokens of a new instruction."""
_SHOWN = 2000
T = TypeVar("T")


class _Silent:
    def log(self, message: str) -> None:
        """gepa would print each proposal."""


def _can_be_filled(new: Prompt, old: Prompt) -> bool:
    """Whether the model has made up no placeholder."""
    with suppress(InputError):
        return set(new.names) <= set(old.names) and new.placeholders(old.names) is not None
    return False


class _Adapter:
    """How gepa runs the step. A case is its id."""

    propose_new_texts = None

    def __init__(
        self, course: Course, step: Step, prompt: Prompt, base: ByCase, rewriter: Model | None
    ) -> None:
        self._course, self._step, self._prompt, self._rewriter = course, step, prompt, rewriter
        self._seen: dict[str, ByCase] = {prompt.system or "": dict(base)}
        self._said_of_answer = (
            "The right answer is"
            if golden_outputs(step, base)
            else "A right reply keeps its form, and agrees with"
        )
        self.fault: Exception | None = None
        """gepa swallows what a call raises, and goes on."""

    def _run(self, work: Callable[[], T], otherwise: T) -> T:
        try:
            return otherwise if self.fault else work()
        except (InputError, RunStopped) as error:
            self.fault = error
            return otherwise

    def evaluate(self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        seen = self._seen.setdefault(candidate["system"], {})
        prompt = replace(self._prompt, system=candidate["system"])
        new = list(dict.fromkeys(case for case in batch if case not in seen))
        if _can_be_filled(prompt, self._prompt):
            seen |= self._run(lambda: self._course.run(replace(self._step, run=prompt), new), ByCase())
        episodes = [seen.get(case) for case in batch]
        scores = [float(each is not None and each.ending == CORRECT) for each in episodes]
        return EvaluationBatch(list(batch), scores, episodes if capture_traces else None)

    def _asked(self, attempt: Attempt) -> str:
        """The end of a conversation, which is what a reply answers."""
        turns = [each for each in turns_in(self._prompt, attempt) if isinstance(each["content"], str)]
        if len(turns) == 1:
            return str(turns[0]["content"])
        return "\n".join(f"{each['role']}: {each['content']}" for each in turns)[-_SHOWN:]

    def _record(self, seen: Seen) -> dict[str, str]:
        first, answer = seen.episode.attempts[0], answer_in(self._step, seen)
        runs = first.parts or [first]
        faults = [
            first.flaw and f"The reply was {first.flaw}.",
            first.reason and f"It was rejected: {first.reason}",
        ]
        wanted = None if answer is None else f"{self._said_of_answer}: {as_text(answer)}"
        feedback = "Right." if seen.ending == CORRECT else " ".join(filter(None, ["Wrong.", *faults, wanted]))
        texts = {
            "Input": "\n\n".join(self._asked(run) for run in runs),
            "Reply": "\n\n".join(run.text or "" for run in runs),
            "Feedback": feedback,
        }
        return {name: text[:_SHOWN] for name, text in texts.items()}

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {"system": [self._record(seen) for seen in eval_batch.trajectories if seen]}

    def reflect(self, question: Any) -> str:
        """The reply goes through the store and the caps like any other."""
        prompt = Prompt("{question!s}", max_tokens=LONGEST)
        step = Step(
            f"{self._step.name}: rewriter", prompt, model=self._rewriter, grade=lambda output, inputs: True
        )
        case = Case(digest(question)[:16], {"question": question}, None)

        def ask() -> str:
            last = self._course.bench.run(step, [case])[1][step.name][case.id].episode.last
            if last.error:
                raise InputError(f"{last.error}.")
            return last.text or ""

        return self._run(ask, "")


def rewritten(course: Course, step: Step, base: ByCase, rewriter: Model | None, calls: int) -> Patch | None:
    """gepa's best instruction after about that many calls, if it is a new one."""
    prompt = step.run
    assert isinstance(prompt, Prompt)
    cases = [case for case in course.cases if case in base and base[case].ending is not None]
    adapter: Any = _Adapter(course, step, prompt, base, rewriter)
    floor = course.calls_left - calls
    result: Any = optimize(
        {"system": prompt.system or ""},
        trainset=cases[::2],
        valset=cases[1::2],
        adapter=adapter,
        reflection_lm=adapter.reflect,
        max_metric_calls=2 * calls,
        stop_callbacks=lambda gepa_state: bool(adapter.fault) or course.calls_left <= floor,
        logger=_Silent(),
        seed=course.bench.seed,
    )
    if adapter.fault:
        raise adapter.fault
    if (system := result.best_candidate["system"]) == (prompt.system or ""):
        course.notes.append(f"No rewritten instruction did better for “{step.name}”.")
        return None
    return Patch(step, "prompt", "its instructions rewritten", {"system": Value.of(system)})
