"""The steps by which a whole task is judged."""

import harnesslab as hl
from support import measure


def seldom_read(count, **options):
    steps = [
        hl.Step("extract", lambda inputs: inputs["n"] % 2),
        hl.Step("reply", lambda inputs: "ok" if inputs["n"] else f"ok{inputs['extract'] * ''}"),
    ]
    cases = [hl.Case(n, {"n": n}, {"extract": 1, "reply": "ok"}) for n in range(count)]
    return hl.Pipeline(steps, **options), cases


def test_a_read_excuses_a_mistake_only_in_its_own_task():
    frame = measure(*seldom_read(100), end_to_end=True, repeats=2).frame
    assert frame.loc[~frame["result"], ["step", "case"]].values.tolist() == [["extract", "0"]] * 2
    frame = measure(*seldom_read(4, results=["reply"]), end_to_end=True).frame
    assert frame["result"].tolist() == [False] * 4 + [True] * 4


def test_stop_at_judges_each_task_by_its_own_reads(capsys):
    hl.measure(*seldom_read(100), end_to_end=True, stop_at=0.75, concurrency=100)
    assert "clearly below 75%" in "".join(capsys.readouterr())
