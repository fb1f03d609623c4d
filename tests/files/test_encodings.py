"""Text files in any encoding."""

import json
from pathlib import Path

import pandas as pd
import pytest

import harnesslab as hl
from shortcuts import generation, notes, save_everything, write
from support import measure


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


@pytest.mark.slow
def test_an_encoding_is_detected_after_a_long_plain_start():
    rows = "".join(f"plain text number {n},a\n" for n in range(20_000))
    Path("g.csv").write_bytes(f"text,expected\n{rows}Где моя посылка? Верните деньги.,a\n".encode("cp1251"))
    assert hl.read_golden("g.csv")[-1].inputs == {"text": "Где моя посылка? Верните деньги."}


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


def test_a_stray_byte_does_not_garble_a_utf8_file(tmp_path):
    rows = "".join(f"{n},t,Müller é\n" for n in range(50))
    (tmp_path / "cases.csv").write_bytes(f"id,text,expected\n{rows}".encode() + b"99,t,caf\xe9\n")
    with pytest.raises(hl.InputError, match="line 52"):
        hl.read_golden(tmp_path / "cases.csv")
