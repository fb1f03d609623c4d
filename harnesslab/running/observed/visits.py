"""A step's calls in one task as its visits: which are retries, and which are the items of a list."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from harnesslab.data.parsing import structure
from harnesslab.running.observed.calls import Call
from harnesslab.running.observed.objects import parts_of, shape

Tries = list[Call]
"""A call, and its retries."""


@dataclass(frozen=True)
class Visit:
    """One pass through a step. Unless it `fans_out`, it has one item.

    Attributes
    ----------
    key
        The one under which a node's answer has its list.
    sizes
        If each call gives a piece of the list, and not one element: how long each piece was.
    turns
        The calls before it in which an agent only asked for tools.
    is_chosen
        Whether it is an earlier call once more, since the code went on with that one's output.
    """

    items: list[Tries]
    fans_out: bool = False
    key: Any = None
    sizes: Sequence[int] | None = None
    turns: Sequence[Call] = ()
    is_chosen: bool = False

    @property
    def calls(self) -> list[Call]:
        return [call for tries in self.items for call in tries]

    def _elements(self, answer: Any) -> list[Any]:
        elements = structure(answer if self.key is None else structure(answer)[self.key])
        return list(elements) if isinstance(elements, list | tuple) else []

    def _under_key(self, value: Any) -> Any:
        return value if self.key is None else {self.key: value}

    def answers(self, answer: Any) -> list[Any] | None:
        """Each item's part of the answer. None if it cannot be divided among them."""
        if not self.fans_out:
            return [answer]
        elements = self._elements(answer)
        if len(elements) != (len(self.items) if self.sizes is None else sum(self.sizes)):
            return None
        if self.sizes is not None:
            elements = [elements[start:end] for start, end in pairwise([0, *accumulate(self.sizes)])]
        return list(map(self._under_key, elements))

    def sample(self, answer: Any) -> Any:
        """Something of the kind that one item's answer is."""
        elements = self._elements(answer)
        return self._under_key(elements if self.sizes is not None else next(iter(elements), None))

    def joined(self, outputs: list[Any]) -> Any:
        """The items' outputs as the step's."""
        if self.key is not None:
            outputs = [each.get(self.key) if isinstance(each, dict) else each for each in outputs]
        if self.sizes is not None and all(isinstance(output, list) for output in outputs):
            outputs = [element for output in outputs for element in output]
        return self._under_key(outputs)


def depth_of(value: Any) -> int:
    """How deeply its lists are nested."""
    value = structure(value)
    return 1 + max(map(depth_of, value), default=0) if isinstance(value, list | tuple) else 0


def _asks_for_tools(call: Call) -> bool:
    # Of a conversation in an update, only the last message is the node's own.
    parts = parts_of(call.returned, 1 if call.role.node else 0)
    messages = [part[-1] if isinstance(part, list) and part else part for part in parts]
    return any(
        getattr(each, "tool_calls", None) or getattr(each, "stop_reason", None) == "tool_use"
        for each in messages
    )


def _with_turns(runs: list[Tries]) -> list[Visit]:
    """An agent's requests for tools lead up to its answer, and are no answers themselves."""
    visits, turns = [], list[Call]()
    for tries in runs:
        if tries is not runs[-1] and _asks_for_tools(tries[-1]):
            turns += tries
        else:
            visits.append(Visit([tries], turns=turns))
            turns = []
    return visits


def _positions(calls: Sequence[Call], name: str, source: Any) -> dict[Hashable, list[int]] | None:
    """Where each value of that argument lies in a list or a text, if they all do."""
    values = {call.shapes.get(name): call.arguments.get(name) for call in calls}
    found: dict[Hashable, list[int]] = {}
    if isinstance(source, str) and all(
        isinstance(value, str) and value in source for value in values.values()
    ):
        return {key: [source.find(value)] * source.count(value) for key, value in values.items()}  # type: ignore[arg-type]
    for position, element in enumerate(source) if isinstance(source, list | tuple) else ():
        found.setdefault(shape(element), []).append(position)
    return found if values.keys() <= found.keys() else None


def _item_argument(
    calls: Sequence[Call], known: Any
) -> tuple[str | None, Mapping[Hashable, list[int]] | None]:
    """The argument that tells the items apart; and if they come from something `known`, their places."""
    distinct = {name: len({call.shapes.get(name) for call in calls}) for name in calls[0].shapes}
    varying = [name for name in distinct if distinct[name] > 1]
    for name in varying:
        for source in parts_of(known):
            if positions := _positions(calls, name, source):
                return name, positions
    after_accepted = [
        (call, then) for call, then in pairwise(calls) if not (call.is_rejected and call.precedes(then))
    ]
    for name in varying:
        if any(call.shapes.get(name) != then.shapes.get(name) for call, then in after_accepted):
            return name, None
    return None, None


def _in_turn(calls: Sequence[Call]) -> list[Tries]:
    """A call after a rejection is a retry."""
    runs = [[calls[0]]]
    for call in calls[1:]:
        if runs[-1][-1].is_rejected and runs[-1][-1].precedes(call):
            runs[-1].append(call)
        else:
            runs.append([call])
    return runs


def _fanned_out(
    calls: Sequence[Call], name: str, positions: Mapping[Hashable, list[int]] | None
) -> list[list[Tries]]:
    """The items of each pass through the list."""
    rounds: list[dict[Hashable, list[Tries]]] = [{}]
    retried, most = Counter[Hashable](), 0
    for call in calls:
        key = call.shapes.get(name)
        alike = rounds[-1].get(key, [])
        waiting = [tries for tries in alike if tries[-1].is_rejected and tries[-1].precedes(call)]
        is_new = not positions or len(alike) < len(positions[key])
        if not (waiting or is_new):
            others = (tries for each in rounds[-1].values() for tries in each)
            if most > retried[key] or any(tries[-1].is_rejected for tries in others):  # All are done again.
                waiting = [min(alike, key=len)]
            else:
                rounds.append({})
        if waiting:
            waiting[0].append(call)
            retried[key] = len(waiting[0]) - 1
            most = max(most, retried[key])
        else:
            rounds[-1].setdefault(key, []).append([call])
    are_concurrent = len({call.lane for call in calls}) > 1

    def in_order(by_key: dict[Hashable, list[Tries]]) -> list[Tries]:
        places = {
            (positions[key][n] if positions and are_concurrent else tries[0].lane[0], tries[0].started): tries
            for key, alike in by_key.items()
            for n, tries in enumerate(alike)
        }
        return [places[place] for place in sorted(places)]

    return list(map(in_order, rounds))


def list_in(answer: Any, call: Call) -> tuple[Any, Any]:
    """The key under which a node's answer has nothing but a list, or None; and what is there."""
    answer = structure(answer)
    if call.role.node and isinstance(answer, Mapping) and len(answer) == 1 and depth_of(*answer.values()):
        return next(iter(answer)), structure(*answer.values())
    return None, answer


def visits_of(
    calls: Sequence[Call], known: Any, answer: Any, output_of: Callable[[Call], Any]
) -> list[Visit]:
    """It fans out if its golden `answer` is a list of its outputs, or its calls go through a list.

    `known` holds the case's inputs and the earlier steps' outputs.
    """
    key, answer = list_in(answer, calls[0])
    runs, depth = _in_turn(calls), depth_of(answer)
    if len(calls) == 1 and not depth:
        return [Visit(runs)]
    outputs = [output for call in calls if (output := output_of(call)) is not None]
    is_list_of_outputs = bool(outputs) and depth > max(map(depth_of, outputs))
    name, positions = _item_argument(calls, known) if len(calls) > 1 else (None, None)
    if len(runs) == 1 and name is None:
        fans_out = is_list_of_outputs and len(answer) == 1 and outputs != [[]]
    else:
        overlap = any(not call.precedes(then) for call, then in pairwise(calls))
        fans_out = is_list_of_outputs or (bool(positions or overlap) and (answer is None or depth > 0))
    if not fans_out:
        return _with_turns(runs)
    visits = []
    for items in _fanned_out(calls, name, positions) if name else [runs]:
        pieces = [output_of(tries[-1]) for tries in items]
        sizes = [len(piece) if isinstance(piece, list) else 1 for piece in pieces]
        visits.append(
            Visit(items, True, key, sizes if depth and not is_list_of_outputs and outputs else None)
        )
    return visits
