"""Sync functions on threads, on a process pool and on a Dask cluster."""

import os
import threading
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import openai
import pytest

import harnesslab as hl
from support import echo_cases, failure, measure, said

SAME = ["step", "case", "repeat", "attempt", "output", "correct", "check_passed", "reason", "calls", "result"]


def pipeline(each_call=lambda inputs: None):
    class Odd(Exception):
        def __init__(self, one, two):
            super().__init__(f"{one} and {two}")

    def heavy(inputs):
        each_call(inputs)
        if inputs["ask"] == "word3":
            raise Odd(1, 2)
        return inputs["ask"].upper()

    ask = hl.Step("ask", hl.Prompt("{text}"), check=lambda output, inputs: output != "word5", retries=1)
    return hl.Pipeline([ask, hl.Step("shout", heavy, check=hl.checks.matches(r"WORD\d"))])


CASES = [
    replace(case, expected={"ask": case.expected, "shout": case.expected.upper()}) for case in echo_cases(12)
]


def whole(work, server, **options):
    return measure(work, CASES, model=server.model(), repeats=2, end_to_end=True, **options).frame[SAME]


@pytest.mark.parametrize("role", ["run", "check", "grade"])
def test_a_slow_function_holds_up_no_other_case(role):
    others, seen = threading.Event(), []

    def waits(*arguments):
        seen.append(None)
        if len(seen) == 30:
            others.set()
        return len(seen) > 1 or others.wait(30)

    step = replace(hl.Step("s", lambda inputs: True, grade=lambda output, expected: output), **{role: waits})
    frame = measure(step, echo_cases(30), concurrency=2).frame
    assert frame["correct"].all()
    assert frame["check_passed"].fillna(True).all()


def test_a_function_that_overran_its_budget_holds_up_no_other_case():
    release = threading.Event()
    step = hl.Step("s", lambda inputs: release.wait(30), budget=hl.Budget(seconds=0.01))
    step_after = hl.Step("next", lambda inputs: release.is_set())
    cases = [hl.Case(n, {}, {"s": True, "next": False}) for n in range(3)]
    frame = measure(hl.Pipeline([step, step_after]), cases, concurrency=1, end_to_end=False).frame
    release.set()
    assert frame["correct"].tolist() == [False] * 3 + [True] * 3


@pytest.mark.slow
def test_a_process_pool(server):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert whole(pipeline(), server, executor=pool).equals(whole(pipeline(), server))
        where = measure(hl.Step("s", lambda inputs: os.getpid()), echo_cases(2), executor=pool).frame[
            "output"
        ]
        assert str(os.getpid()) not in set(where)
        lock = threading.Lock()
        with pytest.raises(hl.InputError, match="cannot be sent between processes"):
            measure(hl.Step("s", lambda inputs: lock.locked()), echo_cases(1), executor=pool)
        with pytest.raises(hl.RunStopped, match="The executor failed"):
            measure(hl.Step("s", lambda inputs: os._exit(1)), echo_cases(1), executor=pool)


def test_model_calls_stay_with_the_coordinator(server):
    url = server.url

    def own_client(inputs):
        with openai.OpenAI(base_url=url, api_key="k") as client, suppress(Exception):
            return client.chat.completions.create(model="m", messages=[{"role": "user", "content": "a"}]).id

    with ThreadPoolExecutor() as pool:
        asks = hl.Step("s", lambda inputs, context: context.model.ask(inputs["text"]))
        assert measure(asks, echo_cases(2), model=server.model(), executor=pool).frame["correct"].all()
        assert measure(hl.Step("s", own_client), echo_cases(2), executor=pool).frame["calls"].tolist() == [
            1,
            1,
        ]
    assert len(server.requests) == 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_dask_cluster_that_loses_a_worker(server):
    from dask.distributed import Client, LocalCluster

    mark, store = Path("died").resolve(), str(Path("s.sqlite").resolve())

    def dies_once(inputs):
        import psutil

        assert store not in [file.path for file in psutil.Process().open_files()]
        if inputs["ask"] == "word7" and not mark.exists():
            mark.touch()
            os._exit(1)

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        remote = whole(pipeline(dies_once), server, executor=client, store=store)
        draws = hl.Step("s", lambda inputs: uuid.uuid4().hex)
        repeats = measure(draws, echo_cases(1), repeats=6, executor=client.get_executor()).frame
    assert (mark.exists(), repeats["output"].nunique()) == (True, 6)
    assert sum(said(body) == "word7" for body in server.requests) == 2
    assert remote.equals(whole(pipeline(), server, store="local.sqlite"))


@pytest.mark.slow
def test_a_provider_s_fault_on_a_worker_is_still_no_failure(server):
    url = server.url
    server.answer = lambda body: (
        failure(429, headers={"Retry-After": 0}) if len(server.requests) % 2 else said(body)
    )

    def own_client(inputs):
        with openai.OpenAI(base_url=url, api_key="k", max_retries=0) as client:
            reply = client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": inputs["text"]}]
            )
        return reply.choices[0].message.content

    def dropped(inputs):
        raise RuntimeError from ConnectionResetError()

    with ThreadPoolExecutor() as pool:
        assert (
            measure(hl.Step("s", own_client), echo_cases(2), executor=pool, concurrency=1)
            .frame["correct"]
            .all()
        )
        assert measure(hl.Step("s", dropped), echo_cases(1), executor=pool).frame["error"].notna().all()
