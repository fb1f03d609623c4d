from pathlib import Path

import pytest

import harnesslab as hl


def read(text):
    Path("g.yaml").write_text(text)
    return hl.read_golden("g.yaml")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((text, text) for text in ("010", "NO", "True", "1.10", "1e3", "2026-01-02", "12:30", "1_000")),
        ("7", 7),
        ("-1.5", -1.5),
        ("true", True),
        ("~", None),
        ("", None),
        ("'7'", "7"),
        ("!!str 7", "7"),
        ("[1, {2: no}]", [1, {"2": "no"}]),
    ],
)
def test_a_value_is_text_unless_it_would_be_written_so_again(written, value):
    assert repr(read(f"- text: {written}\n  expected: x\n")[0].inputs["text"]) == repr(value)


def test_aliases_merges_and_documents():
    cases = read("- &a {id: 1, text: hi, expected: x}\n- {<<: *a, id: 2}\n")
    assert cases == [hl.Case(n, {"text": "hi"}, "x") for n in (1, 2)]
    assert read("id: 1\ntext: &a hi\nexpected: &a x\n---\n{id: 2, text: hi, expected: x}") == cases


def doubling(times):
    return "- a0: &a0 text\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(times))


def nested(levels, inner=""):
    return "[" * levels + inner + "]" * levels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- expected: a\n  expected: b", "line 2: the key 'expected' is there twice"),
        ("- id: 1\n  expected: !!int 7", "line 2: the tag .* is not read"),
        ("- expected: ! important", "the tag ! is not read"),
        ("- expected: {{name}}", "a key is not text"),
        ("- expected: *gone", "not valid YAML .*undefined alias"),
        ("- expected: &a [*a]", "not valid YAML .*recursive"),
        ("- {<<: 7, expected: a}", "merges something that is not a mapping"),
        ("- expected: a\n- expected: [b", "not valid YAML"),
        ("- expected: a\0", "line 1"),
        ("- expected: a\n- b", "after line 1: each record must be a mapping"),
        ("cases:\n- {id: 1, expected: a}\n- {id: 1, expected: b}", "line 3: duplicate id"),
        (f"- expected: {nested(64)}", "nested deeper than the limit of 64"),
        (f"- text: &a {nested(40)}\n  expected: {nested(40, '*a')}", "line 2: nested deeper"),
        (doubling(30), "aliases repeat more than the limit of 200 MB"),
    ],
    ids=lambda value: value[:30].replace("\0", ""),
)
def test_bad_yaml_names_the_cause(text, message):
    with pytest.raises(hl.InputError, match=message):
        read(text)
