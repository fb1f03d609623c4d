"""Files that are easily misread or lost, and keys that are easily saved."""

import gzip
import inspect
import json
import os
import tempfile
from pathlib import Path

import openai
import pandas as pd
import pytest
from openpyxl import load_workbook

import harnesslab as hl
from support import command, echo_cases, failure, measure, notebook, outside, said

STEP = hl.Step("echo", hl.Prompt("{text}"))
KEY = "sk-live-4f9a8b7c6d5e"


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return name


def notes(attempts):
    return " ".join(attempts.frame["note"].dropna())


def files_with(text):
    return [str(file) for file in Path().rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def save_everything(attempts):
    hl.write_attempts(attempts, "attempts.csv")
    hl.report(hl.compose(attempts), "report.html")
    hl.testing.export_recording(".harnesslab/store.sqlite", "recording.jsonl")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Где моя посылка? Верните деньги."),
        ("cp1250", "Gdzie jest moja przesyłka? Proszę o zwrot pieniędzy."),
        ("gbk", "我的包裹在哪里。请给我退款。"),
        ("euc-kr", "내 소포는 어디에 있습니까? 환불해 주세요."),
    ],
)
def test_a_legacy_encoding_is_read_and_named(encoding, text):
    Path("g.csv").write_bytes(f"text,expected\n{text},a\n".encode(encoding))
    Path("a.csv").write_bytes(f"case,correct,output\na,1,{text}\n".encode(encoding))
    cases, attempts = hl.read_golden("g.csv"), hl.read_attempts("a.csv")
    assert (cases[0].inputs["text"], attempts.frame["output"][0]) == (text, text)
    assert "a.csv is not UTF-8" in notes(attempts)
    assert "g.csv is not UTF-8" in notes(measure(hl.Step("s", lambda inputs: "a"), cases))
    assert notes(hl.read_attempts("a.csv", encoding=encoding)) == ""


def test_an_encoding_is_detected_after_a_long_plain_start():
    rows = "".join(f"plain text number {n},a\n" for n in range(20_000))
    Path("g.csv").write_bytes(f"text,expected\n{rows}Где моя посылка? Верните деньги.,a\n".encode("cp1251"))
    assert hl.read_golden("g.csv")[-1].inputs == {"text": "Где моя посылка? Верните деньги."}


def test_a_missing_score_with_no_id_is_still_a_case():
    scores = pd.DataFrame({"score": [0.9, None, 0.1]})
    scores.to_csv("s.csv", index=False)
    for source in (scores, "s.csv"):
        assert hl.read_attempts(source, truth="score>0.5").frame["correct"].isna().tolist() == [0, 1, 0]


def test_encoding_overrides_the_guess():
    Path("g.csv").write_bytes("text,expected\nGröße,a\nGröße,a\n".encode("cp850"))
    Path("one.csv").write_bytes("text,expected\nGröße,a\n".encode("cp850"))
    assert hl.read_golden("one.csv", encoding="cp850")[0].inputs == {"text": "Größe"}
    for encoding, cause in (("utf-8", "line 2: this is not utf-8"), ("klingon", "no encoding 'klingon'")):
        with pytest.raises(hl.InputError, match=cause):
            hl.golden.health("g.csv", encoding=encoding)


@pytest.mark.parametrize("text", ["\x1b[31mred\x1b[0m", "a +AGEAYgBj- b", "<meta charset=koi8-r> é"])
def test_utf8_is_never_a_guess(text):
    attempts = hl.read_attempts(write("a.csv", f"case,correct,output\na,1,{text}\n"))
    assert (attempts.frame["output"][0], notes(attempts)) == (text, "")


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


def test_langfuse_s_current_downloads_and_pages():
    folder = outside("formats/langfuse_current")
    for name, correct in (("mixed", [1, 1, 0, 0]), ("api", [1, 0]), ("trace-download.json", [1])):
        frame = hl.read_attempts(folder / name, truth="right").frame.sort_values("case")
        assert frame["correct"].tolist() == correct
        assert frame["cost"].tolist() == pytest.approx([0.00021] * len(correct))
    assert hl.read_attempts(folder / "blob-traces.jsonl").frame["output"].tolist() == ["a"]


def generation(trace):
    start = "2026-12-01T10:00:00Z"
    return {"id": f"o{trace}", "traceId": trace, "type": "GENERATION", "startTime": start, "output": "a"}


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


def test_a_lone_surrogate_loses_nothing(server):
    server.answer = lambda body: '{"a": "x\\ud83d"}'
    step = hl.Step(
        "s", hl.Prompt("{text}", parse=json.loads), check=lambda out, _: hl.Verdict(False, out["a"])
    )
    cases = [hl.Case(f"\udc00{n}", {"text": "t\ud800"}, "e\ud800", tags=["\ud800"]) for n in range(2)]
    attempts = measure(step, cases, model=server.model())
    assert attempts.frame["output"].tolist() == ['{"a": "x\\ud83d"}'] * 2
    save_everything(attempts)
    rows = [{"case": f"\ud800{n}", "correct": 1, "output": f"\ud800{n}", "other": "\ud800"} for n in (1, 2)]
    for source in (write("a.json", rows), pd.DataFrame(rows, dtype=object)):
        assert hl.read_attempts(source).frame["output"].tolist() == ["\\ud8001", "\\ud8002"]
    write("t.json", {"observations": [generation("t") | {"output": "\ud800"}], "scores": []})
    assert hl.read_attempts("t.json").frame["output"].tolist() == ["\\ud800"]


@pytest.mark.parametrize(
    ("options", "header", "path"),
    [
        ({"default_headers": {"api-key": KEY}}, "api-key", ""),
        ({"azure_ad_token": KEY}, "Authorization", ""),
        ({"organization": KEY}, "OpenAI-Organization", ""),
        ({"project": KEY}, "OpenAI-Project", ""),
        ({"default_query": {"key": KEY}}, "", f"?key={KEY}"),
        ({"extra_query": {"code": KEY}}, "", f"?code={KEY}"),
    ],
)
def test_a_client_option_is_used_and_never_saved(server, options, header, path):
    model = server.model(**options)
    save_everything(measure(STEP, echo_cases(2), model=model))
    assert (server.requests[0].keys(), server.paths[0]) == (
        {"model", "messages"},
        f"/v1/chat/completions{path}",
    )
    assert not header or server.headers[0][header].endswith(KEY)
    assert files_with(KEY) == [] and KEY not in repr(model)


def test_azure_takes_a_token_in_place_of_a_key(server):
    measure(STEP, echo_cases(1), model=hl.AzureModel("d", endpoint=server.url, azure_ad_token=KEY))
    assert (server.headers[0]["Authorization"], server.headers[0]["api-key"]) == (f"Bearer {KEY}", None)


def test_no_option_of_the_sdk_s_clients_reaches_a_request_s_body(server):
    names = {
        name for kind in (openai.OpenAI, openai.AzureOpenAI) for name in inspect.signature(kind).parameters
    }
    for name in names - {"base_url", "timeout", "provider"} | {"openai_api_key", "headers"}:
        try:
            assert server.model(**{name: KEY}).settings.keys() <= {"model", "headers"}
        except hl.InputError as error:
            assert name in str(error) and KEY not in str(error)
    step = hl.Step("s", lambda inputs, context: context.model.ask("hi", extra_headers={"api-key": KEY}))
    with pytest.raises(hl.InputError, match="extra_headers cannot be set for one call"):
        measure(step, echo_cases(1), model=server.model())
    assert server.requests == []


def test_a_key_passed_in_code_is_not_saved_when_it_comes_back(server):
    server.answer = lambda body: failure(500, KEY) if said(body) == "word0" else KEY
    model = server.model(extra_body={"data_sources": [{"authentication": {"key": KEY}}]})
    save_everything(measure(STEP, echo_cases(3), model=model))
    assert KEY in str(server.requests[0]) and files_with(KEY) == []


@pytest.mark.parametrize("key", [KEY, 'p"a\\ss/wörd 1'])
def test_a_key_in_the_data_is_graded_and_reused_but_not_saved(server, monkeypatch, key):
    monkeypatch.setenv("SHOP_TOKEN", key)
    cases = [
        hl.Case("right", {"text": key}, key),
        hl.Case("wrong", {"text": "x" * 1994 + key}, {"token": key}),
    ]
    for _ in range(2):
        attempts = measure(STEP, cases, model=server.model())
        assert attempts.frame["correct"].tolist() == [True, False]
    assert (len(server.requests), attempts.frame["expected"][1]) == (2, '{"token": "[key]"}')
    save_everything(attempts)
    replayed = measure(STEP, cases, model=hl.testing.Replay("recording.jsonl"))
    assert replayed.frame["correct"].tolist() == [True, False]
    hl.write_attempts(hl.run(STEP, {"text": key}, model=server.model(), workspace="work").attempts, "run.csv")
    assert files_with(key[:5]) == files_with(key[-6:]) == files_with(json.dumps(key)[-7:-1]) == []
    log = pd.DataFrame({"case": ["a"], "correct": [0], "output": [key], "extra": [f"={key}"]})
    assert hl.read_attempts(log).frame.loc[0, ["output", "extra"]].tolist() == ["[key]", "=[key]"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKENIZERS_PARALLELISM", "disabled-1"),
        ("SSH_KEY_PATH", "keys/id_rsa"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/service.json"),
        ("MAX_TOKENS", "10000000"),
        ("KEYBOARD", "us-international"),
        ("POSTGRES_PASSWORD", "password"),
    ],
)
def test_ordinary_text_stays(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    cases = [hl.Case("a", {"text": value}, "other")]
    row = measure(STEP, cases, model=hl.testing.ScriptedModel(value)).frame.iloc[0]
    assert (row["output"], row["input"], row["transcript"].count(value)) == (value, value, 2)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings", json.dumps({"default_headers": {"x": KEY}})),
        ("settings", json.dumps({"azure_ad_token": KEY})),
        ("settings", json.dumps({"extra_body": {"auth": {"key": KEY}}})),
        ("base_url", f"http://127.0.0.1:1/v1?api-key={KEY}"),
        ("api_key_env", KEY),
        ("shop_api_key", KEY),
    ],
)
def test_a_key_is_refused_as_a_notebook_s_parameter(name, text):
    result = command("run", notebook(f"{name} = None"), "-p", name, text)
    assert (result.exit_code, "parameters are saved" in result.output, KEY in result.output) == (
        2,
        True,
        False,
    )
    assert files_with(KEY) == []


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


def inputs_by_step(attempts):
    rows = load_workbook(hl.labels.sample(attempts, "l.xlsx")).active.iter_rows(min_row=3, values_only=True)
    return {row[1]: row[2] for row in rows}


def test_a_labeller_sees_only_what_each_step_was_given():
    judge = hl.graders.Judge("Is {output} good?", model=hl.testing.ScriptedModel("yes"))
    steps = [hl.Step(name, lambda inputs, name=name: name.upper()) for name in ("first", "second")]
    pipeline = hl.Pipeline([*steps, hl.Step("last", lambda inputs: "LAST", grade=judge)])
    shown = inputs_by_step(measure(pipeline, [hl.Case("a", {"text": "hi"}, None)], end_to_end=True))
    assert (shown["first"], shown["second"]) == ("hi", "text: hi\nfirst: FIRST")


def test_a_logged_step_never_gets_a_later_step_s_input():
    write("log.csv", "case,step,input,output\na,first,,A\na,second,saw A,B\na,third,,C\n")
    shown = inputs_by_step(hl.read_attempts("log.csv", truth="none"))
    assert shown == {"first": None, "second": "saw A", "third": "saw A"}
