"""Related cases in golden sets, splits and early stops."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import harnesslab as hl
from support import measure

ECHO = hl.Step("echo", lambda inputs: inputs["text"])


def documents(count, size):
    return [
        hl.Case(f"c{n}", {"text": f"word{n}"}, f"word{n}", cluster=f"doc-{n // size}")
        for n in range(count * size)
    ]


def test_a_column_gives_the_cluster_and_stays_an_input():
    Path("a.csv").write_text(
        "id,text,Cluster,visit,expected\na,x,7,2,x\nb,y,7.0,2,y\nc,z,,2,z\nd,Z,A,2,Z\ne,z,a,2,z\n"
    )
    attempts = measure(ECHO, "a.csv")
    assert attempts.frame["cluster"].fillna("").tolist() == ["7", "7", "", "A", "A"]
    assert "cluster=False" in str(hl.compose(attempts).notes)
    cases = hl.read_golden("a.csv", cluster="text")
    assert (cases[0].inputs, cases[0].cluster) == ({"text": "x", "Cluster": "7", "visit": "2"}, "x")
    assert hl.read_golden("a.csv", cluster=False)[0].cluster is None
    with pytest.raises(hl.InputError, match="no column 'document'"):
        hl.read_golden("a.csv", cluster="document")


def test_a_case_in_two_clusters_is_refused():
    first = documents(1, 1)[0]
    with pytest.raises(hl.InputError, match="'c0', in two clusters, 'doc-0' and 'other'"):
        measure(ECHO, [first, replace(first, cluster="other")])
    with pytest.raises(hl.InputError, match="in one cluster"):
        replace(first, cluster=["a", "b"])


def test_a_split_keeps_clusters_whole():
    cases = [
        replace(case, cluster=case.cluster.upper()) if n % 2 else case
        for n, case in enumerate(documents(20, 4))
    ]
    tune, report = hl.golden.split(cases)
    assert {case.cluster.lower() for case in tune}.isdisjoint(case.cluster.lower() for case in report)
    moved = replace(report[0], tags="split:tune")
    again = hl.golden.split([moved, *(case for case in cases if case.id != moved.id)])
    assert len(again.tune) == len(tune) + 4
    with pytest.raises(hl.InputError, match="tuning would leak"):
        hl.golden.split([moved, *report[1:]])


def test_a_run_stops_between_clusters_and_counts_each_as_one_case():
    alone = measure(ECHO, [replace(case, cluster=None) for case in documents(60, 3)], stop_at=0.7)
    related = measure(ECHO, documents(60, 3), stop_at=0.7)
    assert Counter(related.frame["cluster"].value_counts()) == {3: len(alone)}
    assert len(alone) < 60 and hl.compose(related).correct.low > 0.7


@pytest.mark.parametrize("end_to_end", [False, True])
def test_a_stop_counts_skipped_steps_and_rightful_hand_offs_as_correct(end_to_end):
    def read(inputs):
        return {"a": "a", "b": "b"}[inputs["text"]]

    only_a = hl.Step("a", lambda inputs: "A", when=lambda inputs: inputs["read"] == "a")
    pipeline = hl.Pipeline([hl.Step("read", read, escalates_on=KeyError), only_a])
    answers = {"a": {"read": "a", "a": "A"}, "b": {"read": "b"}, "c": hl.ESCALATE}
    cases = [hl.Case(f"{text}{n}", {"text": text}, answers[text]) for text in answers for n in range(30)]
    task = hl.compose(measure(pipeline, cases, stop_at=0.7, end_to_end=end_to_end))
    assert task.cases == len(measure(ECHO, documents(90, 1), stop_at=0.7))
    assert (task.correct.value, task.correct.low > 0.7) == (1, True)


def test_health_points_to_documents_and_ids_but_not_to_categories():
    rows = [
        {
            "question": f"question {n}",
            "passage": f"Passage {n % 12}. " * 10,
            "db_id": ["school", "bank", "club"][n % 3],
            "language": ["en", "de", "fr"][n % 3],
            "quantity": n % 25,
            "expected": n,
        }
        for n in range(60)
    ]

    def found(**options):
        return [finding.detail for finding in hl.golden.health(pd.DataFrame(rows), **options).findings]

    assert found() == [
        "passage has 12 values in 60 cases: try cluster='passage'",
        "db_id has 3 values in 60 cases: try cluster='db_id'",
    ]
    assert found(cluster="db_id") == ["only 3 clusters, fewer than 10"]
    assert "60 cases in 12 clusters" in str(hl.golden.health(pd.DataFrame(rows), cluster="passage"))
