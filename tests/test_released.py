"""What released versions stored opens whole."""

import json
import shutil
from pathlib import Path

import pytest

import harnesslab as hl
from support import ROOT, command, process


def unpack(version):
    shutil.copytree(ROOT / "tests/released" / version, ".", dirs_exist_ok=True)


def stored(path):
    return json.loads(Path(path).read_text("utf-8"))


def assert_holds(new, old, place="summary"):
    """`new` has all that `old` has, and may have gained keys. Limits that are drawn have some noise."""
    if isinstance(old, dict):
        if "low" in old:
            noise = 0.05 * (old["high"] - old["low"]) + 1e-12
            assert [new["low"], new["high"]] == pytest.approx([old["low"], old["high"]], abs=noise), place
        for key in old.keys() - {"low", "high"}:
            assert_holds(new[key], old[key], f"{place}.{key}")
    elif isinstance(old, list):
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert new == (pytest.approx(old, abs=1e-12) if isinstance(old, float) else old), place


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_a_run_folder_opens_and_replays(version):
    unpack(version)
    old, new = stored("run/summary.json"), json.loads(command("analyze", "run", "--json").stdout)
    assert_holds(new, {"task": old["task"], "steps": old["steps"]})
    assert "1 run" in command("history", "run").stdout
    assert command("report", "run", "-o", "r.html", "--baseline", "run/attempts.csv").exit_code == 0
    done = process("replay", "run")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_labelled_workbook_gives_its_labels_and_its_golden_set():
    unpack("0.2.0")
    old = stored("labels.json")
    labelled = hl.labels.apply(hl.read_attempts("log.csv", truth="none"), "labels.xlsx")
    assert_holds(hl.compose(labelled).to_dict(), {key: old["summary"][key] for key in ("task", "steps")})
    assert [[case.id, case.inputs, case.expected] for case in hl.read_golden("labels.xlsx")] == old["golden"]


def test_a_task_file_restarts():
    unpack("0.2.0")
    steps = [hl.Step("words", lambda inputs: 1 / 0), hl.Step("count", lambda inputs: len(inputs["words"]))]
    inputs = {"text": "one two three"}
    run = hl.run(hl.Pipeline(steps), inputs, id="task-1", workspace="workspace", restart="count")
    assert run.outputs == {"words": ["one", "two", "three"], "count": 3}


def test_a_recording_with_a_judge_replays():
    unpack("0.2.0")
    judge = hl.graders.Judge("A customer wrote: {text}\nIs “{output}” a polite reply?", max_tokens=30)
    prompt = hl.Prompt("Reply to this customer in one short sentence: {text}", max_tokens=60)
    cases = [hl.Case(case.id, case.inputs, None) for case in hl.read_golden("tickets.csv")]
    recording = hl.testing.Replay("judged.jsonl")
    frame = hl.measure(hl.Step("reply", prompt, grade=judge), cases, model=recording, progress=False).frame
    assert frame["correct"].tolist() == [True] * 6 and set(frame["truth_from"]) == {"judge"}
    assert frame["output"][3] == "The box came empty."
