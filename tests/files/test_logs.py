"""Other tools' logs."""

import json
import runpy
import shutil
import zipfile
from pathlib import Path

import pytest

import harnesslab as hl
import invoices
from harnesslab.files.logs import inspect_ai
from otlp import chat, evaluated, otlp, span, write
from support import ROOT, command, measure, outside

LOGS, INVOICES = ROOT / "tests/logs", ROOT / "golden_sets/invoices"


@pytest.mark.parametrize(
    ("name", "options", "variant"),
    [
        ("inspect.eval", {"truth": "MATCH"}, None),
        ("pydantic_evals.json", {"check": "IsNumber"}, None),
        ("promptfoo.json", {"truth": "equals", "check": "is_number"}, "openai:gpt-4o-mini, prompt 2"),
    ],
)
def test_each_tool_s_log_of_the_same_six_sums(name, options, variant):
    attempts = hl.read_attempts(LOGS / name, **options)
    step = hl.compose(attempts, variant=variant).steps[0]
    assert (step.cases, step.episodes, step.errors, step.accuracy.count, step.accuracy.total) == (
        6,
        12,
        2,
        6,
        10,
    )
    assert (step.recall.count, step.recall.total) == (2 * ("check" in options), 4)
    answered = attempts.frame[attempts.frame["error"].isna()]
    assert set(answered["output"]) == {"2", "4", "6", "11", "twelve"}
    assert set(answered["expected"]) == {"2", "4", "6", "10", "12"}
    assert set(answered["calls"]) == {1}  # Inspect's judge made a call too.
    assert set(answered["cost"].fillna(0.00021).round(9)) == {(1000 * 0.15 + 100 * 0.6) / 1e6}
    hl.write_attempts(attempts, "a.csv")
    again = hl.compose(hl.read_attempts("a.csv"), variant=variant)
    assert again.to_dict() == hl.compose(attempts, variant=variant).to_dict()


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("inspect.eval", {}, "several scores: match, model_graded_qa"),
        ("promptfoo.json", {}, "several scores: equals, is_number, success"),
        ("inspect.eval", {"truth": "macth"}, "Did you mean 'match'?"),
        ("inspect.eval", {"truth": "match", "check": "match"}, "cannot be the truth too"),
        ("inspect.eval", {"truth": "match>=high"}, "must be a number"),
        ("inspect.eval", {"steps": ["a"]}, "holds no traces"),
        (".", {}, "logs of one tool"),
    ],
)
def test_what_is_unclear_is_asked(name, options, cause):
    with pytest.raises(hl.InputError) as error:
        hl.read_attempts(LOGS / name, **options)
    assert cause in str(error.value)


def test_a_model_s_score_is_an_uncalibrated_judge():
    assert "uncalibrated" in str(hl.compose(hl.read_attempts(LOGS / "inspect.eval", truth="model_graded_qa")))
    assert "uncalibrated" in command("analyze", LOGS / "inspect.eval", "--truth", "match", "--judged").output


def test_the_samples_that_a_stopped_run_lacks_are_errors():
    log = inspect_ai.read_archive(LOGS / "inspect.eval")
    kept = [one for one in log["samples"] if one["id"] in ("1+1", "2+2")]
    task = hl.compose(
        hl.read_attempts(write("a.json", log | {"status": "cancelled", "samples": kept}), truth="match")
    )
    assert (task.cases, task.errors) == (6, 8)
    assert task.correct.low < 0.1


def test_a_test_with_no_assertion_is_not_a_success():
    log = json.loads((LOGS / "promptfoo.json").read_text("utf-8"))
    for result in log["results"]["results"]:
        result |= {"success": True, "gradingResult": {"pass": True, "componentResults": []}}
    assert hl.read_attempts(write("a.json", log)).frame["correct"].isna().all()


def test_each_run_in_a_folder_is_a_variant():
    Path("runs").mkdir()
    for name in "ab":
        shutil.copy(LOGS / "inspect.eval", f"runs/{name}.eval")
    assert set(hl.read_attempts("runs", truth="match").frame["variant"]) == {"a", "b"}


def test_damaged_and_oversized_logs(monkeypatch):
    Path("cut.eval").write_bytes((LOGS / "inspect.eval").read_bytes()[:9000])
    zipfile.ZipFile("other.eval", "w").close()
    loop = otlp(span("t", 1, 2), span("t", 2, 1))
    bad = {
        "cut.eval": "cut short",
        "other.eval": "not a log of Inspect",
        write("loop.json", loop): "nest deeper",
    }
    bad[write("part.json", otlp({"name": "x"}))] = "missing or has another form"
    for name, cause in bad.items():
        with pytest.raises(hl.InputError, match=f"^{name}.*{cause}"):
            hl.read_attempts(name)
    monkeypatch.setattr(inspect_ai, "MAX_BYTES", 1000)
    with pytest.raises(hl.InputError, match="unzips to more"):
        hl.read_attempts(LOGS / "inspect.eval")


def test_a_trace_with_no_truth_gives_calls_retries_cost_and_the_pass_rate():
    clean = [span("a", 1), evaluated(span("a", 2, 1, "route"), valid="pass"), chat("a", 3, 2)]
    retried = [span("b", 1), evaluated(span("b", 2, 1, "route"), valid="fail"), chat("b", 3, 2, status=2)]
    retried += [
        chat("b", 4, 2),
        evaluated(span("b", 5, 1, "route"), valid="fail"),
        chat("b", 6, 5),
        chat("b", 7, 6),
    ]
    log = write("a.jsonl", otlp(*retried), otlp(*clean), otlp(*clean), otlp(span("c", 1, name="GET /health")))
    task = hl.compose(hl.read_attempts(log, check="valid"))
    step = task["route"]
    assert (step.accuracy, task.correct.value, task.silent_wrong.value) == (None, None, None)
    assert (step.pass_rate.count, step.pass_rate.total, step.retry_pass_rate.total) == (1, 2, 1)
    assert (task.escalated.value, task.calls.value, task.cost.value) == (
        0.5,
        1.5,
        pytest.approx(1.5 * 0.00021),
    )
    assert "First attempts that pass the check: 50%" in str(task)
    assert "No output is graded" in hl.report(task, "r.html", target=0.9).read_text("utf-8")
    assert hl.read_attempts(log, steps="route").frame["attempt"].tolist() == [1, 2, 1]
    assert hl.read_attempts(log).frame["correct"].isna().all()  # A trace's only score may be anything.


def test_a_span_that_runs_again_after_passing_is_no_retry():
    log = otlp(span("a", 1), *(evaluated(span("a", n, 1, "item"), valid="pass") for n in (2, 3)))
    frame = hl.read_attempts(write("a.json", log), check="valid").frame
    assert frame[["visit", "attempt"]].to_numpy().tolist() == [[1, 1], [2, 1]]


def test_a_rule_sees_the_log_s_own_words_and_numbers():
    frame = hl.read_attempts(LOGS / "inspect.eval", truth="match==C").frame
    assert (frame["correct"].sum(), frame["correct"].count()) == (6, 10)
    with pytest.raises(hl.InputError, match=r"never 'Z'\. Its values are: C"):
        hl.read_attempts(LOGS / "inspect.eval", truth="match==Z")
    Path("a.csv").write_text("case,issue\na,None\nb,typo\nc,\n")
    assert hl.read_attempts("a.csv", truth="issue==none").frame["correct"].dropna().tolist() == [True, False]


def test_promptfoo_s_sets_scores_and_tests_that_differ_only_in_assertions():
    def part(passes, score, **assertion):
        return {"pass": passes, "score": score, "assertion": {"type": "contains", **assertion}}

    parts = [part(True, 1), part(False, 0)]
    group = {
        "pass": True,
        "score": 0.5,
        "componentResults": parts,
        "metadata": {"assertionSet": {"type": "assert-set"}},
    }
    results = [
        {
            "promptIdx": 0,
            "testIdx": n,
            "provider": {"id": "m"},
            "success": True,
            "testCase": {"assert": [{"value": n}]},
        }
        | {"gradingResult": {"componentResults": [group, *parts]}}
        for n in range(3)
    ]
    log = write("a.json", {"results": {"results": results}})
    frame = hl.read_attempts(log).frame
    assert (frame["correct"].all(), frame["case"].nunique()) == (True, 3)
    assert not hl.read_attempts(log, threshold=0.9).frame["correct"].any()


def test_a_trace_s_output_is_its_answer_and_a_failed_call_is_an_error():
    kind = {"openinference.span.kind": "EVALUATOR"}
    said = [span("a", 1), span("a", 2, 1, "retrieve", input__value="q", output__value="documents")]
    said += [
        chat("a", 3, 1, output__value="answer"),
        span("a", 4, 1, "judge", **kind),
        chat("a", 5, 4, output__value="yes"),
    ]
    failed = [evaluated(span("b", 1), ok="fail"), chat("b", 2, 1, status=2)]
    orphans = [chat("c", 2, 1, output__value="route"), chat("c", 3, 1, output__value="answer")]
    frame = hl.read_attempts(write("a.json", otlp(*said, *failed, *orphans)), truth="ok").frame.fillna(
        {"output": ""}
    )
    assert (frame["output"].tolist(), frame["error"].notna().tolist()) == (
        ["answer", "", "answer"],
        [False, True, False],
    )


def test_no_grade_is_dropped_and_no_check_invented():
    whole = [
        evaluated(span("a", 1), ok="pass"),
        *(evaluated(span("a", n, 1, f"s{n}"), valid="pass") for n in (2, 3)),
    ]
    short = [evaluated(span("b", 1), ok="fail"), evaluated(span("b", 2, 1, "s2"), valid="pass")]
    with pytest.raises(hl.InputError, match="where others go on"):
        hl.read_attempts(write("a.json", otlp(*whole, *short)), truth="ok", check="valid")
    turns = [span("a", 1), evaluated(chat("a", 2, 1), ok="fail"), evaluated(chat("a", 3, 1), ok="pass")]
    frame = hl.read_attempts(write("a.json", otlp(*turns)), truth="ok").frame
    assert (frame["visit"].tolist(), frame["check_passed"].count()) == ([1, 2], 0)


def test_langfuse_batch_exports_and_separate_scores():
    trace = {"timestamp": "2026-01-01T00:00:00Z", "sessionId": None, "release": None, "totalCost": "0.5"}
    rows = [trace | {"id": name, "rating": value} for name, value in (("a", [5]), ("b", [2]), ("c", None))]
    attempts = hl.read_attempts(write("traces.jsonl", *rows), truth="rating", threshold=4)
    assert attempts.frame["correct"].dropna().tolist() == [True, False]
    assert attempts.frame["cost"].tolist() == [0.5] * 3

    Path("api").mkdir()
    call = {
        "id": "o",
        "traceId": "a",
        "type": "GENERATION",
        "startTime": "2026-01-01T00:00:00Z",
        "totalCost": 0,
    }
    score = {"traceId": "a", "name": "ok", "source": "ANNOTATION", "dataType": "BOOLEAN"}
    write("api/observations.json", {"data": [call], "meta": {}})
    write(
        "api/scores.json",
        {"data": [score | {"value": n, "timestamp": f"2026-01-0{n + 1}"} for n in (0, 1)], "meta": {}},
    )
    row = hl.read_attempts("api", truth="ok").frame.fillna({"cost": -1}).iloc[0]
    assert row[["correct", "truth_from", "calls", "cost"]].tolist() == [True, "label", 1, -1]


def test_a_score_in_a_table_needs_a_threshold():
    Path("a.csv").write_text("case;Score;risk\na;0,9;0,1\nb;0,8;0,7\nc;0,3;0,9\nd;;0\n", encoding="utf-8")
    with pytest.raises(hl.InputError, match=r"a\.csv, line 2: .*needs a threshold"):
        hl.read_attempts("a.csv", truth="score")
    done = command(
        "analyze", "a.csv", "--truth", "score", "--threshold", 0.8, "--check", "risk<0.5", "--json"
    )
    step = json.loads(done.output)["steps"][0]
    assert [(step[name]["count"], step[name]["total"]) for name in ("accuracy", "false_alarm")] == [
        (2, 3),
        (1, 2),
    ]
    assert hl.read_attempts("a.csv", truth="none").frame["correct"].isna().all()


@pytest.mark.slow
def test_traces_give_what_the_run_itself_gave():
    assert runpy.run_path(INVOICES / "traces.py")["export"]() == (INVOICES / "traces.json").read_text("utf-8")
    model = hl.testing.Replay(INVOICES / "recording.jsonl")
    run = hl.compose(measure(invoices.pipeline, INVOICES / "holdout.jsonl", model=model, end_to_end=True))
    done = command("run", ROOT / "notebooks/logs.ipynb", "--out", "out")
    assert done.exit_code == 0, done.stderr
    imported = json.loads(Path("out/summary.json").read_text("utf-8"))["task"]
    # Traces do not say which invoices should go to a person, so there every hand-off is an escalation.
    answered = run.correct.value - run.rightly_escalated.value
    assert [
        imported[name]["value"] for name in ("correct", "silent_wrong", "escalated", "calls")
    ] == pytest.approx([answered, run.silent_wrong.value, run.workload.value, run.calls.value])
    assert Path("out/to_label.xlsx").is_file()
    blind = hl.compose(hl.read_attempts(INVOICES / "traces.json", check="passed"))
    unmarked = hl.compose(hl.Attempts(run.attempts.frame.assign(should_escalate=False)))
    for ours, theirs in zip(blind.steps, unmarked.steps, strict=True):
        assert ours.escalated.to_dict() == theirs.escalated.to_dict()


def test_inspect_s_own_logs_give_their_headers_accuracy():
    files = sorted(outside("formats/inspect_ai").glob("*.*"))
    for file in files:
        log = inspect_ai.read_archive(file) if file.suffix == ".eval" else json.loads(file.read_bytes())
        stated = [one["metrics"]["accuracy"]["value"] for one in (log.get("results") or {}).get("scores", ())]
        task = hl.compose(hl.read_attempts(file))
        assert [one.value for one in [task.steps[0].accuracy] if one] == pytest.approx(stated)
        assert task.attempts.frame["calls"].eq(1).all()
    assert len(files) == 8


@pytest.mark.parametrize(
    ("name", "calls", "tokens"),
    [("langfuse", 6, 41 + 168 + 13 + 140), ("otlp_genai", 2, 4648), ("otlp_openinference", 1, 629)],
)
def test_real_traces(name, calls, tokens):
    frame = hl.read_attempts(outside(f"formats/{name}")).frame
    assert (frame["calls"].sum(), frame["input_tokens"].sum()) == (calls, tokens)
    assert frame["correct"].isna().all()
    assert frame[["input", "output", "cost"]].notna().all(axis=None)
