import csv
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesslab as hl
from harnesslab.files import table as reader
from support import measure, outside

CLEAN = "id,text,expected\na1,café,00420\na2,NA,1.10\n"
CASES = [hl.Case("a1", {"text": "café"}, "00420"), hl.Case("a2", {"text": "NA"}, "1.10")]


def saved(content, name="file.csv", encoding="utf-8"):
    Path(name).write_bytes(content.encode(encoding))
    return name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Golden set, May\n\n" + CLEAN.replace("\na2", "\n,,\n\na2") + ",,\n",
        CLEAN.replace("id,text,expected", "ID , text, Expected"),
        CLEAN.replace("\n", ",,\n"),
        ",id,text,expected\n0,a1,café,00420\n1,a2,NA,1.10\n",
    ],
)
def test_a_csv_as_people_save_it(content, encoding):
    assert hl.read_golden(saved(content, encoding=encoding)) == CASES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_and_json(encoding):
    records = [{"id": case.id, **case.inputs, "expected": case.expected} for case in CASES]
    lines = "\n\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    assert hl.read_golden(saved(lines, "file.jsonl", encoding)) == CASES
    assert hl.read_golden(saved(json.dumps(records, indent=1), "file.json", encoding)) == CASES


def test_a_semicolon_file_keeps_its_decimal_commas():
    assert hl.read_golden(saved("id;total\nc3;4,50\n"), expected="total") == [hl.Case("c3", {}, "4,50")]


def test_columns_by_step_and_tags():
    [case] = hl.read_golden(saved('key,text,tags,expected.route,Expected.Reply\nk,hi,"a, b",x,y\n'), id="key")
    assert case == hl.Case("k", {"text": "hi"}, {"route": "x", "Reply": "y"}, ("a", "b"))


def test_a_prompt_finds_its_column_in_any_letter_case():
    step = hl.Step("s", hl.Prompt("{text} {full name}"), check=lambda output, inputs: inputs["TEXT"] == "hi")
    model = hl.testing.ScriptedModel(lambda call: call.request["messages"][0]["content"])
    row = measure(step, saved("Text,Full Name,expected\nhi,Al,hi Al\n"), model=model).frame.iloc[0]
    assert (row["correct"], row["check_passed"]) == (True, True)


def test_derived_ids_survive_reordering():
    one = hl.read_golden(saved("a,b,expected\n1,2,x\n3,4,y\n"))
    other = hl.read_golden(saved("B,a,expected\n4,3,y\n2,1,changed\n"))
    assert [case.id for case in one] == [case.id for case in reversed(other)]
    assert one[0].id != one[1].id


def test_a_cell_can_hold_a_whole_contract():
    assert len(hl.read_golden(saved(f"text,expected\n{'x' * 500_000},y\n"))[0].inputs["text"]) == 500_000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "g.csv",
            "id,expected\nb1,5\nb2,1,250\n",
            "g.csv, line 3: the row has 3 fields and the header has 2",
        ),
        ("g.csv", 'id,text,expected\na,"two\nlines",x\nb,y\n', "line 4: the row has 2 fields"),
        ("g.csv", "id,expected\na,1\n a,2\n", "line 3: duplicate id 'a'; see line 2"),
        ("g.csv", "text,expected\nx,1\nx,2\n", "line 3: duplicate inputs"),
        ("g.csv", "id,expectd\na,1\n", "no column 'expected'. Did you mean 'expectd'"),
        ("g.csv", "id,text,Text,expected\na,1,2,3\n", "'Text' twice"),
        ("g.csv", 'id,expected\na,"open\nb,2\n', "line 2: a quote is not closed"),
        ("g.csv", "id,expected\na,\n", "line 2: the case is unlabelled"),
        ("g.csv", "id,expected\n,1\n", "line 2: the id is blank"),
        ("g.csv", "id,,expected\na,lost,1\n", "column 2 has a value but no header"),
        ("g.csv", "id,expected\na,1\nid,expected\n", "line 3: the header is there again"),
        ("g.csv", "id,expected\n", "has no rows"),
        ("g.csv", "", "is empty"),
        ("g.pdf", "x", "Save it as"),
        ("g.jsonl", '{"expected": 1}\n{"expected": \n', "line 2: this is not valid JSON"),
        ("g.jsonl", '{"expected": 1, "expected": 2}', "'expected' is there twice"),
        ("g.jsonl", '{"x": 1, "expected": NaN}', "unlabelled"),
        ("g.jsonl", '{"expected": ' + "[" * 100 + "]" * 100 + "}", "nested deeper"),
        ("g.json", "[1]", "must be an object"),
        ("g.json", '[{"expected": 1},', "cut short"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_golden_files_name_the_cause(name, content, message):
    with pytest.raises(hl.InputError, match=message):
        hl.read_golden(saved(content, name))


def test_missing_and_oversized_files(monkeypatch):
    with pytest.raises(hl.InputError, match=r"gone\.csv: cannot read"):
        hl.read_golden("gone.csv")
    monkeypatch.setattr("harnesslab.files.text.MAX_BYTES", 10)
    with pytest.raises(hl.InputError, match="over the limit"):
        hl.read_golden(saved(CLEAN))


def test_in_a_dataframe_nan_is_unlabelled_and_zero_is_a_label():
    frame = pd.DataFrame({"text": ["x", "y", "z"], "expected": ["A", float("nan"), 0]})
    with pytest.raises(hl.InputError, match="row 2: the case is unlabelled"):
        hl.read_golden(frame)
    assert [case.expected for case in hl.read_golden(frame.dropna())] == ["A", 0]


def test_csv_spectrum():
    files = sorted(outside("csv_spectrum/csvs").glob("*.csv"))
    assert files
    for file in files:
        found = reader.read_table(file, lambda row: False)
        wanted = json.loads((file.parents[1] / "json" / f"{file.stem}.json").read_bytes())
        assert [dict(zip(found.columns, row, strict=True)) for row in found.rows] == wanted, file.name


def test_attempts_as_people_type_them():
    content = "Results\nCase;Correct;Check passed;Cost\n007;TRUE;pass;0,5\n7; no ;1.0;$1\nx;;FAIL;n/a\n"
    frame = hl.read_attempts(saved(content)).frame
    assert frame["case"].tolist() == ["007", "7", "x"]
    assert frame["correct"].tolist() == [True, False, pd.NA]
    assert frame["check_passed"].tolist() == [True, True, False]
    assert frame["cost"].fillna(-1).tolist() == [0.5, 1, -1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("case,correct\na,1\nb,0.7\n", "line 3: correct '0.7' is not true or false"),
        ("case,correct\na,1\na,0\n", "line 3: an earlier row has the same"),
        ("case,reward\na,1\n", "no column 'correct'.*--column correct=NAME"),
        ("case,correct,attempt\na,1,0\n", "attempt '0' is not a whole number from 1"),
        ("case,correct,attempt\na,1,2\n", "line 2: an earlier attempt of this case is missing"),
        (
            "case,correct,attempt\na,0,1\na,1,2\n",
            "line 2: this attempt has a retry, but no check rejected it",
        ),
        ("case;correct;cost\na;1;1,250\n", "ambiguous"),
        ("case,correct,input_tokens\na,1,15.000\n", "ambiguous"),
        ("case,correct,cost\na,1,-1\n", "0 or more"),
        (
            "step,case,correct\nroute,a,1\nRoute,b,1\n",
            "line 3: this step is also written in another letter case",
        ),
        ("step,case,correct\nroute,a,1\n,b,1\n", "line 3: step is blank"),
        ("case,correct,harnesslab_format\na,1,3\n", "needs a newer harnesslab"),
    ],
)
def test_bad_attempts_files_name_the_cause(content, message):
    with pytest.raises(hl.InputError, match=message):
        hl.read_attempts(saved(content))


awkward = st.sampled_from(
    ["00420", "NA", "null", "1.10", "=1+1", "'=x", "@a", "-5", " x", "\t=1", "a\rb", '"', "a;b"]
)


@pytest.mark.slow
@given(st.lists(awkward | st.text(min_size=1), min_size=1, max_size=5), st.floats(0, 1e6))
def test_attempts_read_back_unchanged_and_hold_no_formula(outputs, cost):
    rows = [
        {"case": f"={n}", "correct": n % 2, "output": text, "cost": cost} for n, text in enumerate(outputs)
    ]
    attempts = hl.read_attempts(pd.DataFrame(rows))
    hl.write_attempts(attempts, "out.csv")
    pd.testing.assert_frame_equal(hl.read_attempts("out.csv").frame, attempts.frame, check_exact=True)
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not [
            cell for row in csv.reader(file) for cell in row if cell.lstrip().startswith(tuple("=+-@"))
        ]
