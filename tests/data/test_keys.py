"""Keys stay out of whatever is shown or saved."""

import json

import pandas as pd
import pytest

import harnesslab as hl
from harnesslab.data.keys import redacted
from shortcuts import KEY, files_with, measured, save_everything
from support import command, echo_cases, failure, measure, notebook, said

STEP = hl.Step("echo", hl.Prompt("{text}"))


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


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STORAGE_CONNECTION_STRING", "AccountName=a;AccountKey={}==;Protocol=https"),
        ("ODBC", "Server=db;Uid=me;Pwd={}"),
        ("PG_DSN", "host=db password={} port=5432"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer {},team=a"),
        ("SENTRY_DSN", "https://{}@127.0.0.1/1"),
        ("SLACK_WEBHOOK_URL", "https://127.0.0.1/services/{}"),
        ("MYSQL_PWD", "{}"),
    ],
)
def test_keys_inside_other_variables_are_known(monkeypatch, name, value):
    monkeypatch.setenv(name, value.format(KEY))
    assert KEY not in redacted(f"failed with {value.format(KEY)}")


@pytest.mark.parametrize(
    "options", [{"check": lambda output, inputs: output}, {"grade": hl.graders.Judge("Is {output} right?")}]
)
def test_a_clipped_error_holds_no_start_of_a_key(monkeypatch, options):
    monkeypatch.setenv("MY_API_KEY", KEY)
    try:
        shown = measured(lambda inputs: "a" * 60 + KEY, **options).frame.to_csv()
    except hl.InputError as error:
        shown = str(error)
    assert KEY[:10] not in shown
