"""How observed steps hang together, as far as their runs show: their order, and which builds on which."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import islice, permutations
from typing import Any

from harnesslab.graders.common import needs_answer
from harnesslab.running.observed.app import Observed
from harnesslab.running.observed.calls import RESULT, Call
from harnesslab.running.observed.objects import SCALARS, fields_of, holds, parts_of, shape
from harnesslab.running.results import TaskReads

Pair = tuple[str, str]
"""An earlier step and a later one."""
_USUALLY = 0.8
"""In a smaller share of tasks, an output among a later step's arguments may be a coincidence."""
_TASKS_TRACED, _PIECES_TRACED = 200, 20


def was_passed(output: Any, calls: Sequence[Call], inputs: Any = None) -> bool:
    """Whether those calls were given an output or a piece of it, which the task's `inputs` do not have."""
    given = [value for call in calls for name, value in call.arguments.items() if name in call.read]
    is_divisible = fields_of(output) or isinstance(output, list | tuple)
    pieces = list(islice(parts_of(output, 2), 1, _PIECES_TRACED)) if is_divisible else []
    pieces = [
        piece for piece in pieces if isinstance(piece, SCALARS) and piece not in (None, "", True, False)
    ]

    def is_given(piece: Any) -> bool:
        if isinstance(piece, SCALARS) and holds(inputs, piece):  # Then only an argument of its own shows it.
            return _is_part(piece, given) and not _is_part(piece, inputs)
        return holds(given, piece)

    return any(map(is_given, [output, *pieces]))


def _is_part(scalar: Any, whole: Any) -> bool:
    return any(isinstance(part, SCALARS) and part == scalar for part in parts_of(whole))


class Wiring:
    """`graded` are the steps that have an answer in some case."""

    def __init__(self, app: Observed, graded: set[str]) -> None:
        self._app, self.graded = app, graded
        self._before: set[Pair] = set()
        self._not_before: set[Pair] = set()
        self._both: Counter[Pair] = Counter()
        self._passed: Counter[Pair] = Counter()
        self._affected: set[Pair] = set()
        self._routes: dict[Pair, dict[Hashable, set[bool]]] = defaultdict(lambda: defaultdict(set))
        self._finished = 0
        self._after_rejection: dict[str, set[bool]] = defaultdict(set)
        self._was_spared: set[str] = set()

    def _changed(self) -> None:
        for name in ("order", "builds_on"):
            vars(self).pop(name, None)

    def add(
        self,
        calls: Mapping[str, Sequence[Call]],
        outputs: Mapping[str, Any],
        inputs: Any,
        rejected: Collection[str],
    ) -> None:
        """A run of the code, with its steps' last `outputs`, and those of the steps that ended `rejected`."""
        self._changed()
        steps = [name for name in calls if name != RESULT]
        is_traced = RESULT in outputs and self._finished < _TASKS_TRACED
        self._finished += is_traced
        for name in steps:
            self._after_rejection[name].add(
                any(calls[other][-1].precedes(calls[name][0]) for other in rejected if other != name)
            )
        if RESULT in outputs and not rejected:
            self._was_spared |= self._app.upstream.keys() - calls.keys()
        for pair in permutations(steps, 2):
            earlier, later = pair
            (self._before if calls[earlier][0].precedes(calls[later][0]) else self._not_before).add(pair)
            if earlier in outputs and pair in self._before and (is_traced or not self._both[pair]):
                is_all = (
                    RESULT in outputs and later in outputs and shape(outputs[later]) == shape(outputs[RESULT])
                )
                self._both[pair] += 1
                self._passed[pair] += is_all or was_passed(outputs[earlier], calls[later], inputs)
        for earlier in (name for name in steps if is_traced and name in outputs):
            for later in self._app.upstream:
                self._routes[earlier, later][shape(outputs[earlier])].add(later in calls)

    def add_patched(
        self, step: str, before: Mapping[str, Sequence[Call]], after: Mapping[str, Sequence[Call]]
    ) -> None:
        """Steps that get other arguments once an earlier one is put right build on it."""

        def given(calls: Mapping[str, Sequence[Call]], name: str, read: set[str]) -> Any:
            return [[call.shapes.get(key) for key in sorted(read)] for call in calls.get(name, ())[:1]]

        def differs(name: str) -> bool:
            read = next((calls[name][0].read for calls in (before, after) if name in calls), set[str]())
            return bool(given(before, name, read) != given(after, name, read))

        if not differs(step):  # Otherwise each run has something of its own, such as a random id.
            self._affected |= {(step, name) for name in before.keys() & after.keys() if differs(name)}
            self._changed()

    @cached_property
    def order(self) -> list[str]:
        """As listed, except where a step always ran after one that is listed later."""
        left, order, always = (
            [name for name in self._app.upstream if name != RESULT],
            [],
            self._before - self._not_before,
        )
        while left:
            order.append(
                next((name for name in left if not any((other, name) in always for other in left)), left[0])
            )
            left.remove(order[-1])
        return [*order, RESULT]

    def is_fallback(self, step: str) -> bool:
        """Whether it runs only after another step is rejected. It is then neither missed nor out of place."""
        return step in self._was_spared and self._after_rejection.get(step) == {True}

    def _routes_to(self, pair: Pair) -> bool:
        """Whether the earlier step's few outputs decide if the later one runs."""
        ran = list(self._routes.get(pair, {}).values())
        return (
            {True} in ran and {False} in ran and {True, False} not in ran and 2 * len(ran) <= self._finished
        )

    @cached_property
    def builds_on(self) -> dict[str, set[str]]:
        earlier: dict[str, set[str]] = defaultdict(set)
        for pair in self._before:
            is_passed = self._passed[pair] >= _USUALLY * self._both[pair] > 0
            if is_passed or pair in self._affected or self._routes_to(pair):
                earlier[pair[1]].add(pair[0])
        return earlier

    def of(self, task: TaskReads) -> set[str]:
        """The steps that the task is judged by."""
        if RESULT in (self.graded if task.should_escalate else task.labels) or not self.graded:
            return set(self._app.results or [RESULT])
        spared = set(filter(self.is_fallback, task.skipped))
        if self._app.results is not None:
            return set(self._app.results) - spared
        answered, used = self.graded if task.should_escalate else task.labels, set[str]()
        for name in (name for name in reversed(self.order) if name not in spared):
            if name in used or (name in answered and needs_answer(self._app[name].grade)):
                used |= self.builds_on[name].intersection(self.order[: self.order.index(name)])
        return self.graded - used - spared - {RESULT}
