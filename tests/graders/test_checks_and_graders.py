from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from harnesslab import checks, graders


class Bill(BaseModel):
    total: Decimal
    day: date


BILL = Bill(total="9.50", day="2026-01-02")


@pytest.mark.parametrize(
    ("output", "expected", "right"),
    [
        ("180", 80, False),
        ("-80", 80, False),
        ("80.00", 80, True),
        ("about 80", 80, False),
        ("80.00", "80", False),
        (80.0, "80", True),
        (np.int64(80), 80.0, True),
        ("7", "007", False),
        (7, "007", False),
        ("1,28", "128", False),
        ("1,28", 128, False),
        ("12345678901234567890", "12345678901234567891", False),
        ("12345678901234567890", 12345678901234567891, False),
        (" billing\n", "billing", True),
        ("Billing", "billing", False),
        ("caf\u00e9", "cafe\u0301", True),
        (True, "TRUE", True),
        (True, 1, True),
        (False, "0", True),
        (False, "", False),
        (True, 2, False),
        (None, 0, False),
        (["a", "b"], ["b", "a"], False),
        (("a", 1), '["a", 1.0]', True),
        (BILL, {"total": 9.5, "day": "2026-01-02"}, True),
        (BILL, {"total": 9.5}, False),
    ],
)
def test_exact(output, expected, right):
    assert graders.exact(output, expected) is right


json_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@pytest.mark.slow
@given(json_data)
def test_anything_equals_itself_and_not_its_wrapping(value):
    assert graders.exact(value, value)
    assert not graders.exact([value, value], [value])


def test_numeric_does_not_guess():
    grade = graders.numeric(tolerance=0.1)
    assert [grade(output, "0.3") for output in (0.4, "0.41", "n/a", None)] == [True, False, False, False]
    with pytest.raises(ValueError, match="not a plain number"):
        grade("1250", "1,250")


def test_sets_and_fields():
    assert graders.same_set({2, 1}, "[1, 2.0, 2]")
    assert not graders.same_set(["7"], ["007"])
    grade = graders.fields(total=graders.numeric(tolerance=1))
    assert grade(BILL, '{"total": 10}')
    assert not grade(BILL, {"total": 10, "day": "2026-02-01"})
    assert not grade("no JSON", {"total": 10})
    with pytest.raises(ValueError, match="lacks the field 'total'"):
        grade(BILL, {"totl": 10})


INPUTS = {"ids": [1, 12], "names": ["Ann", "C++"], "text": "Order PO-77 of 2026-03-01: 1,250.50, less 5%"}


@pytest.mark.parametrize(
    ("check", "good", "bad", "reason"),
    [
        (checks.one_of({"b", "a"}), "a", "c", "c is not one of: a, b"),
        (checks.one_of("names"), "Ann", "An", "An is not one of: Ann, C++"),
        (checks.matches(r"\d+"), "12", "12a", "pattern"),
        (checks.between(0, 10), "10", "10.5", "not a number from 0 to 10"),
        (checks.same_count("ids"), ["x", "y"], ["x"], "must be 2 items, not 1"),
        (checks.same_count("ids"), ["x", "y"], "xy", "must be a list"),
        (checks.each_once("ids"), ["12", 1], [1, 1], "missing: 12; repeated: 1"),
        (
            checks.each_once("ids", items=lambda groups: [n for g in groups for n in g]),
            [[1], [12]],
            [[1, 12], [3]],
            "unknown: 3",
        ),
        (checks.mentions_all("ids"), "1 and 12", "only 12", "does not mention 1"),
        (checks.mentions_all("names"), "ann likes C++.", "Anna likes C++", "does not mention Ann"),
        (checks.figures_from(), "1250.5 for PO-77", "250.50 for PO-77", "not in the inputs: 250.50"),
        (checks.figures_from("text"), "5% off", "-5 off", "not in the inputs: -5"),
        (checks.all_of(checks.matches(r"\d+"), lambda out, _: int(out) < 5), "4", "x", "pattern"),
    ],
)
def test_checks(check, good, bad, reason):
    assert check(good, INPUTS).passed
    assert not check(bad, INPUTS).passed
    assert reason in check(bad, INPUTS).reason
