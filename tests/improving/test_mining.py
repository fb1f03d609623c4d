"""Checks that are mined from golden answers."""

import pytest

import harnesslab as hl
from harnesslab.improving.goal import Goal
from harnesslab.improving.mining import Output, closed_set, mined


def bill(n):
    amounts = [n + 1.5, 3 * n + 7]
    answer = {
        "order": f"PO-{1000 + 37 * n}",
        "amounts": amounts,
        "total": sum(amounts),
        "ids": [f"a{n}", f"b{n}"],
    }
    text = f"Order {answer['order']}: {amounts[0]} and {amounts[1]}, in all {answer['total']}."
    return Output(answer, {"text": text, "cart": {"items": ["x", "y"]}})


GOLDEN = list(map(bill, range(20)))


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ({"order": "1234"}, r"at('order', hl.checks.matches('[A-Z]{2}\\-\\d{4}'))"),
        ({"order": "PO-9999"}, "at('order', hl.checks.found_in('text'))"),
        ({"total": 1e6}, "at('total', hl.checks.between(0, 160.5))"),
        ({"total": 17}, "at('total', hl.checks.figures_from('text'))"),
        ({"amounts": [4.5, 4.5, 16]}, "adds_up('amounts[]', to='total')"),
        ({"ids": ["a3", "a3"]}, "at('ids', hl.checks.no_repeats())"),
        ({"ids": ["a3"]}, "at('ids', hl.checks.same_count('cart.items'))"),
    ],
)
def test_each_fault_gets_a_check_whose_code_is_that_check(fault, code):
    right = GOLDEN[3]
    wrong = Output(right.value | fault, right.inputs)
    [check] = mined(GOLDEN, GOLDEN, [wrong], Goal())
    assert check.code == f"hl.checks.{code}"
    pasted = eval(check.code, {"hl": hl})
    assert (bool(pasted(*right)), bool(pasted(*wrong))) == (True, False)


def test_a_check_that_raises_more_alarms_than_it_is_worth_is_left_out():
    unusual = [Output(each.value | {"order": "none"}, each.inputs) for each in GOLDEN[:3]]
    assert mined(GOLDEN, unusual[:1], unusual[1:], Goal()) == []
    assert mined(GOLDEN, unusual[:1], unusual[1:], Goal(100, 1, is_money=True))


@pytest.mark.parametrize(
    ("values", "wrong", "is_closed"),
    [
        (["low", "high"], "urgent", True),
        ([1, 5], 3, True),
        (["2026-03-01", "2026-03-02"], "2026-01-03", False),
        ([19.5, 40.0], 20.0, False),
        ([2026], 2062, False),
    ],
)
def test_only_labels_are_held_to_the_values_that_were_seen(values, wrong, is_closed):
    golden = [Output(value, {}) for value in values * 10]
    found = [check.code for check in mined(golden, golden, [Output(wrong, {})], Goal())]
    assert found == [f"hl.checks.one_of({sorted(values)})"] * is_closed


def test_values_that_keep_coming_are_no_closed_set():
    assert closed_set("aabbccddeeff") == list("abcdef")
    assert closed_set("aabbccddefgh") is None
