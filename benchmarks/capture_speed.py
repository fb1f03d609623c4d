"""What it costs to capture the calls of a step's own OpenAI client, on a scripted server in another process.

The same step is measured with its calls captured, and with them hidden from the run. A figure is the median
CPU time of interleaved rounds. It exits 1 if the target is missed.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any

import openai

import harnesslab as hl
from harnesslab.harness.meter import CURRENT

CALLS, ROUNDS, MOST_RATIO = 300, 5, 1.3
Ask = Callable[[Mapping[str, Any]], Any]


def steps(url: str, *, is_captured: bool) -> dict[str, Ask]:
    blocking, awaited = (
        openai.OpenAI(base_url=url, api_key="k"),
        openai.AsyncOpenAI(base_url=url, api_key="k"),
    )

    def request(inputs: Mapping[str, Any]) -> dict[str, Any]:
        if not is_captured:
            CURRENT.set(None)
        return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": inputs["text"]}]}

    def ask(inputs: Mapping[str, Any]) -> Any:
        return blocking.chat.completions.create(**request(inputs)).choices[0].message.content

    async def ask_later(inputs: Mapping[str, Any]) -> Any:
        return (await awaited.chat.completions.create(**request(inputs))).choices[0].message.content

    return {"sync": ask, "async": ask_later}


def milliseconds(ask: Ask, *, is_captured: bool) -> float:
    cases = [hl.Case(str(n), {"text": f"word{n}"}, f"word{n}") for n in range(CALLS)]
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        frame = hl.measure(hl.Step("s", ask), cases, store=Path(folder, "s.sqlite"), progress=False).frame
        seconds = time.process_time() - started
    assert frame["correct"].all() and (frame["calls"] == is_captured).all()
    return 1000 * seconds / CALLS


def main() -> int:
    line, ratios = [sys.executable, str(Path(__file__).with_name("mock_server.py"))], []
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        url = f"http://127.0.0.1:{int(server.stdout.readline())}/0/v1"
        try:
            asks = {is_captured: steps(url, is_captured=is_captured) for is_captured in (False, True)}
            for kind in asks[True]:
                rounds = [
                    [milliseconds(asks[on][kind], is_captured=on) for on in asks] for _ in range(ROUNDS)
                ]
                hidden, captured = map(median, zip(*rounds, strict=True))
                ratios.append(captured / hidden)
                print(f"{kind}: {captured:.2f} ms a call against {hidden:.2f}, or {ratios[-1]:.2f} times")
        finally:
            server.terminate()
    return int(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
