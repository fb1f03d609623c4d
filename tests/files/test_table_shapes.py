"""Tables that are zipped, nested, typed or without ids."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

import harnesslab as hl
from shortcuts import notes, write


def test_a_missing_score_with_no_id_is_still_a_case():
    scores = pd.DataFrame({"score": [0.9, None, 0.1]})
    scores.to_csv("s.csv", index=False)
    for source in (scores, "s.csv"):
        assert hl.read_attempts(source, truth="score>0.5").frame["correct"].isna().tolist() == [0, 1, 0]


def test_mode_is_set_and_may_not_clash():
    write("a.csv", "case,correct,mode\na,1,\nb,0,End to end\n")
    assert hl.read_attempts("a.csv", mode="end-to-end").frame["mode"].tolist() == ["end_to_end"] * 2
    for mode, cause in (("isolated", "line 3: its mode is"), ("whole", "mode must be"), ("", "mode must be")):
        with pytest.raises(hl.InputError, match=cause):
            hl.read_attempts("a.csv", mode=mode)


def test_parquet_keeps_its_types():
    frame = pd.DataFrame({"id": ["007", "8"], "n": pd.array([2**53 + 1, None]), "expected": [["a"], ["b"]]})
    frame.assign(x=pd.array([0.1, 0.7], dtype="float32")).iloc[[1, 0]].to_parquet("g.parquet", index=True)
    assert hl.read_golden("g.parquet") == [
        hl.Case("8", {"n": None, "x": 0.7}, ["b"]),
        hl.Case("007", {"n": 2**53 + 1, "x": 0.1}, ["a"]),
    ]
    with pytest.raises(hl.InputError, match="not a Parquet file"):
        hl.read_golden(write("bad.parquet", "id,expected\n1,a\n"))


def test_gzip_is_read_unless_it_is_cut_short():
    Path("g.csv.gz").write_bytes(data := gzip.compress(b"id,text,expected\n007,hi,a\n"))
    assert hl.read_golden("g.csv.gz") == [hl.Case("007", {"text": "hi"}, "a")]
    Path("g.csv.gz").write_bytes(data[:-9])
    with pytest.raises(hl.InputError, match="cut short"):
        hl.read_golden("g.csv.gz")
    for _ in range(2):
        hl.write_attempts(hl.read_attempts(write("a.csv", "case,correct\na,1\n")), "a.csv.gz")
    assert hl.read_attempts("a.csv.gz").frame["correct"].tolist() == [True]


def test_a_list_under_a_key_is_the_table():
    case = {"id": "a", "text": "hi", "expected": "x"}
    write("g.yaml", "id: suite\ncases:\n  - {id: a, text: hi, expected: x}\n")
    for name in (
        "g.yaml",
        write("g.json", {"version": 2, "data": [case]}),
        write("t.json", {"mails": [case]}),
    ):
        assert hl.read_golden(name) == [hl.Case("a", {"text": "hi"}, "x")]
    assert hl.read_golden("g.yaml", expected=None)[0].id == "a"
    few_shot = {"text": "outer", "examples": [case], "expected": "y"}
    assert [case.expected for case in hl.read_golden(write("one.json", few_shot))] == ["y"]


def test_a_nested_answer_is_no_input():
    write("g.json", [{"meta": {"id": 7}, "inputs": {"q": "hi"}, "outputs": {"answer": "a"}}])
    write("g.csv", 'q,outputs\nhi,"{""answer"": ""a"", ""page"": 2}"\n')
    assert hl.read_golden("g.json", id="meta.id", expected="outputs.answer") == [
        hl.Case("7", {"inputs": {"q": "hi"}}, "a")
    ]
    [case] = hl.read_golden("g.csv", expected="outputs.answer")
    assert (case.inputs, case.expected) == ({"q": "hi", "outputs": {"page": 2}}, "a")
    with pytest.raises(hl.InputError, match=r"no column 'outputs\.anser'"):
        hl.read_golden("g.json", expected="outputs.anser")
    write("a.json", [{"case": name, "scores": {"f1": f1}} for name, f1 in (("a", 0.9), ("b", 0.2))])
    assert hl.read_attempts("a.json", truth="scores.f1>0.5").frame["correct"].tolist() == [True, False]


def test_scores_with_no_id_are_one_case_a_row():
    attempts = hl.read_attempts(
        write("s.csv", "My run\nscore,seconds\n0.9,1\n0.9,1\n0.1,2\n"), truth="score>0.5"
    )
    assert (attempts.frame["case"].nunique(), attempts.frame["correct"].sum()) == (3, 2)
    assert "each row was taken as a case" in notes(attempts)
    assert hl.read_attempts(write("s.csv", "id,correct\nx,1\ny,0\n")).frame["case"].tolist() == ["x", "y"]
    first, second = (
        hl.read_attempts(write("s.csv", f"question,correct\n{rows}")).frame
        for rows in ("p,1\nq,0", "q,0\np,1")
    )
    assert first["case"].tolist() == second["case"].tolist()[::-1]


@pytest.mark.parametrize("column", ["task_id", "qid", "question", "step", "epoch"])
def test_rows_that_may_belong_together_need_their_case(column):
    with pytest.raises(hl.InputError, match=f"no column 'case', and its column '{column}'"):
        hl.read_attempts(write("s.csv", f"{column},correct\n1,1\n1,1\n2,0\n"))
