from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesslab as hl
from harnesslab import graders
from support import measure


@pytest.mark.parametrize(
    "spelling",
    [
        *["2026-01-25", "2026/1/25", "20260125", "25.01.2026", "1/25/2026", "25-Jan-26", "25JAN2026"],
        *["Sunday, January 25th, 2026", "the 25th of January 2026", " Jan. 25,\u00a02026.", "2026年1月25日"],
        *["2026-01-25T23:00:00-05:00", "1/25/2026 9:30 PM", "2026 Jan 25", 20260125],
        *[date(2026, 1, 25), datetime(2026, 1, 25, 9), pd.Timestamp("2026-01-25", tz="UTC")],
    ],
)
def test_spellings_of_a_date(spelling):
    grade = graders.date()
    assert grade(spelling, "2026-01-25") and grade("2026-01-25", spelling)
    assert not any(grade(spelling, other) for other in ("2026-01-26", "2026-02-25", "2025-01-25"))


@pytest.mark.parametrize(
    "output", ["January 2026", "25 January", "not 2026-01-25", "2026-01-25 or 26", "2026-25-01"]
)
def test_what_is_not_one_date(output):
    assert graders.date()(output, "2026-01-25") is False
    with pytest.raises(ValueError, match="is not a date"):
        graders.date()("2026-01-25", output)


@given(st.dates(date(1000, 1, 1)) | st.dates(date(2026, 1, 1), date(2026, 1, 12)), st.sampled_from("/.-"))
def test_day_and_month_are_never_guessed(day, mark):
    for day_first, parts in ((True, (day.day, day.month)), (False, (day.month, day.day))):
        text = mark.join(map(str, (*parts, day.year)))
        assert graders.date(day_first=day_first)(text, day) and graders.date(day_first=day_first)(day, text)
        for pair in ((text, day), (day, text), (text, text)):
            if day.day <= 12 and day.day != day.month:
                with pytest.raises(ValueError, match=r"ambiguous.*day_first"):
                    graders.date()(*pair)
            else:
                assert graders.date()(*pair)


def test_an_ambiguous_output_is_wrong_if_every_reading_is():
    assert graders.date()("01/02/2026", "2026-03-04") is False
    assert graders.amount()("1,250", 99) is False


def test_two_digit_years():
    assert graders.date(day_first=True)("25/12/26", "2026-12-25")
    with pytest.raises(ValueError, match="ambiguous"):
        graders.date()("2026-12-25", "25/12/26")


def test_an_expected_answer_must_fit_the_option_and_a_clear_output_need_not():
    assert graders.date(day_first=True)("12/25/2026", "25/12/2026")
    assert graders.amount(decimal=",")("1250.50", "1.250,50")
    with pytest.raises(ValueError, match="not a date with day_first=True"):
        graders.date(day_first=True)("2026-12-25", "12/25/2026")
    with pytest.raises(ValueError, match="not an amount with decimal=','"):
        graders.amount(decimal=",")(4.5, "4.50")


@pytest.mark.parametrize(
    ("spelling", "number"),
    [
        *[
            (text, 1250.5)
            for text in ("$1,250.50", "1.250,50 €", "1\u202f250,5", "CHF 1'250.50", "EUR1250.5")
        ],
        *[(text, -80) for text in ("-$80", "$-80.00", "(80.00)", "$ (80)", "80-", "\u221280 EUR")],
        *[(text, 80) for text in ("80,- €", "+80", "80 dollars", "US$80", "$80 USD", "80.", np.int64(80))],
        ("₹12,34,567.00", 1234567),
        ("1.234.567", 1234567),
        ("1,28", 1.28),
        ("0,125", 0.125),
        ("1234.567", 1234.567),
        (".5", 0.5),
        (0.1 + 0.2, 0.3),
        (Decimal("1.234"), 1.234),
    ],
)
def test_spellings_of_an_amount(spelling, number):
    grade = graders.amount()
    assert grade(spelling, number) and grade(number, spelling)
    assert not any(grade(spelling, other) for other in (-number, number * 100, number + 0.01))


@pytest.mark.parametrize("null", ["", None, float("nan")])
def test_null_matches_only_null(null):
    for grade, value in ((graders.date(), "2026-01-25"), (graders.amount(), 80)):
        assert (grade(null, value), grade(value, null), grade(None, null)) == (False, False, True)


@pytest.mark.parametrize(
    "output",
    [
        "$",
        ".",
        True,
        "about 80",
        "80%",
        "80k",
        "8 0",
        "80-90",
        "--80",
        "$80 EUR",
        [80],
    ],
)
def test_what_is_not_one_amount(output):
    assert graders.amount()(output, 80) is False
    with pytest.raises(ValueError, match="is not an amount"):
        graders.amount()(80, output)


def test_currencies_and_tolerance():
    grade = graders.amount(tolerance=0.01)
    assert [grade(text, "USD 20") for text in ("$19.99", "20", "€20", "CAD 20", "$19.98")] == [1, 1, 0, 0, 0]


@given(st.integers(1, 999), st.integers(0, 999), st.sampled_from([".,", ",."]))
def test_thousands_and_decimals_are_never_guessed(left, right, marks):
    text, whole = f"{left}{marks[0]}{right:03}", left * 1000 + right
    assert graders.amount(decimal=marks[0])(text, Decimal(whole) / 1000)
    assert graders.amount(decimal=marks[1])(text, whole)
    assert not graders.amount(decimal=marks[0])(text, whole)
    for pair in ((text, whole), (whole, text), (text, text)):
        with pytest.raises(ValueError, match=r"ambiguous.*decimal"):
            graders.amount()(*pair)


@given(st.integers(-(10**14), 10**14), st.sampled_from([",.", ".,", " ,", "'."]))
def test_cents_settle_the_notation(cents, marks):
    number = Decimal(cents) / 100
    assert graders.amount()(f"{number:,.2f}".translate(str.maketrans(",.", marks)), number)


def test_an_ambiguous_answer_gives_no_verdict():
    step = hl.Step("due", lambda inputs: "2026-01-02", grade=graders.date())
    cases = [hl.Case("a", {}, "2 Jan 2026"), hl.Case("b", {}, "02/01/2026")]
    frame = measure(step, cases).frame.set_index("case")
    assert frame.loc["a", "correct"] and frame.loc["b", "correct"] is pd.NA
    assert "day_first" in frame.loc["b", "error"]


def test_bad_options():
    for make, options in [
        (graders.date, {"day_first": "no"}),
        (graders.amount, {"decimal": ";"}),
        (graders.amount, {"tolerance": -1}),
    ]:
        with pytest.raises(hl.InputError):
            make(**options)
