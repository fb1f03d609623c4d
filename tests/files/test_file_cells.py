import json
import pickle
from pathlib import Path

import pandas as pd
import pytest

import harnesslab as hl
from pictures import PDF, data_url, files_in, picture, saved
from support import measure

READ = hl.Step("read", hl.Prompt("Total? {scan}"))


@pytest.fixture(autouse=True)
def scans():
    for n in range(3):
        saved(f"set/scans/{n}.png", picture(n))
    saved("secret.png", picture(9))


def golden(*cells):
    pd.DataFrame({"id": range(len(cells)), "scan": cells, "expected": "7"}).to_csv("set/g.csv", index=False)
    return "set/g.csv"


def requests(source, step=READ):
    model = hl.testing.ScriptedModel("7")
    measure(step, source, model=model)
    return [call.request for call in sorted(model.calls, key=lambda call: call.place.case)]


@pytest.mark.parametrize("kind", ["csv", "xlsx", "jsonl", "yaml", "frame"])
def test_a_path_is_relative_to_the_golden_file(kind):
    frame = pd.DataFrame({"id": ["a", "b"], "scan": ["scans/0.png", " scans\\1.png"], "expected": "7"})
    source = Path(f"set/g.{kind}")
    if kind == "csv":
        frame.to_csv(source, index=False)
    elif kind == "xlsx":
        frame.to_excel(source, index=False)
    elif kind == "frame":
        source = frame.assign(scan=["set/scans/0.png", Path("set/scans/1.png")])
    else:
        frame.to_json(source, orient="records", lines=kind == "jsonl")
    assert list(map(files_in, requests(source))) == [[picture(0)], [picture(1)]]


def test_cells_with_several_files_or_none():
    saved("set/Bill, 9.41\u202fAM.PDF", PDF)
    names = ["scans/0.png", "scans/1.png"]
    several = [json.dumps(names), str(names), "; ".join(names), ",".join(names), "\n".join(names)]
    sent = requests(golden(*several, "Bill, 9.41\u202fAM.PDF", "", "[]", data_url(picture(5))))
    assert list(map(files_in, sent)) == [[picture(0), picture(1)]] * 5 + [[PDF], [], [], [picture(5)]]


def test_nested_fields_lists_and_messages():
    part = {"type": "image_url", "image_url": {"url": "scans/2.png"}}
    chat = [{"role": "user", "content": [{"type": "text", "text": "Hi"}, part]}]
    record = {"chat": chat, "doc": {"pages": ["scans/0.png", "scans/1.png"]}, "expected": "7"}
    Path("set/g.yaml").write_text(json.dumps([record]), "utf-8")
    [request] = requests("set/g.yaml", hl.Step("s", hl.Prompt("{chat}\n{doc.pages}")))
    assert files_in(request) == [picture(2), picture(0), picture(1)]


def test_a_function_gets_the_text_as_typed_which_knows_its_file():
    [case] = hl.read_golden(golden("scans/0.png"))
    cell = pickle.loads(pickle.dumps(case.inputs["scan"]))
    assert (cell, json.dumps(cell), cell.path.read_bytes()) == ("scans/0.png", '"scans/0.png"', picture(0))
    [request] = requests([case], hl.Step("s", hl.Prompt("Name: {scan!s}")))
    assert request["messages"][0]["content"] == "Name: scans/0.png"


def outside_names():
    Path("set/link.png").symlink_to(Path("secret.png").resolve())
    Path("set/up").symlink_to(Path.cwd())
    return ["../secret.png", "..\\secret.png", str(Path("secret.png").resolve()), "link.png", "up/secret.png"]


def test_no_cell_reaches_a_file_outside_the_folder():
    names = outside_names()
    sent = [request["messages"][0]["content"] for request in requests(golden(*names))]
    assert sent == [f"Total? {name}" for name in names]
    assert "`scan` was read as text" in hl.read_golden("set/g.csv")[0].note
    for name in names:
        with pytest.raises(hl.InputError, match=r"line 3: `scan` is a column of files, but there is no file"):
            hl.read_golden(golden("scans/0.png", name))


@pytest.mark.parametrize("cell", ["scans/7.png", "scans/1", "n/a", "scans", "x" * 300 + ".png", "a\0.png"])
def test_a_missing_file_is_refused_with_its_line(cell):
    records = [{"scan": name, "expected": 7} for name in ("scans/0.png", "scans/1.png", cell)]
    Path("set/g.jsonl").write_text("\n".join(map(json.dumps, records)), "utf-8")
    with pytest.raises(hl.InputError, match=r"g\.jsonl, line 3: .* no file .* in the folder of g\.jsonl"):
        hl.read_golden("set/g.jsonl")


@pytest.mark.parametrize(
    "content", [b"", picture()[:-30], b"version https://git-lfs.github.com/spec/v1"], ids=len
)
def test_a_damaged_file_is_refused_with_its_line(content):
    saved("set/scans/1.png", content)
    with pytest.raises(hl.InputError, match=r"line 3: .*'scans/1.png' is damaged"):
        hl.read_golden(golden("scans/0.png", "scans/1.png"))


def test_other_kinds_of_file_serve_a_function_and_are_refused_by_a_prompt():
    saved("set/a.tif", picture(kind="TIFF"))
    saved("set/b.docx", b"PK")
    source = golden("a.tif", "scans/0.png", "b.docx")
    frame = measure(hl.Step("s", lambda inputs: inputs["scan"].path.suffix), source).frame
    assert frame["output"].tolist() == [".tif", ".png", ".docx"]
    with pytest.raises(hl.InputError, match="is not a PNG, JPEG, GIF, WebP or PDF"):
        requests(source)


def test_a_column_of_text_stays_text_where_a_cell_happens_to_name_a_file():
    source = golden("scans/0.png", "Where is my parcel?", "Thanks")
    assert not any(map(files_in, requests(source)))
    assert "most of its cells are no file names" in hl.read_golden(source)[0].note


def test_ids_and_duplicates_follow_the_content():
    Path("set/g.csv").write_text("scan,expected\nscans/0.png,7\nscans/1.png,8\n", "utf-8")
    before = [case.id for case in hl.read_golden("set/g.csv")]
    saved("set/scans/1.png", picture(5))
    assert [case.id == old for case, old in zip(hl.read_golden("set/g.csv"), before, strict=True)] == [
        True,
        False,
    ]
    saved("set/scans/1.png", picture(0))
    assert [finding.kind for finding in hl.golden.health("set/g.csv").findings] == ["conflict"]
