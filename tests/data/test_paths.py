"""Where files are read and written."""

import os
import tempfile
from pathlib import Path

import pytest

import harnesslab as hl
from shortcuts import write
from support import command, echo_cases, measure

STEP = hl.Step("echo", hl.Prompt("{text}"))


def test_paths_start_at_home(server, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    attempts = measure(STEP, echo_cases(2), model=server.model(), store="~/s.sqlite")
    hl.write_attempts(attempts, "~/a.csv")
    hl.testing.export_recording("~/s.sqlite", "~/r.jsonl")
    assert len(measure(STEP, echo_cases(2), model=hl.testing.Replay("~/r.jsonl"))) == 2
    assert hl.labels.sample(hl.read_attempts("~/a.csv", truth="none"), "~/l.xlsx").is_file()
    assert command("init", "~/lab").exit_code == 0
    assert os.listdir() == ["home"]  # noqa: PTH208
    assert len(hl.read_golden(write("~old.csv", "text,expected\na,b\n"))) == 1


@pytest.fixture
def read_only(server, monkeypatch):
    """A read-only store in a folder that can be written, and a read-only folder, also to root."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        hl.write_attempts(
            measure(STEP, echo_cases(1), model=server.model(), store=folder / "s.sqlite"), "a.csv"
        )
        hl.run(STEP, {"text": "a"}, model=server.model(), workspace="warm")
        server.requests.clear()
        (folder / "s.sqlite").chmod(0o444)
        (folder / "locked").mkdir(0o555)
        folder.chmod(0o777)
        if is_root := os.getuid() == 0:
            os.setresuid(65534, 65534, 0)
        try:
            yield folder
        finally:
            if is_root:
                os.setresuid(0, 0, 0)


def test_a_read_only_place_is_refused_before_any_call(server, read_only):
    for store in ("s.sqlite", "locked/s.sqlite", "locked/new/s.sqlite"):
        with pytest.raises(hl.InputError, match="cannot"):
            measure(STEP, echo_cases(3), model=server.model(), store=read_only / store)
    with pytest.raises(hl.InputError, match="cannot write"):
        hl.run(hl.Step("s", server.requests.append), {"text": "a"}, workspace=read_only / "locked")
    assert server.requests == []


def test_no_writer_destroys_a_file_of_another_kind(server):
    attempts = measure(STEP, echo_cases(2), model=server.model(), store="s.sqlite")
    log = hl.read_attempts(write("log.csv", "case,correct,input,expected\na,0,hi,x\n"))
    write("cases.csv", "text,expected\na,b\n")
    write("steps.jsonl", {"id": "a", "text": "b", "expected.first": "c"})
    write("log.jsonl", {"case": "a", "correct": 1, "expected": "c"})
    before = {file: file.read_bytes() for file in Path().iterdir()}
    for name in ("cases.csv", "log.csv", "steps.jsonl", "log.jsonl", "s.sqlite", "cases.csv/in.csv", "."):
        for writer in (
            lambda path: hl.write_attempts(attempts, path),
            lambda path: hl.testing.export_recording("s.sqlite", path),
            lambda path: hl.labels.from_failures(log, path),
        ):
            with pytest.raises(hl.InputError):
                writer(name)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
