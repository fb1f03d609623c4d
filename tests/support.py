"""A loopback OpenAI-style server, and builders of small test data."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import harnesslab as hl
from harnesslab.cli import main

ROOT = Path(__file__).parents[1]
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}
DROP = object()


def completion(text, finish="stop", usage=USAGE, **message):
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": text, **message},
    }
    return {"id": "c", "object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}


def failure(status, message="no", headers=None, **detail):
    return status, {"error": {"message": message, **detail}}, headers or {}


def said(body):
    """The first user message of a request."""
    return next(turn["content"] for turn in body["messages"] if turn["role"] == "user")


class Server:
    """`answer(body)` returns text, a body, (status, body, headers) or DROP. The default echoes."""

    def __init__(self):
        self.answer, self.requests, self.headers, self.paths = said, [], [], []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                if not (sent := self.rfile.read(int(self.headers["Content-Length"]))):
                    return  # The client was killed.
                body = json.loads(sent)
                outer.requests.append(body)
                outer.headers.append(self.headers)
                outer.paths.append(self.path)
                answer = outer.answer(body)
                if answer is DROP:
                    return
                answer = completion(answer) if isinstance(answer, str) else answer
                status, content, headers = answer if isinstance(answer, tuple) else (200, answer, {})
                data = content if isinstance(content, bytes) else json.dumps(content).encode()
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in {
                        "Content-Type": "application/json",
                        "Content-Length": len(data),
                        **headers,
                    }.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(data)

            def log_message(self, *arguments):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 128

        self.http = Listener(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}/v1"
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()

    def model(self, name="mock", **options):
        return hl.OpenAIModel(name, base_url=self.url, **options)

    def close(self):
        self.http.shutdown()
        self.http.server_close()


def echo_cases(count):
    return [hl.Case(f"c{n}", {"text": f"word{n}"}, f"word{n}") for n in range(count)]


def measure(*arguments, **options):
    return hl.measure(*arguments, progress=False, **options)


def table(*rows, columns="case correct"):
    return hl.read_attempts(pd.DataFrame(rows, columns=columns.split()))


def scored(right, total, step="task", prefix="c"):
    return table(*((step, f"{prefix}{n}", n < right) for n in range(total)), columns="step case correct")


def textbook(step, cases):
    """Attempts with exactly the rates of an `Assumed` step. Every branch must get a whole number of cases."""
    rows, rejected = [], list(range(cases))
    for attempt in range(1, step.retries + 2):
        accuracy, waiting, rejected = step.on_retry if attempt > 1 else step.accuracy, rejected, []
        for group in waiting if attempt > 1 else [waiting]:
            right = round(accuracy * len(group))
            for correct, own, rate in ((1, group[:right], step.false_alarm), (0, group[right:], step.recall)):
                count = round(rate * len(own))
                assert count == pytest.approx(rate * len(own))
                rows += [(f"c{case}", attempt, correct, n >= count, step.cost) for n, case in enumerate(own)]
                rejected.append(own[:count])
    return table(*rows, columns="case attempt correct check_passed cost")


@contextmanager
def chromium_page(**options):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page(**options)


def outside(name):
    """A file of the public data that is not part of this repository."""
    if not (folder := os.environ.get("HARNESSLAB_OUTSIDE_DATA")):
        pytest.skip("HARNESSLAB_OUTSIDE_DATA is not set")
    return Path(folder, name)


def command(*arguments):
    """The command in this process, which saves seconds of imports."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def process(*arguments, **options):
    """The command in a process of its own, for its environment or all that reaches its terminal."""
    line = [sys.executable, "-m", "harnesslab", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, timeout=300, **options)


def run_shipped(name):
    """Run a notebook of the project into out/. CI keeps a copy for the manual, so that it runs only once."""
    done = process("run", ROOT / f"notebooks/{name}.ipynb", "--out", "out")
    assert (done.returncode, done.stderr, list(Path().iterdir())) == (0, "", [Path("out")])
    if kept := os.environ.get("HARNESSLAB_NOTEBOOK_RUNS"):
        shutil.copytree("out", Path(kept, name), dirs_exist_ok=True)


def notebook(parameters, *sources):
    """Written as plain JSON, since importing nbformat takes seconds."""
    blank = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    cells = [blank | {"id": f"c{n}", "source": source} for n, source in enumerate([parameters, *sources])]
    cells[0]["metadata"] = {"tags": ["parameters"]}
    path = Path("n.ipynb")
    path.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}))
    return path
