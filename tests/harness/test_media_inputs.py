import base64
import json
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image
from pydantic import BaseModel

import harnesslab as hl
from harnesslab.data import media
from harnesslab.tools import ToolLoop
from pictures import PDF, data_url, files_in, picture, saved
from support import measure

PNG = picture()
READ = hl.Step("read", hl.Prompt("Total of {scan} in euros?"))


def content(template, **inputs):
    return hl.Prompt(template).request(inputs)["messages"][-1]["content"]


def text(words):
    return {"type": "text", "text": words}


def image(file, kind="image/png"):
    return {"type": "image_url", "image_url": {"url": data_url(file, kind)}}


@pytest.mark.parametrize(
    "given",
    [
        lambda: saved("a.PNG", PNG),
        lambda: PNG,
        lambda: BytesIO(PNG),
        lambda: data_url(PNG),
        lambda: data_url(PNG, "image/jpeg"),
        lambda: base64.b64encode(PNG).decode(),
        lambda: {"bytes": PNG, "path": "the answer is 7.png"},
    ],
)
def test_an_image_is_sent_at_its_place(given, server):
    server.answer = lambda body: "7"
    frame = measure(READ, [hl.Case("a", {"scan": given()}, "8")], model=server.model()).frame
    assert server.requests[0]["messages"][0]["content"] == [text("Total of "), image(PNG), text(" in euros?")]
    assert frame["input"][0].startswith(("a.PNG", "[image/png, 2 kB, sha256 "))
    assert len(frame["transcript"][0]) < 120 and "in euros?" in frame["transcript"][0]


@pytest.mark.parametrize("kind", ["JPEG", "GIF", "WEBP"])
def test_the_type_is_that_of_the_content(kind):
    file = picture(kind=kind)
    for given in (saved("a.png", file), base64.b64encode(file).decode()):
        assert content("{scan}", scan=given) == [image(file, f"image/{kind.lower()}")]


def test_a_pil_image_keeps_its_pixels_and_is_upright():
    original = Image.open(BytesIO(PNG))
    [sent] = files_in(READ.run.request({"scan": original}))
    assert Image.open(BytesIO(sent)).tobytes() == original.tobytes()
    exif, photo = Image.Exif(), BytesIO()
    exif[274] = 6  # The camera was on its side.
    Image.new("CMYK", (40, 10)).save(photo, "JPEG", exif=exif)
    [sent] = files_in(READ.run.request({"scan": Image.open(photo)}))
    assert (Image.open(BytesIO(sent)).format, Image.open(BytesIO(sent)).size) == ("JPEG", (10, 40))


def test_lists_mappings_and_pdfs():
    pdf = {"type": "file", "file": {"filename": "b.pdf", "file_data": data_url(PDF, "application/pdf")}}
    assert content("{pages}\nSum.", pages=[PNG, saved("in/b.pdf", PDF)]) == [image(PNG), pdf, text("\nSum.")]
    card = {"front": saved("a.png", PNG), "year": 2020}
    assert content("{card}", card=card) == [text("front: "), image(PNG), text("\nyear: 2020")]
    assert content("{card.front}", card=card) == [image(PNG)]


def test_images_in_a_conversation_and_in_examples():
    linked = {"type": "image_url", "image_url": {"url": "https://example.invalid/a.png", "detail": "low"}}
    chat = [{"role": "user", "content": ["Which?", saved("a.png", PNG), linked]}]
    prompt = hl.Prompt("{chat}", examples=[(Path("a.png"), "noise")])
    example, _, turn = prompt.request({"chat": chat})["messages"]
    assert (example["content"], turn["content"]) == ([image(PNG)], [text("Which?\n"), image(PNG), linked])
    local = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}]
    with pytest.raises(hl.InputError, match="must be a URL"):
        prompt.request({"chat": local})


def test_names_urls_and_other_paths_stay_text():
    saved("a.png", PNG)
    for value in (
        "a.png",
        "https://example.invalid/a.png",
        Path("notes.txt"),
        "data:image/svg+xml;base64,AAAA",
    ):
        assert content("See {x}", x=value) == f"See {value}"
    assert content("{x!s} {x.stem}", x=Path("a.png")) == "a.png a"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        *((picture(kind=kind)[:-90], "damaged") for kind in ("PNG", "JPEG", "GIF", "WEBP")),
        (PDF[:-8], "damaged"),
        (b"<html>Not found</html>", "is not a PNG"),
        (picture(kind="TIFF"), "is not a PNG"),
        (picture(side=60), "over the limit"),
        (None, "cannot be read: No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_sent_stops_the_run(file, cause, monkeypatch):
    monkeypatch.setattr(media, "MAX_BYTES", 10_000)
    path, model = saved("a.png", file) if file else Path("a.png"), hl.testing.ScriptedModel("7")
    with pytest.raises(hl.InputError, match=rf"case 'a'.*a\.png .*{cause}"):
        measure(READ, [hl.Case("a", {"scan": path}, "7")], model=model)
    assert not model.calls


def test_a_system_message_takes_no_image():
    with pytest.raises(hl.InputError, match="Put it in the template"):
        hl.Prompt("Hi", system="{logo}").request({"logo": PNG})


class Pick(BaseModel):
    path: Path
    paths: list[Path]


@pytest.mark.parametrize(
    ("pick", "show", "is_refused"),
    [
        ({}, {"run": hl.Prompt("{pick} {pick.path}")}, False),
        ({"output": Pick}, {"run": hl.Prompt("{pick} {pick.path} {pick.paths}")}, False),
        ({"output": Pick}, {"run": hl.Prompt("{item}"), "each": "pick.paths"}, True),
        ({"output": Pick}, {"run": hl.Prompt("{p}", fields={"p": lambda inputs: inputs["pick"].path})}, True),
        ({"output": Pick, "parse": lambda pick: pick.path}, {"run": hl.Prompt("{pick}")}, True),
        ({}, {"run": hl.Prompt("{p}", fields={"p": lambda inputs: inputs["x"].with_name("s.png")})}, True),
    ],
)
def test_a_path_that_is_no_input_is_never_read(pick, show, is_refused):
    saved("s.png", PNG)
    model = hl.testing.ScriptedModel('{"path": "s.png", "paths": ["s.png"]}')
    pipeline = hl.Pipeline([hl.Step("pick", hl.Prompt("Which?", **pick)), hl.Step("show", **show)])
    if is_refused:
        with pytest.raises(hl.InputError, match=r"Return path\.read_bytes\(\)"):
            hl.run(pipeline, {"x": Path("x.png")}, model=model)
    else:
        hl.run(pipeline, {}, model=model)
        assert "s.png" in model.calls[1].request["messages"][0]["content"]
    assert not any(files_in(call.request) for call in model.calls)


def test_items_functions_and_judges_get_the_files():
    pages, model = [saved(f"{n}.png", picture(n)) for n in range(2)], hl.testing.ScriptedModel("Verdict: yes")
    steps = [
        hl.Step("each", hl.Prompt("{item}"), each="pages"),
        hl.Step("crop", lambda inputs: inputs["pages"][0].read_bytes()),
        hl.Step("read", hl.Prompt("{crop}"), grade=hl.graders.Judge("{pages}\nIs it {output}?")),
    ]
    frame = measure(hl.Pipeline(steps), [hl.Case("a", {"pages": pages}, None)], model=model).frame
    first, second = picture(0), picture(1)
    assert [files_in(call.request) for call in model.calls] == [[first], [second], [first], [first, second]]
    assert frame["output"][1].startswith("[image/png, 2 kB")


def test_a_task_id_follows_the_content():
    def id_of(scan):
        return hl.run(hl.Step("s", lambda inputs: 1), {"scan": scan}).id

    assert id_of(saved("a.png", PNG)) == id_of(saved("b.png", PNG)) != id_of(saved("a.png", picture(1)))
    black, white = Image.new("L", (2, 2)), Image.new("L", (2, 2), 255)
    assert id_of(black) == id_of(black.copy()) != id_of(white)


@pytest.mark.parametrize(
    "step", [READ, hl.Step("pages", hl.Prompt("{item}"), each="scan")], ids=["whole", "each"]
)
@pytest.mark.parametrize("bad", [Path("gone.png"), picture()[:-40]], ids=["missing", "damaged"])
def test_one_bad_file_among_cases_is_refused_before_any_call(step, bad):
    cases = [hl.Case(str(n), {"scan": [bad if n == 9 else picture()]}, "7") for n in range(20)]
    model = hl.testing.ScriptedModel("7")
    with pytest.raises(hl.InputError, match="case '9'"):
        measure(step, cases, model=model, concurrency=1)
    assert not model.calls


def test_the_hash_of_a_golden_set_and_a_restart_follow_the_content():
    model = hl.testing.ScriptedModel("7")

    def hash_with(content):
        frame = measure(READ, [hl.Case("a", {"scan": saved("a.png", content)}, "7")], model=model).frame
        return json.loads(frame["setup"][0])["golden"]["hash"]

    assert hash_with(picture(0)) == hash_with(picture(0)) != hash_with(picture(1))
    pipeline, inputs = hl.Pipeline([READ, hl.Step("last", len)]), {"scan": Path("a.png"), "logo": picture()}
    run = hl.run(pipeline, inputs, model=model, id="t", workspace="w")
    assert run.attempts.frame["input"][0].startswith('{"scan": "a.png", "logo": "[image/png')
    saved("a.png", picture(2))
    with pytest.raises(hl.InputError, match="'scan', which has changed"):
        hl.run(pipeline, inputs, model=model, id="t", workspace="w", restart="last")


def test_a_tool_loop_is_told_its_feedback_after_an_image():
    model = hl.testing.ScriptedModel("0")
    step = hl.Step("s", ToolLoop(READ.run, [picture]), check=lambda trace, inputs: False, retries=1)
    hl.run(step, {"scan": picture()}, model=model)
    asked, told = model.calls[1].request["messages"]
    assert files_in({"messages": [asked]}) == [picture()] and "was rejected" in told["content"]
