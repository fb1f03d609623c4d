"""Sweeps, replays and history, in real kernels."""

import json
from itertools import dropwhile, takewhile
from pathlib import Path

import pytest

import harnesslab as hl
from harnesslab.lab.grid import read_grid
from support import command, completion, failure, notebook, said

PARAMETERS = 'url = ""\nmodel = "mock"\nword = ""\ncap: float | None = None'
JOB = """
import harnesslab as hl
from harnesslab import lab
from harnesslab.models import transport

transport.FIRST_WAIT = 0.001
assert model != "broken" or lab.locate("mended"), "no such model"
llm = hl.OpenAIModel(model, base_url=url, price=hl.Price(1, 1))
step = hl.Step("echo", hl.Prompt(word + "{text}"))
lab.save(hl.compose(hl.measure(step, lab.locate("g.csv"), model=llm, max_cost=cap, fresh=cap is not None)))
"""


def golden(count):
    Path("g.csv").write_text("text,expected\n" + "".join(f"w{n},w{n}\n" for n in range(count)))


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.mark.slow
def test_a_sweep_spares_the_other_runs_and_resumes(server):
    golden(30)
    server.answer = lambda body: said(body) if body["model"] == "good" else "?"
    Path("grid.yaml").write_text(f"model: [bad, broken, good]\nurl: {server.url}\n")
    line = ["sweep", notebook(PARAMETERS, JOB), "grid.yaml", "--out", "out"]
    done = command(*line)
    assert done.exit_code == 1 and "“model=good” wins" in done.stdout and len(server.requests) == 60
    page = Path("out/report.html").read_text("utf-8")
    assert "model=broken: this run failed. mended: there is no such file" in page
    [good] = Path("out").glob("model-good-*")
    assert f'href="./{good.name}/report.html"' in page
    assert "InputError" in next(Path("out").glob("model-broken-*/notebook.ipynb")).read_text("utf-8")

    Path("mended").touch()
    assert command(*line, "--resume").exit_code == 0 and len(server.requests) == 90
    assert not (good / "earlier").exists()
    golden(31)  # Finished runs are now stale, and pay for the new case only.
    assert command(*line, "--resume").exit_code == 0 and len(server.requests) == 93
    assert summary(good)["task"]["cases"] == 31


KNOWN = {"code": {"str"}, "n": {"int"}, "settings": {"dict", "None"}, "price": {"list", "None"}}


def test_a_grid_keeps_text_and_types():
    Path("g.yaml").write_text("Code: []\n")
    with pytest.raises(hl.InputError, match="Code has no values"):
        read_grid(Path("g.yaml"), KNOWN, {})
    text = "code: [010, NO]\nsettings: {temperature: 0.70, json: True}\nprice: [1, 2]\n"
    Path("g.yaml").write_text(text, encoding="utf-16")
    rest = {"n": "3", "settings": '{"temperature": 0.7, "json": true}', "price": "[1, 2]"}
    assert read_grid(Path("g.yaml"), KNOWN, {"n": "3"}) == {
        "code=010": {"code": "010"} | rest,
        "code=NO": {"code": "NO"} | rest,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cod: [a]", "Did you mean 'code'"),
        ("n: [1, x]", "must be of type int"),
        ("n: [1, 01]", "same value twice"),
        ("n: [1]\nn: [2]", "line 2: the key 'n' is there twice"),
        ("- a", "must map parameters"),
        ("n: [1", "not valid YAML"),
        ("code: {text}", "Put quotes"),
        ("code: !!python/object/apply:os.getcwd []", "tag"),
        (f"n: {list(range(40))}\ncode: {list(range(40))}", "1,600 runs"),
    ],
)
def test_a_bad_grid(text, cause):
    Path("g.yaml").write_text(text)
    with pytest.raises(hl.InputError, match=cause):
        read_grid(Path("g.yaml"), KNOWN, {})


@pytest.mark.slow
def test_a_replay_repeats_errors_and_the_stop_at_the_cap_with_no_call(server):
    golden(30)
    server.answer = lambda body: failure(503) if int(said(body)[1:]) % 4 == 0 else said(body)
    job = ["run", notebook(PARAMETERS, JOB), "-p", "url", server.url, "-p", "cap", 0.015, "--out", "first"]
    assert command(*job).exit_code == 0
    sent, first = len(server.requests), summary("first")
    assert first["partial"] and first["task"]["errors"] > 0
    Path("n.ipynb").unlink()
    done = command("replay", "first", "--out", "again")
    assert (done.exit_code, summary("again"), len(server.requests)) == (0, first, sent)

    Path("g.csv").write_text(Path("g.csv").read_text().replace(",w", ",x"))
    done = command("replay", "first", "--out", "edited")
    assert done.exit_code == 1 and "task.correct.value was" in done.stderr and "g.csv" in done.stderr
    assert command("replay", "first", "--out", "first").exit_code == 2


@pytest.mark.slow
def test_history_marks_what_changed(server):
    job = ["run", notebook(PARAMETERS, JOB), "-p", "url", server.url, "--out", "reports/nightly"]
    golden(5)
    command(*job)
    server.answer = lambda body: completion("?") | {"model": "mock-2"}
    command(*job, "-p", "word", "Say ")
    golden(6)
    command(*job, "-p", "word", "Say ")
    assert command(*job[:-1], "reports/failed", "-p", "model", "broken").exit_code == 2
    done = command("history")
    lines = done.stdout.splitlines()
    column = next(line.index("Changed") for line in lines if "Changed" in line)
    rows = takewhile(lambda line: line.startswith("  "), dropwhile(lambda line: "---" not in line, lines))
    changes = " ".join(word for row in list(rows)[1:] for word in row[column:].split())
    assert lines[0] == "n: 3 runs" and changes == "prompt; model golden set"
    assert "data:image/svg+xml" in Path("reports/history.html").read_text("utf-8")
    assert command("gate", "reports/nightly", "--min-correct", 0.9).exit_code == 1
    assert command("gate", "reports/failed", "--min-correct", 0).exit_code == 2
    assert command("history", "reports/failed").exit_code == 2
