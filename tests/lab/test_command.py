"""The command, and notebooks in real kernels."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

from harnesslab import lab
from harnesslab.lab.parameters import declared, values_for
from support import ROOT, command, failure, notebook, outside, process, run_shipped, said

RELIABILITY = ROOT / "notebooks/reliability.ipynb"
OWN = """
import harnesslab as hl
from helper import is_word
pipeline = hl.Pipeline([hl.Step("echo", hl.Prompt("{text}"), check=is_word, retries=1)])
"""
OWN_JOB = [
    "run",
    RELIABILITY,
    "-p",
    "pipeline",
    "my/own.py",
    "-p",
    "golden",
    "my/cases.csv",
    "--out",
    "out {1}",
]


@pytest.fixture
def own_files():
    Path("my").mkdir()
    Path("my/own.py").write_text(OWN)
    Path("my/helper.py").write_text("def is_word(output, inputs):\n    return output.startswith('word')\n")
    Path("my/cases.csv").write_text("text,expected\n" + "".join(f"word{n},word{n}\n" for n in range(6)))


@pytest.mark.slow
def test_the_main_job_in_a_new_lab():
    assert command("init", "lab").exit_code == 0
    done = process("run", "notebooks/reliability.ipynb", cwd="lab")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Replayed: real replies from SmolLM3-3B" in done.stdout
    [folder] = Path("lab/reports").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert [step["name"] for step in summary["steps"]] == ["extract", "match", "code", "flag", "note"]
    assert summary["task"]["correct"]["value"] == 0.2  # As the docs say.
    assert json.loads(command("analyze", folder / "attempts.csv", "--json").stdout) == summary
    assert "image/png" in (folder / "notebook.ipynb").read_text(encoding="utf-8")
    assert (folder / "report.html").is_file()


@pytest.mark.slow
def test_the_invoices_notebook_replays():
    run_shipped("invoices")
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["end_to_end"], summary["task"]["cases"], summary["task"]["errors"]) == (True, 60, 0)
    assert summary["task"]["correct"]["value"] == pytest.approx(15 / 60)  # As the docs say.
    posted = round(
        60 * (1 - sum(summary["task"][name]["value"] for name in ("escalated", "rightly_escalated")))
    )
    assert f"{posted} of 60 invoices were posted" in Path("out/notebook.ipynb").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shown"), [("arithmetic", "98.76%"), ("retries", "The feedback helps")])
def test_the_other_notebooks_run(name, shown):
    run_shipped(name)
    saved = Path("out/notebook.ipynb").read_text(encoding="utf-8")
    assert (shown in saved, "image/png" in saved) == (True, True)


@pytest.mark.slow
def test_the_contest_replays():
    run_shipped("contest")
    cells = json.loads(Path("out/notebook.ipynb").read_bytes())["cells"]
    first_output = "".join(next(output for cell in cells for output in cell.get("outputs", ()))["text"])
    assert (
        first_output.startswith("The prompt and check fixes together won")
        and "Correct +32 points" in first_output
    )  # As the docs say.
    assert first_output.strip() in Path("out/report.html").read_text("utf-8").partition('class="lead"')[0]


def test_a_pipeline_file_and_its_neighbours_are_loaded_as_they_are_now(own_files, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert lab.load("my/own.py")["echo"].check("word", {})
    Path("my/helper.py").write_text("def is_word(output, inputs):\n    return False\n")
    assert not lab.load("my/own.py")["echo"].check("word", {})


def test_init_overwrites_nothing():
    mine = Path("lab/notebooks/pipelines/my_pipeline.py")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert command("init", "lab").exit_code == 2
    assert [file for file in Path("lab").rglob("*") if file.is_file()] == [mine]
    assert mine.read_text() == "mine"


@pytest.mark.slow
def test_a_user_s_pipeline_live_stopped_resumed_and_run_anew(server, own_files):
    job = [*OWN_JOB, "-p", "model", "m", "-p", "base_url", server.url, "-p", "api_key_env", "MY_KEY"]
    job += ["-p", "concurrency", "1", "-p", "price", "[1, 10]"]
    environment = os.environ | {"MY_KEY": "sk-secret", "OPENAI_API_KEY": "sk-secret-too"}
    server.answer = lambda body: (
        said(body) if len(server.requests) != 5 else failure(402, "key sk-secret is broke")
    )
    stopped = process(*job, env=environment)
    assert (stopped.returncode, "--resume" in stopped.stderr, "Traceback" in stopped.stderr) == (
        1,
        True,
        False,
    )
    assert process(*job, "--resume", env=environment).returncode == 0
    assert (len(server.requests), server.headers[0]["Authorization"]) == (7, "Bearer sk-secret")
    summary = json.loads(Path("out {1}/summary.json").read_text())["task"]
    assert (summary["correct"]["value"], summary["cost"]["value"]) == (1, pytest.approx(0.002))

    assert process(*job, env=environment).returncode == 0
    assert len(server.requests) == 13
    assert len(list(Path("out {1}").rglob("store.sqlite"))) == 2
    assert not [file for file in Path().rglob("*") if file.is_file() and b"sk-secret" in file.read_bytes()]


@pytest.mark.slow
def test_ctrl_c_ends_a_run_with_one_message(server, own_files):
    reached, release = threading.Event(), threading.Event()
    server.answer = lambda body: reached.set() or (release.wait(60) and said(body))
    job = [*OWN_JOB, "-p", "model", "m", "-p", "base_url", server.url, "-p", "concurrency", "1"]
    with subprocess.Popen(
        [sys.executable, "-m", "harnesslab", *map(str, job)], stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            assert reached.wait(60)
            run.send_signal(signal.SIGINT)
            message = run.communicate(timeout=60)[1]
        finally:
            release.set()
    assert (run.returncode, "--resume" in message, "Traceback" in message, len(server.requests)) == (
        1,
        True,
        False,
        1,
    )


@pytest.mark.slow
def test_bad_input_inside_the_notebook_is_one_message(own_files, server):
    server.close()
    done = process(*OWN_JOB, "--out", "down", "-p", "model", "m", "-p", "base_url", server.url)
    assert (done.returncode, done.stderr) == (
        2,
        f"Error: Cannot connect to {server.url}. Is the server running there?\n",
    )
    done = process(*OWN_JOB, "-p", "model", "gpt-4o-mini", "-p", "golden", "my/gone.csv")
    assert (done.returncode, done.stderr) == (2, "Error: my/gone.csv: there is no such file.\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", RELIABILITY, "-p", "repeets", "5"], "Did you mean 'repeats'"),
        (["run", RELIABILITY, "-p", "repeats", "many"], "repeats must be of type int"),
        (["run", RELIABILITY, "-p", "base_url", "http://me:pw@127.0.0.1/v1"], "must hold no key, password"),
        (["run", RELIABILITY, "--resume"], "--resume needs --out"),
        (["run", "gone.ipynb"], "gone.ipynb: cannot read"),
        (["analyze", "gone.csv", "--json"], "gone.csv: cannot read"),
        (["analyze", "gone.csv", "--column", "case"], "OURS=THEIRS"),
        (["report", "a.csv", "-o", "a.csv"], "would overwrite"),
    ],
)
def test_bad_usage_exits_2_and_writes_nothing(arguments, message):
    result = command(*arguments)
    assert (result.exit_code, result.stdout, message in result.stderr) == (2, "", True)
    assert not list(Path().iterdir())


def test_parameters_keep_their_types():
    known = declared(notebook('code = "x=y"\nflag = True\nrate = 1\ncap: float | None = 1\nmore = dict(k=1)'))
    typed = {"code": "007", "flag": "false", "rate": "0.5", "cap": "None", "more": '{"k": 2}'}
    wanted = {"code": "007", "flag": False, "rate": 0.5, "cap": None, "more": {"k": 2}}
    assert values_for(known, typed.items()) == wanted


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "message"), [("1 / 0", "ZeroDivisionError"), ("import sys; sys.exit(0)", "exited")]
)
def test_a_notebook_that_does_not_finish_fails_and_is_kept(cell, message):
    done = command("run", notebook("n = 1", "print('kept')", cell, "n"), "--out", "out")
    assert (done.exit_code, message in done.stderr) == (1, True)
    assert "kept\\n" in Path("out/notebook.ipynb").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_kernel_whose_port_was_taken_is_started_again(monkeypatch):
    from jupyter_client.manager import KernelManager

    write, taken = KernelManager.write_connection_file, []

    def write_and_lose_a_port(manager, **options):
        write(manager, **options)
        if not taken:
            taken.append(socket.create_server(("127.0.0.1", manager.shell_port)))

    monkeypatch.setattr(KernelManager, "write_connection_file", write_and_lose_a_port)
    done = command("run", notebook("n = 1", "print('ran')"), "--out", "out")
    taken[0].close()
    assert done.exit_code == 0 and "Address already in use" in Path("out/kernel.log").read_text("utf-8")


@pytest.mark.slow
def test_a_cell_s_messages_are_shown_and_the_kernel_s_own_are_logged():
    cells = [
        "import atexit, os, sys",
        "atexit.register(os.write, 2, b'noise')",
        "print('mine', file=sys.stderr)",
    ]
    done = process("run", notebook("n = 1", *cells), "--out", "out")
    assert (done.returncode, done.stderr) == (0, "mine\n")
    assert "noise" in Path("out/kernel.log").read_text()


def test_analyze_and_report_a_foreign_file():
    Path("log.csv").write_text("stage,ticket,ok\na,1,1\na,2,0\nb,1,1\nb,2,0\n")
    columns = ["log.csv", "--column", "step=stage", "--column", "case=ticket", "--column", "correct=ok"]
    assert "correct           50%" in command("analyze", *columns).stdout
    summary = json.loads(command("analyze", *columns, "--separate-cases", "--json").stdout)
    assert (summary["schema"], summary["level"], summary["task"]["correct"]["value"]) == (1, 0.95, 0.25)
    assert command("report", *columns, "-o", "r.html", "--volume", "50").exit_code == 0
    assert "of 50 tasks" in Path("r.html").read_text(encoding="utf-8")


def test_analyze_gives_published_figures():
    names = ["--column", "case=task_id", "--column", "repeat=trial", "--column", "correct=reward"]
    assert (
        "42.0%, 27.3%, 22.0%, 20.0%"
        in command("analyze", outside("tau_bench_airline/trials.csv"), *names).stdout
    )
    text = command("analyze", outside("humaneval_retries/attempts.csv")).stdout
    counts = ["617 of 820", "174 of 203", "10 of 617", "665 of 820", "38 of 184"]
    assert [count for count in counts if count not in " ".join(text.split())] == []


@pytest.mark.slow
def test_an_interrupt_in_a_real_kernel_stops_the_calls_and_keeps_the_replies(server):
    reached, release = threading.Event(), threading.Event()

    def answer(body):
        if len(server.requests) == 8:
            reached.set()
            release.wait(60)
        return said(body)

    server.answer = answer
    setup = f"""
import asyncio, harnesslab as hl
def go(count):
    cases = [hl.Case(n, {{"text": str(n)}}, str(n)) for n in range(count)]
    model = hl.OpenAIModel("m", base_url="{server.url}")
    return hl.measure(hl.Step("s", hl.Prompt("{{text}}")), cases, model=model, concurrency=1)
go(2), go(4)
assert not hasattr(asyncio, "_nest_patched")
"""
    manager, client = start_new_kernel()
    try:
        assert client.execute(setup, reply=True, timeout=120)["content"]["status"] == "ok"
        client.execute("go(20)", stop_on_error=False)
        assert reached.wait(60)
        manager.signal_kernel(signal.SIGINT)
        assert client.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
        release.set()
        client.execute("import time; time.sleep(0.5)", reply=True, timeout=60)
        assert len(server.requests) == 8
        assert client.execute("assert len(go(20)) == 20", reply=True, timeout=60)["content"]["status"] == "ok"
        assert len(server.requests) == 21
    finally:
        release.set()
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.slow
def test_importing_the_library_loads_nothing_heavy():
    heavy = {"scipy", "matplotlib", "ipywidgets", "papermill", "openai", "genai_prices"}
    code = f"import sys, harnesslab.cli, harnesslab.public; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
