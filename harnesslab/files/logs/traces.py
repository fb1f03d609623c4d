"""Trees of spans as whole tasks, with their steps, retries and model calls."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby

from harnesslab.errors import InputError, choices
from harnesslab.files.logs.entries import Entry, LoggedCall, Score, spent

MAX_NESTING = 1000


@dataclass
class Span:
    trace: str
    id: str
    parent: str | None = None
    name: str = ""
    start: float = 0.0
    seconds: float | None = None
    input: str | None = None
    output: str | None = None
    error: str | None = None
    call: LoggedCall | None = None
    """Set if the span is a model call."""
    is_evaluator: bool = False
    scores: dict[str, Score] = field(default_factory=dict)
    trace_scores: dict[str, Score] = field(default_factory=dict)
    tags: str | None = None
    total_cost: float | None = None
    """The trace's, for an export that does not hold its calls."""


class _SpanTree:
    def __init__(self, spans: dict[str, Span]) -> None:
        self.scores = {name: score for span in spans.values() for name, score in span.trace_scores.items()}
        self.by_id = {key: span for key, span in spans.items() if span.name}
        tops = [span for span in self.by_id.values() if span.parent not in self.by_id]
        if len(tops) != 1:  # The export lacks the span that holds them.
            first = min(self.by_id.values(), key=lambda span: span.start)
            tops = [span for span in tops if not span.parent] or [
                Span(first.trace, "", None, "trace", first.start, tags=first.tags)
            ]
        self.root = tops[0]
        self.scores |= self.root.scores
        self._above = {key: self.above(span) for key, span in self.by_id.items()}
        self.spans = sorted(self.by_id.values(), key=lambda span: (span.start, len(self._above[span.id])))
        self.work = [span for span in self.spans if not any(above.is_evaluator for above in self.chain(span))]
        # Several layers of instrumentation can each record one call. A send that failed is no call.
        outer = {ancestor.id for span in self.work if span.call for ancestor in self._above[span.id]}
        self.calls = [
            span
            for span in self.work
            if span.call and span.id not in outer and not (span.error and span.call.output_tokens is None)
        ]

    def chain(self, span: Span) -> list[Span]:
        return [span, *self._above[span.id]]

    def above(self, span: Span) -> list[Span]:
        lineage = [span]
        while parent := self.by_id.get(lineage[-1].parent or ""):
            lineage.append(parent)
            if len(lineage) > MAX_NESTING:
                raise InputError(
                    f"the spans of trace {span.trace} nest deeper than the limit of {MAX_NESTING}"
                )
        return lineage[1:]

    def entry(self, span: Span, step: str | None, inside: list[Span], calls: list[Span]) -> Entry:
        """A span with no output of its own has that of its last call, or of the outermost span around it."""
        answers = [inner for inner in inside if inner.output and not inner.error]
        last = ([answer for answer in answers if answer.call] or answers)[-1:]
        ids = {inner.id for inner in inside}
        around = [
            up for answer in last for up in reversed(self.chain(answer)) if up.id in ids and not up.call
        ]
        output = next((source.output for source in [span, *around, *last] if source.output), None)
        cells = spent([inner.call for inner in calls if inner.call]) | {
            "step": step,
            "case": span.trace,
            "input": next((source.input for source in [*inside, self.root] if source.input), None),
            "output": output,
            "error": span.error or (inside[-1].error if inside and not output else None),
            "seconds": span.seconds,
            "task_seconds": self.root.seconds,
            "replied_at": datetime.fromtimestamp(span.start, UTC).isoformat() if span.start else None,
            "mode": "end_to_end",
            "tags": self.root.tags,
        }
        return Entry({"cost": None if step else self.root.total_cost} | cells, dict(span.scores))

    def entries(self, steps: Collection[str]) -> list[Entry]:
        """One for each span of a step, charged with every call from its start to the next one's."""
        if not steps:
            return [Entry(self.entry(self.root, None, self.work, self.calls).cells, self.scores)]
        owner = {
            span.id: next(
                (ancestor.id for ancestor in reversed(self.chain(span)) if ancestor.name in steps), None
            )
            for span in self.spans
        }
        if not (tries := [span for span in self.spans if owner[span.id] == span.id]):
            cells = self.entry(self.root, next(iter(steps)), self.work, self.calls).cells
            return [Entry(cells | {"error": self.root.error or "the trace has none of the steps"})]
        inside, charged = defaultdict(list), defaultdict(list)
        for inner in self.work:
            inside[owner[inner.id]].append(inner)
        for inner in self.calls:
            latest = tries[max(0, bisect(tries, inner.start, key=lambda span: span.start) - 1)]
            charged[owner[inner.id] or latest.id].append(inner)
        entries = [self.entry(span, span.name, inside[span.id], charged[span.id]) for span in tries]
        for entry in entries:
            if self.calls and "calls" not in entry.cells:
                entry.cells |= {"calls": 0, "cost": 0}
        return entries


def _newest(some: dict[str, Score], others: dict[str, Score]) -> dict[str, Score]:
    return dict(sorted([*some.items(), *others.items()], key=lambda named: named[1].at))


def _traces(spans: Iterable[Span]) -> list[_SpanTree]:
    grouped: dict[str, dict[str, Span]] = defaultdict(dict)
    spans = list(spans)
    trace_of = {span.id: span.trace for span in spans if span.name}
    for span in spans:  # Exports can overlap, and a score can come apart from its span.
        span.trace = span.trace or trace_of.get(span.id, "")
        known = grouped[span.trace].setdefault(span.id, span)
        kept = grouped[span.trace][span.id] = known if known.name else span
        kept.scores = _newest(known.scores, span.scores)
        kept.trace_scores = _newest(known.trace_scores, span.trace_scores)
    return [_SpanTree(by_id) for by_id in grouped.values() if any(span.name for span in by_id.values())]


def _steps_of(entries: Iterable[Entry]) -> list[str | None]:
    return [entry.cells["step"] for entry in entries]


def entries(spans: Iterable[Span], used: Collection[str], steps: Collection[str] | None) -> Iterator[Entry]:
    """Unless `steps` names them, the steps are the spans under the root that have a `used` score."""
    traces = _traces(spans)
    inner = [span for trace in traces for span in trace.spans if span is not trace.root]
    known = dict.fromkeys(span.name for trace in traces for span in trace.spans)
    for name in set(steps or ()) - known.keys():
        raise InputError(f"no span is named {name!r}. {choices(name, known)[:-1]}")
    steps = dict.fromkeys(steps or (span.name for span in inner if span.scores.keys() & used))
    is_any_model = any(trace.calls for trace in traces)
    # A service's other requests, such as health checks, are traces too.
    kinds = {trace.root.name for trace in traces if trace.calls or trace.scores or not is_any_model}
    tasks = [
        (trace, trace.entries(steps)) for trace in traces if trace.root.name in kinds or trace.root.error
    ]
    orders = ([name for name, _ in groupby(_steps_of(task_entries))] for _, task_entries in tasks)
    final = max(orders, key=lambda order: len(set(order)), default=[None])[-1]
    for trace, task_entries in sorted(tasks, key=lambda task: -len(set(_steps_of(task[1])))):
        if task_entries[-1].cells["step"] == final:
            task_entries[-1].scores = trace.scores | task_entries[-1].scores
        else:
            task_entries[-1].unplaced = trace.scores
        if not steps:  # So that the scores of single spans can be offered.
            offered = {name: Score(None) for span in trace.spans for name in span.scores}
            task_entries[0].scores = offered | task_entries[0].scores
        yield from task_entries
