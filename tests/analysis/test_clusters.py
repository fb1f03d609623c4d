"""Related cases, and ids that only look related."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import harnesslab as hl
from support import outside


def documents(wrong, count=20, size=15):
    """Every question on the first `wrong` documents is wrong."""
    document = np.arange(count * size) // size
    return pd.DataFrame(
        {"case": [f"q{n}" for n in range(count * size)], "cluster": document, "correct": document >= wrong}
    )


def test_cases_that_share_their_fate_count_as_one():
    task = hl.compose(hl.read_attempts(documents(2)), draws=40_000)
    by_document = binomtest(18, 20).proportion_ci()
    for estimate in (task.correct, task["task"].accuracy):
        assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0.9, *by_document), abs=0.005)
    assert (task.clusters, "300 cases in 20 clusters" in str(task)) == (20, True)


def test_a_cluster_for_each_case_changes_nothing():
    frame = documents(5, count=50, size=1)
    with_it, without = (
        hl.compose(hl.read_attempts(table)) for table in (frame, frame.drop(columns="cluster"))
    )
    assert with_it.to_dict() == without.to_dict()


def test_very_few_clusters_are_named_beside_the_headline():
    assert "only 4 clusters" in str(hl.compose(hl.read_attempts(documents(1, count=4))))
    assert "only" not in str(hl.compose(hl.read_attempts(documents(1)))).split("\n\n")[0]


@pytest.mark.parametrize("baseline_has_clusters", [True, False])
def test_a_comparison_flips_whole_clusters(baseline_has_clusters):
    before = documents(3) if baseline_has_clusters else documents(3).drop(columns="cluster")
    change = hl.compare(hl.read_attempts(before), hl.read_attempts(documents(0)))
    assert (change.verdict, change.p_value, change.is_paired) == ("cannot_tell", pytest.approx(0.25), True)
    assert change.correct.low <= 0 and "clusters, would show it" in str(change)


def test_a_case_cannot_be_in_two_clusters_of_two_tables():
    first, second = documents(1), documents(1).assign(step="b", cluster="other")
    with pytest.raises(hl.InputError, match="'q0' is in two clusters"):
        hl.compose([hl.read_attempts(first), hl.read_attempts(second)])


def test_row_numbers_of_separate_tables_are_not_shared_cases():
    hard_last = pd.DataFrame({"case": range(1, 101), "correct": np.arange(100) < 80})
    parts = [hl.read_attempts(hard_last.assign(step=step)) for step in "ab"]
    separate = hl.compose(parts)
    assert separate.correct.value == pytest.approx(0.64) and "shared_cases=True" in str(separate)
    assert hl.compose(parts, shared_cases=True).correct.value == pytest.approx(0.8)
    one_table = pd.concat(part.frame for part in parts)
    assert hl.compose(hl.read_attempts(one_table)).correct.value == pytest.approx(0.8)


@pytest.mark.parametrize("fixed", range(1, 9))
def test_a_verdict_never_disagrees_with_its_range(fixed):
    before, after = (documents(wrong, count=12, size=1) for wrong in (fixed, 0))
    change = hl.compare(hl.read_attempts(before), hl.read_attempts(after))
    assert (change.verdict == "better") == (change.correct.low > 0) == (fixed >= 6)


def test_the_databases_of_bird_as_clusters():
    """The interval is wider than the usual robust one, since an unseen database could fail altogether."""
    questions = pd.read_csv(outside("bird_schema_sql") / "outcomes.csv")

    def attempts(column, **columns):
        return hl.read_attempts(questions[["case"]].assign(correct=questions[column], **columns))

    by_question = hl.compose(attempts("sql.oracle")).correct
    by_database = hl.compose(attempts("sql.oracle", cluster=questions["database"])).correct
    assert by_question.value == by_database.value == pytest.approx(968 / 1534)
    assert (by_question.high - by_question.low) / 2 == pytest.approx(0.025, abs=0.002)
    sums = questions.groupby("database")["sql.oracle"].agg(["sum", "size"])
    residuals = sums["sum"] - by_database.value * sums["size"]
    t_reach = 2.228 * np.sqrt(11 / 10 * (residuals**2).sum()) / 1534  # The cluster-robust t interval.
    assert by_database.low < by_database.value - t_reach
    assert by_database.high > by_database.value + t_reach
    as_if_all_or_nothing = binomtest(7, 11).proportion_ci()
    assert (
        as_if_all_or_nothing.low + 0.1 < by_database.low < by_database.high < as_if_all_or_nothing.high - 0.1
    )
    sides = [attempts(column, cluster=questions["database"]) for column in ("sql.codes", "sql.rslsql")]
    change = hl.compare(*sides)
    assert (change.verdict, change.p_value) == ("better", pytest.approx(2 / 2**11))


def test_one_cluster_that_holds_most_cases_is_named_too():
    frame = documents(0, count=200, size=1).assign(cluster=np.maximum(np.arange(200), 150))
    assert "A few large clusters" in str(hl.compose(hl.read_attempts(frame)))
