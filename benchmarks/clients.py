"""One timed run of one client, after a warm-up. It prints its CPU seconds, wall seconds and peak MB.

Usage: python clients.py CLIENT URL CALLS CONCURRENCY
"""

import asyncio
import resource
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

MODEL = "gpt-4o-mini"
Client = Callable[[str, Sequence[str], int], int]
"""Sends the texts, and returns how many came back right."""


def harnesslab(url: str, texts: Sequence[str], concurrency: int) -> int:
    import harnesslab as hl

    cases = [hl.Case(text, {"text": text}, text) for text in texts]
    model = hl.OpenAIModel(MODEL, base_url=url)
    done = hl.measure(
        hl.Step("echo", hl.Prompt("{text}")), cases, model=model, concurrency=concurrency, progress=False
    )
    return int((done.frame["correct"] & (done.frame["reused"] == 0) & done.frame["cost"].notna()).sum())


def no_model(url: str, texts: Sequence[str], concurrency: int) -> int:
    import harnesslab as hl

    cases = [hl.Case(text, {"text": text}, text) for text in texts]
    step = hl.Step("echo", lambda inputs: inputs["text"])
    return int(hl.measure(step, cases, concurrency=concurrency, progress=False).frame["correct"].sum())


def _with_sdk(url: str, work: Callable[[Any], Any]) -> int:
    import openai

    async def run() -> int:
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:

            async def ask(text: str) -> str | None:
                reply = await client.chat.completions.create(
                    model=MODEL, messages=[{"role": "user", "content": text}]
                )
                return reply.choices[0].message.content

            return int(await work(ask))

    return asyncio.run(run())


def bare_sdk(url: str, texts: Sequence[str], concurrency: int) -> int:
    async def work(ask: Any) -> int:
        slots = asyncio.Semaphore(concurrency)

        async def one(text: str) -> bool:
            async with slots:
                return bool(await ask(text) == text)

        return sum(await asyncio.gather(*map(one, texts)))

    return _with_sdk(url, work)


def pydantic_evals(url: str, texts: Sequence[str], concurrency: int) -> int:
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import EqualsExpected

    async def work(ask: Any) -> int:
        cases = [Case(inputs=text, expected_output=text) for text in texts]
        dataset = Dataset(name="echo", cases=cases, evaluators=[EqualsExpected()])
        report = await dataset.evaluate(ask, max_concurrency=concurrency, progress=False)
        return sum(case.assertions["EqualsExpected"].value for case in report.cases)

    return _with_sdk(url, work)


def inspect_ai(url: str, texts: Sequence[str], concurrency: int) -> int:
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import get_model
    from inspect_ai.scorer import match

    model = get_model(f"openai/{MODEL}", base_url=url, api_key="none", responses_api=False, memoize=False)
    task = inspect_ai.Task([Sample(text, target=text) for text in texts], scorer=match())
    [log] = inspect_ai.eval(task, model=model, max_connections=concurrency, display="none")
    return round(float(log.results.scores[0].metrics["accuracy"].value) * len(texts))


if __name__ == "__main__":
    client: Client = globals()[sys.argv[1]]
    url, calls, concurrency = sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    client(url, [f"Warm-up {n}" for n in range(20)], concurrency)
    texts = [f"Which team handles ticket {n}" for n in range(calls)]
    cpu, wall = time.process_time(), time.perf_counter()
    if client(url, texts, concurrency) != calls:
        sys.exit("Some replies were lost.")
    print(
        time.process_time() - cpu,
        time.perf_counter() - wall,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )
