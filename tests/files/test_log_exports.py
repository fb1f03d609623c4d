"""Logs as their tools export them: folders, pages and partial runs."""

import gzip
import json
from pathlib import Path

import pytest

import harnesslab as hl
from shortcuts import generation, notes, write
from support import outside


def test_langfuse_s_current_downloads_and_pages():
    folder = outside("formats/langfuse_current")
    for name, correct in (("mixed", [1, 1, 0, 0]), ("api", [1, 0]), ("trace-download.json", [1])):
        frame = hl.read_attempts(folder / name, truth="right").frame.sort_values("case")
        assert frame["correct"].tolist() == correct
        assert frame["cost"].tolist() == pytest.approx([0.00021] * len(correct))
    assert hl.read_attempts(folder / "blob-traces.jsonl").frame["output"].tolist() == ["a"]


def test_langfuse_s_blob_export():
    time, base = "2026-12-01 10:00:00.000", {"project_id": "p", "name": "right"}
    write("p/traces/1.json", [base | {"id": "t", "timestamp": time, "session_id": None, "release": None}])
    call = {"id": "o", "trace_id": "t", "type": "GENERATION", "start_time": time, "tool_calls": ["x"]}
    usage = {"provided_model_name": "gpt-4o-mini", "usage_details": {"input": "1000", "output": "100"}}
    write("p/observations/1.json", [base | call | usage])
    score = {"id": "s", "trace_id": "t", "source": "API", "data_type": "BOOLEAN", "value": 0}
    Path("p/scores").mkdir()
    Path("p/scores/1.jsonl.gz").write_bytes(gzip.compress(json.dumps(base | score).encode()))
    [row] = hl.read_attempts("p", truth="right").frame.to_dict("records")
    assert (row["case"], row["correct"], row["cost"]) == ("t", False, pytest.approx(0.00021))


def test_what_a_folder_s_reader_leaves_out_is_named():
    score = {"id": "s", "name": "right", "source": "API", "dataType": "BOOLEAN", "value": True}
    subjects = [{"kind": "observation", "id": "ot1"}, {"kind": "trace", "id": "gone"}]
    write("logs/scores.json", {"data": [score | {"subject": subject} for subject in subjects], "meta": {}})
    write("logs/trace.json", {"observations": [generation("t1")], "scores": []})
    for name in ("other.json", "more.csv", "old/trace.json", ".DS_Store"):
        write(f"logs/{name}", {"a": 1})
    attempts = hl.read_attempts("logs", truth="right")
    assert attempts.frame["correct"].tolist() == [True]
    assert "Langfuse: more.csv, old, other.json." in notes(attempts)
    assert "left out: gone." in notes(attempts)
    write("logs/scores.json", {"data": [score], "meta": {}})
    with pytest.raises(hl.InputError, match="fields=subject"):
        hl.read_attempts("logs", truth="right")


@pytest.mark.parametrize("status", ["success", "cancelled"])
def test_inspect_s_invalidated_samples_and_cached_replies(status):
    def sample(name, cache=None, **more):
        output = {"model": "gpt-4o-mini", "usage": {"input_tokens": 1000, "output_tokens": 100}}
        events = [{"event": "model", "output": output, "cache": cache}]
        return {
            "id": name,
            "epoch": 1,
            "input": "q",
            "scores": {"s": {"value": "C"}},
            "events": events,
        } | more

    run = {"task": "t", "created": "2026-12-01", "config": {}, "dataset": {"sample_ids": ["a", "b", "c"]}}
    samples = [sample("a", "write"), sample("b", "read"), sample("c", invalidation={"author": "me"})]
    attempts = hl.read_attempts(write("log.json", {"eval": run, "status": status, "samples": samples}))
    assert attempts.frame["cost"].tolist() == pytest.approx([0.00021, 0])
    assert "left out: c (epoch 1)" in notes(attempts) and "cache" in notes(attempts)
