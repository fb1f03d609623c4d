"""What may be wrong with a golden set."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal, NamedTuple

import pandas as pd

from harnesslab.data.attempts import Attempts
from harnesslab.data.cases import Case, is_blank
from harnesslab.data.media import by_content
from harnesslab.data.values import as_text, comparable, digest, fold
from harnesslab.views.formats import listed, plural
from harnesslab.views.sheet import Cell, Displayed, Sheet, clipped

LOPSIDED, FEWEST = 0.8, 10
LONG_TEXT, MANY_VALUES, SHARED = 60, 20, 0.2
"""An input ties cases together if that share of them have a value in common, and it is no category."""
_ID_NAME = re.compile(
    r"(?i)(^|[\W_])(id|doc|document|file|filename|url|customer|user|account|patient|author|database|db"
    r"|repo|session|conversation|thread)$|(?-i:[a-z]I[Dd])$"
)
_ID_VALUE = re.compile(r"(?=\S*\d)(?=\S*[^\W\d])\S{4,}")
Kind = Literal[
    "same id", "duplicate", "conflict", "empty", "lopsided", "always fails", "shared input", "few clusters"
]
SHOWN = 5
_KINDS: dict[Kind, tuple[str, str]] = {
    "conflict": ("The same input, different answers", "One of them is mislabelled."),
    "same id": ("The same id for different inputs", "Give each its own."),
    "duplicate": ("Duplicates", "They count as separate evidence, so ranges come out too narrow."),
    "empty": ("Empty answers", "Fill them in, unless the step is skipped for these cases."),
    "shared input": (
        "An input that many cases share",
        "Such cases tend to fail together, so ranges come out too narrow. Name it with cluster=.",
    ),
    "few clusters": (
        "Few clusters",
        "The cluster is the unit of evidence, so ranges will be wide. Add more.",
    ),
    "lopsided": ("Lopsided answers", "Always giving that answer would score well."),
    "always fails": ("Wrong in every variant", "The case may be mislabelled."),
}


class Finding(NamedTuple):
    kind: Kind
    cases: list[str]
    detail: str


def _answers(case: Case) -> Mapping[str, Any]:
    return case.expected if isinstance(case.expected, Mapping) and case.expected else {"": case.expected}


def _repeated(cases: Sequence[Case]) -> Iterator[Finding]:
    """Inputs count as the same if they differ only in letter case and white space, or in a file's name."""
    alike: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        texts = sorted(
            (fold(name), fold(as_text(comparable(by_content(value)))).split())
            for name, value in case.inputs.items()
        )
        alike[digest(texts)].append(case)
    for group in (group for group in alike.values() if len(group) > 1):
        answers = {
            digest(comparable(case.expected)): as_text(case.expected)
            for case in group
            if not is_blank(case.expected)
        }
        kind: Kind = "conflict" if len(answers) > 1 else "duplicate"
        yield Finding(kind, [case.id for case in group], " | ".join(answers.values()))
    kinds = Counter(name for group in alike.values() for name in {case.id for case in group})
    for name, count in Counter(case.id for case in cases).items():
        if kinds[name] > 1:
            yield Finding("same id", [name], f"{count} cases")


def _is_category(name: str, values: Collection[str]) -> bool:
    """Whether the values are a small set of labels, or numbers, and not documents or ids."""
    if _ID_NAME.search(name) or median(map(len, values)) >= LONG_TEXT:
        return False
    if all(map(_ID_VALUE.fullmatch, values)):
        return len(values) < FEWEST / 2
    return len(values) < MANY_VALUES or not any(re.search(r"[^\W\d]", value) for value in values)


def _related(cases: Sequence[Case]) -> Iterator[Finding]:
    """Inputs that tie together cases which no cluster does, and clusters that are too few."""
    units: dict[str, dict[str, set[object]]] = defaultdict(lambda: defaultdict(set))
    for case in cases:
        for name, value in case.inputs.items():
            if not is_blank(value):
                units[name][fold(as_text(comparable(value)))].add(case.unit)
    count = len({case.unit for case in cases})
    for name, by_value in units.items() if len(units) > 1 else ():
        sharing = set[object]().union(*(group for group in by_value.values() if len(group) > 1))
        is_common = len(by_value) > 1 and len(sharing) >= max(SHARED * count, FEWEST / 2)
        if is_common and not _is_category(name, by_value):
            values = f"{len(by_value):,} values in {len(cases):,} cases"
            yield Finding("shared input", [], f"{name} has {values}: try cluster={name!r}")
    if count < FEWEST and any(case.cluster for case in cases):
        yield Finding("few clusters", [], f"only {plural(count, 'cluster')}, fewer than {FEWEST}")


def _by_answer(cases: Sequence[Case]) -> Iterator[Finding]:
    cases = [case for case in cases if not case.should_escalate]
    names = dict.fromkeys(name for case in cases if not is_blank(case.expected) for name in _answers(case))
    for name in names or [""]:
        answers = [(case.id, _answers(case).get(name)) for case in cases]
        if empty := [case for case, answer in answers if is_blank(answer)]:
            yield Finding("empty", empty, name)
        counts = Counter(as_text(comparable(answer)) for _, answer in answers if not is_blank(answer))
        for answer, count in counts.most_common(1):
            if counts.total() >= FEWEST and count >= LOPSIDED * counts.total():
                where = f"{name}: " if name else ""
                yield Finding("lopsided", [], f"{where}{answer[:80]} in {count:,} of {counts.total():,}")


def _always_failed(runs: Sequence[Attempts], ids: set[str]) -> Iterator[Finding]:
    """The cases that each variant got wrong, and that no attempt got right."""
    frames = (run.of_steps().frame for run in runs)
    frame = pd.concat(
        rows.assign(variant=f"{n} " + rows["variant"].fillna("")) for n, rows in enumerate(frames)
    )
    frame = frame[frame["correct"].notna() & frame["error"].isna() & frame["case"].isin(ids)]
    frame = frame[~frame["should_escalate"] & ~frame["misrouted"]]
    for step, rows in frame.groupby("step", sort=False):
        variants, by_case = rows["variant"].nunique(), rows.groupby("case")
        is_failed = ~by_case["correct"].any() & (by_case["variant"].nunique() == variants) & (variants > 1)
        for case, attempts in rows[rows["case"].map(is_failed)].groupby("case"):
            outputs = attempts["output"].dropna().unique()
            same = f", always with {outputs[0][:80]}" if len(outputs) == 1 else ""
            yield Finding("always fails", [str(case)], f"{step}: wrong in all {variants} variants{same}")


@dataclass(frozen=True, repr=False, eq=False)
class Health(Displayed):
    """What `health` returns. `variants` counts those in which the cases were looked up."""

    cases: int
    variants: int
    findings: Sequence[Finding]
    clusters: int | None = None

    @classmethod
    def of(cls, cases: Sequence[Case], runs: Sequence[Attempts]) -> "Health":
        failed = _always_failed(runs, {case.id for case in cases}) if runs else ()
        variants = sum(max(1, run.frame["variant"].nunique()) for run in runs)
        clusters = len({case.unit for case in cases}) if any(case.cluster for case in cases) else None
        findings = [*_repeated(cases), *_by_answer(cases), *_related(cases), *failed]
        return cls(len(cases), variants, findings, clusters)

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.findings, columns=list(Finding._fields))

    def describe(self) -> Sheet:
        rows: dict[str, list[Cell]] = {}
        for kind, (title, advice) in _KINDS.items():
            if findings := [finding for finding in self.findings if finding.kind == kind]:
                lines = [
                    ": ".join(filter(None, (listed(cases), clipped(detail))))
                    for _, cases, detail in findings[:SHOWN]
                ]
                if len(findings) > SHOWN:
                    lines.append(f"and {len(findings) - SHOWN:,} more")
                rows[title] = ["\n".join(lines), advice]
        count = plural(len(self.findings), "finding") if rows else "nothing found"
        among = f" in {plural(self.clusters, 'cluster')}" if self.clusters else ""
        lead = f"{plural(self.cases, 'case')}{among}: {count}."
        notes = (
            ["Cases that every variant fails take the attempts of two or more."] if self.variants < 2 else []
        )
        return Sheet(lead, "", ["Finding", "Where", "Why it matters"], rows, notes, is_text=True)
