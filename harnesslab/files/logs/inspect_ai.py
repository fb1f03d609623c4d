"""Inspect's logs, as .eval archives and as JSON."""

import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

from harnesslab.errors import InputError
from harnesslab.files.json_text import json_records
from harnesslab.files.logs.entries import Entry, JsonObject, LoggedCall, Score, call, listed, spent, text_of
from harnesslab.files.text import MAX_BYTES, read_bytes

_LETTERS = {"C": True, "I": False, "N": False, "P": 0.5}
_CACHED = "Replies from Inspect's cache are not charged, so a run without the cache would cost more."


def read_archive(path: Path) -> JsonObject:
    """The log in the shape that it has as JSON. Its samples are unzipped one at a time."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    def part(name: str) -> JsonObject:
        try:
            return next(json_records(f"{path}, {name}", archive.read(name).decode()))[1]
        except (zipfile.BadZipFile, zlib.error, ZstdError, StopIteration, KeyError) as error:
            raise InputError(f"{path} is damaged, or is not a log of Inspect ({error}).") from None

    try:
        archive = zipfile.ZipFile(io.BytesIO(read_bytes(path)))
    except zipfile.BadZipFile:
        raise InputError(f"{path} is not a whole .eval file. It may be cut short.") from None
    if any(member.file_size > MAX_BYTES for member in archive.infolist()) or (
        sum(member.file_size for member in archive.infolist()) > 20 * MAX_BYTES
    ):
        raise InputError(f"{path} unzips to more than the limit of 1 GB a sample, or of 20 GB in all.")
    names = dict.fromkeys(archive.namelist())
    header = part("header.json" if "header.json" in names else "_journal/start.json")
    return header | {"samples": (part(name) for name in names if name.startswith("samples/"))}


def _words(content: str | Iterable[JsonObject]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _calls(sample: JsonObject) -> tuple[list[LoggedCall], set[str]]:
    """The solver's model calls, and the scorers that called a model."""
    calls, judges, scorer = [], set(), None
    for event in sample.get("transcript", sample).get("events") or ():
        if event.get("type") == "scorer" and event["event"] in ("step", "span_begin"):
            scorer = event["name"]
        elif event["event"] == "model" and scorer:
            judges.add(scorer)
        elif event["event"] == "model" and not event.get("error"):
            usage = event["output"].get("usage") or {}
            cached, written = (usage.get(f"input_tokens_cache_{way}") or 0 for way in ("read", "write"))
            tokens = usage["input_tokens"] + cached + written if usage else None
            model = event["output"].get("model") or event["model"]
            if event.get("cache") == "read":  # The usage is that of the run that paid for the reply.
                calls.append(call(model, [0, 0, 0, 0], 0.0)._replace(reused=True))
            else:
                counts = [tokens, cached, written, usage.get("output_tokens")]
                calls.append(call(model, counts, usage.get("total_cost")))
    return calls, judges


def _entry(sample: JsonObject) -> Entry:
    calls, judges = _calls(sample)
    given, choices = sample["input"], (sample.get("output") or {}).get("choices")
    if not isinstance(given, str):
        given = "\n".join(_words(message["content"]) for message in given)
    cells = spent(calls) | {
        "case": sample["id"],
        "repeat": sample["epoch"],
        "input": given,
        "output": _words(choices[0]["message"]["content"]) if choices else None,
        "expected": text_of(sample.get("target")),
        "error": (sample.get("error") or {}).get("message"),
        "seconds": sample.get("working_time"),
        "note": _CACHED if any(reply.reused for reply in calls) else None,
    }
    scores = {}
    for scorer, score in (sample.get("scores") or {}).items():
        value, by = score["value"], "judge" if scorer in judges or "model_graded" in scorer else "grader"
        for key, part in value.items() if isinstance(value, dict) else [(None, value)]:
            name = scorer if key is None else f"{scorer}.{key}"
            scores[name] = Score(_LETTERS.get(str(part), part), by, score.get("explanation"), label=part)
    return Entry(cells, scores)


def entries(log: JsonObject) -> Iterator[Entry]:
    run = log["eval"]
    by_sample = {
        (str(sample["id"]), sample["epoch"]): None if sample.get("invalidation") else _entry(sample)
        for sample in log.get("samples") or ()
    }
    if not by_sample:
        raise InputError("the log holds no samples. Run the task again without --no-log-samples")
    if log.get("status") != "success":  # The samples that finished first are the easy ones.
        epochs = range(1, (run["config"].get("epochs") or 1) + 1)
        for case, epoch in product(map(str, run["dataset"].get("sample_ids") or ()), epochs):
            cells = {"case": case, "repeat": epoch, "error": "the run ended before this sample"}
            by_sample.setdefault((case, epoch), Entry(cells))
    valid = [entry for key in sorted(by_sample) if (entry := by_sample[key])]
    if not valid:
        raise InputError("every sample was invalidated. Run the task again")
    notes = list({entry.cells.pop("note", None) for entry in valid} - {None})
    if invalid := [f"{case} (epoch {epoch})" for (case, epoch), entry in by_sample.items() if not entry]:
        notes.append(f"Samples that were invalidated in Inspect are left out: {listed(invalid)}.")
    if notes:
        valid[0].cells["note"] = " ".join(notes)
    for entry in valid:
        entry.cells["replied_at"] = run["created"]
        yield entry
