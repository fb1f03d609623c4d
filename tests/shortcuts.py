"""Small measurements and files that several test files make."""

import asyncio
import json
from pathlib import Path

import harnesslab as hl
from harnesslab.graders import Judge
from harnesslab.testing import ScriptedModel
from support import measure, said

KEY = "sk-Zq81xkLm0pQ7rT5vW3yB9dF2h"
SAME = Judge("Does {output} mean {expected}, for {text}?")
FAIR = Judge("Is {output} fair for {text}?")


def files_with(text):
    return [str(file) for file in Path().rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def save_everything(attempts):
    hl.write_attempts(attempts, "attempts.csv")
    hl.report(hl.compose(attempts), "report.html")
    hl.testing.export_recording(".harnesslab/store.sqlite", "recording.jsonl")


def measured(run, expected="x", **options):
    cases = [hl.Case(n, {"text": f"t{n}", "name": "Ann"}, expected) for n in range(4)]
    model = hl.testing.ScriptedModel("a" * 60 + KEY)
    return hl.measure(hl.Step("s", run, **options), cases, model=model, progress=False)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return name


def notes(attempts):
    return " ".join(attempts.frame["note"].dropna())


def generation(trace):
    start = "2026-12-01T10:00:00Z"
    return {"id": f"o{trace}", "traceId": trace, "type": "GENERATION", "startTime": start, "output": "a"}


def grades(attempts, column="correct"):
    return attempts.frame[column].to_numpy(object, na_value=None).tolist()


def graded(output, expected, grade, reply="No."):
    model = ScriptedModel(reply)
    step = hl.Step("s", lambda inputs: output, grade=grade)
    attempts = measure(step, [hl.Case("a", {"text": "hello"}, expected)], model=model)
    return attempts, [said(call.request).split("\n")[0] for call in model.calls]


async def equal(output, expected):
    await asyncio.sleep(0)
    return output == expected
