"""Paper models against figures worked out by hand, and against enumeration of every path."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesslab as hl


def paper(count, accuracy, **policy):
    return hl.compose([hl.Assumed(accuracy, **policy)] * count)


@pytest.mark.parametrize(
    ("task", "figures"),
    [
        (paper(5, 0.95), {"correct": "0.77378094", "silent_wrong": "0.226219"}),
        (paper(5, 0.97), {"correct": "0.85873403"}),
        (
            paper(5, 0.95, recall=1, retries=1),
            {
                "correct": "0.98756234",
                "escalated": "0.012438",
                "silent_wrong": "0.0000000000",
                "calls": "5.22382",
            },
        ),
        (
            paper(5, 0.95, recall=0.7, retries=1),
            {"correct": "0.919009", "silent_wrong": "0.074881", "escalated": "0.006110"},
        ),
        (paper(5, 0.95, recall=1, false_alarm=0.05, retries=1), {"correct": "0.953"}),
        (paper(10, 0.98), {"correct": "0.81707281"}),
        (paper(10, 0.9989955), {"correct": "0.990000"}),
        (paper(10, 0.98, recall=1, retries=1), {"correct": "0.996007", "calls": "10.18166"}),
        (paper(1, 0.95, recall=0.5, retries=1), {"correct": "0.97375"}),
        (paper(1, 0.97, recall=0.5, retries=1), {"correct": "0.98455"}),
        (paper(1, 0.95, recall=0.9, retries=1), {"correct": "0.99275"}),
        (
            paper(1, 0.8, recall=0.7, false_alarm=0.1, retry_accuracy=0.5, retries=3),
            {"correct": "0.87444", "silent_wrong": "0.11148", "escalated": "0.01408", "calls": "1.3432"},
        ),
    ],
)
def test_reference_figures(task, figures):
    for name, figure in figures.items():
        estimate = getattr(task, name)
        assert f"{estimate.value:.{len(figure.partition('.')[2])}f}" == figure
        assert estimate.low == estimate.value == estimate.high
    assert task.cost is None


def walk(steps, attempt=0, spoiled=False):
    """(correct, silent, escalated, calls), by following every branch."""
    if not steps:
        return [not spoiled, spoiled, 0, 0]
    step, total = steps[0], [0, 0, 0, 1]
    accuracy = step.retry_accuracy if attempt else step.accuracy
    for right, chance, rejection in ((True, accuracy, step.false_alarm), (False, 1 - accuracy, step.recall)):
        accepted = walk(steps[1:], 0, spoiled or not right)
        rejected = walk(steps, attempt + 1, spoiled) if attempt < step.retries else [0, 0, 1, 0]
        total = [
            t + chance * ((1 - rejection) * a + rejection * r)
            for t, a, r in zip(total, accepted, rejected, strict=True)
        ]
    return total


share = st.sampled_from([0, 1]) | st.floats(0, 1)
assumed = st.builds(
    hl.Assumed, share, recall=share, false_alarm=share, retries=st.integers(0, 2), retry_accuracy=share
)


@given(st.lists(assumed, min_size=1, max_size=3))
def test_closed_forms_equal_enumeration(steps):
    task = hl.compose(steps)
    values = [task.correct.value, task.silent_wrong.value, task.escalated.value, task.calls.value]
    assert values == pytest.approx(walk(steps), abs=1e-12)


@pytest.mark.parametrize(
    "bad", [{"accuracy": 95}, {"accuracy": float("nan")}, {"accuracy": 0.9, "retries": -1}]
)
def test_impossible_rates_are_refused(bad):
    with pytest.raises(hl.InputError, match="must be"):
        hl.Assumed(**bad)
