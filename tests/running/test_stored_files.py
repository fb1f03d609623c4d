import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import harnesslab as hl
from harnesslab.data.encoded import named
from pictures import PDF, data_url, picture, saved
from support import measure

SCAN = picture(side=200)
READ = hl.Step("read", hl.Prompt("Total? {scan}"), check=lambda output, inputs: False, retries=1)


def stored_files():
    with closing(sqlite3.connect("s.sqlite")) as db:
        return [content for (content,) in db.execute("SELECT content FROM files")]


def test_a_file_is_kept_once_and_a_changed_one_is_asked_again(server):
    server.answer = lambda body: "7"
    cases = [hl.Case("a", {"scan": saved("a.png", SCAN)}, "7"), hl.Case("b", {"scan": SCAN}, "7")]
    for _ in range(2):
        measure(READ, cases, model=server.model(), repeats=3, store="s.sqlite")
    assert (len(server.requests), stored_files()) == (12, [SCAN])
    assert Path("s.sqlite").stat().st_size < 1.5 * len(SCAN)
    saved("a.png", picture(1))
    measure(READ, cases, model=server.model(), repeats=3, store="s.sqlite")
    assert (len(server.requests), stored_files()) == (18, [SCAN, picture(1)])


def test_a_recording_holds_the_hash_and_replays_only_the_same_file(server):
    server.answer = lambda body: "7"
    cases = [hl.Case("a", {"scan": saved("a.png", SCAN)}, "7")]
    measure(READ, cases, model=server.model(), store="s.sqlite")
    hl.testing.export_recording("s.sqlite", "r.jsonl")
    assert Path("r.jsonl").stat().st_size < 3000
    assert measure(READ, cases, model=hl.testing.Replay("r.jsonl")).frame["output"].tolist() == ["7", "7"]
    saved("a.png", picture(1))
    with pytest.raises(hl.InputError, match="has no reply"):
        measure(READ, cases, model=hl.testing.Replay("r.jsonl"))


def test_a_recording_that_holds_the_whole_file_replays():
    record = {"place": {"step": "s", "case": "a"}, "settings": {}, "reply": {"text": "7", "model": "m"}}
    lines = [
        {"format": "harnesslab-recording", "version": 2},
        record | {"request": READ.run.request({"scan": SCAN})},
    ]
    Path("r.jsonl").write_text("\n".join(map(json.dumps, lines)), "utf-8")
    cases = [hl.Case("a", {"scan": SCAN}, "7")]
    assert measure(hl.Step("s", READ.run), cases, model=hl.testing.Replay("r.jsonl")).frame["correct"].all()


def test_the_forms_of_other_apis_share_one_copy_and_replies_stay_whole(server):
    standard, for_urls = base64.b64encode(SCAN).decode(), base64.urlsafe_b64encode(SCAN).decode()
    parts = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": standard}},
        {"inlineData": {"mimeType": "image/png", "data": for_urls}},
        {"type": "input_image", "image_url": data_url(SCAN)},
        {"document": {"source": {"bytes": base64.b64encode(PDF).decode()}}},
    ]
    server.answer = lambda body: data_url(picture(3))

    def edit(inputs, context):
        return context.model.ask([{"role": "user", "content": parts}])

    step = hl.Step("s", edit, grade=lambda output, expected: output == data_url(picture(3)), check=READ.check)
    for _ in range(2):
        frame = measure(step, [hl.Case("a", {}, "x")], model=server.model(), store="s.sqlite").frame
        assert frame["correct"].all()
    assert (len(server.requests), stored_files()) == (1, [SCAN, PDF])
    assert len(frame["transcript"][0]) < 600 and frame["transcript"][0].count("[image/png, 120 kB") == 3


@pytest.mark.parametrize("text", ["b" * 4000, "GATTACA" * 600, "0a1b" * 999, "see /usr/share/" + "Ab1/" * 20])
def test_long_words_are_no_files(text):
    assert named(text) == text
