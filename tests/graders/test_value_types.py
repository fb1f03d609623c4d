"""The common graders and checks on values of every type and script."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

import harnesslab as hl
from harnesslab import checks, graders
from shortcuts import grades
from support import measure


@pytest.mark.parametrize("null", [None, "", float("nan")])
def test_a_value_where_null_is_expected_is_wrong(null):
    for grade, value in ((graders.numeric(), 2.0), (graders.amount(), "$2"), (graders.date(), "2026-01-02")):
        by_field = graders.fields(tip=grade)
        assert [by_field({"tip": tip}, {"tip": null}) for tip in (value, None)] == [False, True]
    assert graders.fields(tip=graders.fields())({"tip": {"a": 1}}, {"tip": null}) is False


@pytest.mark.parametrize(
    ("name", "output", "expected", "right"),
    [
        ("text", "\uff22illing\u200b!", " billing", True),
        ("text", "STRASSE", "Straße", True),
        ("text", "U.S.", "us", True),
        ("text", "New-York", "new york", True),
        ("text", "北京。", "北京", True),
        ("text", "80.", 80, True),
        ("text", "True.", True, True),
        ("text", "-5", "5", False),
        ("text", "1.5", "15", False),
        ("text", ".5", "5", False),
        ("text", "3/4", "3*4", False),
        ("text", "C#", "C", False),
        ("text", "A-", "A", False),
        ("text", "?", "!", False),
        ("text", None, "none", False),
        ("text", "Oslo", {"city": "Oslo", "land": "Norway"}, False),
        ("text", {"town": "Oslo"}, {"city": "Oslo"}, False),
        ("contains", "It costs $1,250.00.", 1250, True),
        ("contains", "It is 80.5, or -80", "80", False),
        ("contains", "Osloer", "Oslo", False),
        ("contains", "我们去北京", "北京", True),
        ("contains", "a and b", ["a", "c"], False),
        ("contains", "anything", "", False),
        ("any_of", "Paris", "Paris, France", False),
        ("any_of", "lift", "lift", True),
        ("any_of", "2.0", np.array([1, 2]), True),
        ("any_of", "l", ["lift"], False),
        ("exact", date(2026, 1, 2), pd.Timestamp("2026-01-02"), True),
        ("exact", {"on": "2026-01-02"}, {"on": np.datetime64("2026-01-02", "ns")}, True),
        ("exact", date(2026, 1, 2), datetime(2026, 1, 2, tzinfo=UTC), True),
        ("exact", date(2026, 1, 2), pd.Timestamp("2026-01-02 10:00"), False),
        ("exact", np.array([0.1], "float32"), [0.1], True),
        ("exact", "\u22125", -5, True),
        ("same_set", [{"price": 9.5}], [{"price": "9.50"}], True),
        ("same_set", [date(2026, 1, 2), 1], ["1.0", pd.Timestamp("2026-01-02")], True),
        ("same_set", ["b", "a"], "['a', 'b']", True),
        ("same_set", [9.5], ["9.50", 3], False),
    ],
)
def test_graders(name, output, expected, right):
    assert getattr(graders, name)(output, expected) is right
    assert graders.fields(a=getattr(graders, name))({"a": output}, {"a": expected}) is right


def test_a_later_step_and_the_simulation_get_one_of_the_accepted_answers():
    steps = [
        hl.Step("name", hl.Prompt("{text}"), grade=graders.any_of),
        hl.Step("shout", lambda inputs: inputs["name"].upper()),
    ]
    cases = [hl.Case("a", {"text": "?"}, {"name": ["lift", "elevator"], "shout": "LIFT"})]
    assert grades(measure(hl.Pipeline(steps), cases, model=hl.testing.SimulatedModel(1))) == [True] * 4


@pytest.mark.parametrize(
    ("column", "output"),
    [
        (pd.to_datetime(["2026-01-02"]), date(2026, 1, 2)),
        (np.array([0.1], "float32"), 0.1),
        (pd.array([19.99], "Float32"), "19.99"),
    ],
)
def test_a_data_frame_s_types(column, output):
    golden = pd.DataFrame({"text": ["?"], "expected": column})
    assert grades(measure(hl.Step("s", lambda inputs: output), golden)) == [True]


@pytest.mark.parametrize(
    ("cell", "doubled"), [(np.array(["a", "b"]), ["aa", "bb"]), (np.float32([0.1]), [0.2])]
)
def test_each_over_an_array_cell(cell, doubled):
    golden = pd.DataFrame({"xs": [cell], "expected": [np.array(doubled)]})
    assert grades(measure(hl.Step("s", lambda inputs: inputs["item"] * 2, each="xs"), golden)) == [True]


@pytest.mark.parametrize("written", ["\u22125", "\u20135", "\uff0d5"])
def test_every_minus_is_a_minus(written):
    assert (graders.numeric()(written, -5), graders.numeric()(written, 5)) == (True, False)
    for output in (f"It is {written}.", f"气温是{written}度", f"{written[0]}$5"):
        assert [checks.figures_from("t")(output, {"t": t}).passed for t in (-5, 5)] == [True, False]
    assert checks.figures_from("t")(f"3{written}", {"t": [3, 5]}).passed


@pytest.mark.parametrize(
    ("name", "output", "passed"),
    [
        ("北京", "我们去北京和上海", True),
        ("iPhone", "新しいiPhoneを買う", True),
        ("서울", "서울에 갑니다", True),
        ("กรุงเทพ", "ไปกรุงเทพกัน", True),
        ("Zoe\u0308", "Ask ZOË.", True),
        ("12", "共123个", False),
        ("राम", "रामायण", False),
    ],
)
def test_mentions_in_any_script(name, output, passed):
    assert checks.mentions_all("names")(output, {"names": [name]}).passed is passed
