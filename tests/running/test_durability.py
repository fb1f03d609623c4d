"""No paid call is lost: not to a kill, a second notebook, a full disk or a damaged file."""

import multiprocessing
import os
import random
import resource
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import harnesslab as hl
from harnesslab.running.calls.store import Store
from support import echo_cases, measure, said

CONCURRENCY = 6
SAME = ["case", "attempt", "output", "correct", "check_passed", "calls", "cost"]
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["harnesslab.public", "harnesslab.cli", "openai", "aiohttp", "httpcore2", "truststore", "pytest"]
)


def noted(output, inputs):
    with Path("seen").open("a") as file:
        file.write(f"{inputs['text']}\n")
    return output.startswith("word")


def work(url, folder, count, store="s.sqlite"):
    os.chdir(folder)
    step = hl.Step("s", hl.Prompt("{text}"), check=noted, retries=1)
    model = hl.OpenAIModel("m", base_url=url, price=hl.Price(1, 2))
    return measure(step, echo_cases(count), model=model, concurrency=CONCURRENCY, store=store)


def stored():
    with closing(Store("s.sqlite")) as store:
        return {str(record["request"]["messages"]): said(record["request"]) for record in store.records()}


@pytest.mark.slow
def test_fifty_kills(server):
    rng, due, count = random.Random(0), threading.Event(), 1000
    moment = 0

    def answer(body):
        if len(server.requests) >= moment:
            due.set()
        return "hm" if said(body).endswith("3") and len(body["messages"]) == 1 else said(body)

    server.answer = answer
    Path("seen").touch()
    for kills in range(1, 51):
        moment = len(server.requests) + rng.randint(1, 14)
        due.clear()
        process = FORKS.Process(target=work, args=(server.url, Path.cwd(), count))
        process.start()
        assert due.wait(60)
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        found = stored()
        assert set(Path("seen").read_text().split()) <= set(found.values())
        assert len(server.requests) - len(found) <= kills * CONCURRENCY
    paid = len(server.requests)
    resumed = work(server.url, ".", count).frame
    assert len(server.requests) - paid == len(resumed) - len(found)
    assert resumed[SAME].equals(work(server.url, ".", count, "clean.sqlite").frame[SAME])


@pytest.mark.slow
def test_two_processes_share_a_store(server):
    both = [FORKS.Process(target=work, args=(server.url, Path.cwd(), count)) for count in (150, 200)]
    for process in both:
        process.start()
    for process in both:
        process.join()
    assert ([process.exitcode for process in both], len(stored())) == ([0, 0], 200)
    paid = len(server.requests)
    assert work(server.url, ".", 200).frame["reused"].sum() == 200
    assert len(server.requests) == paid


def on_a_small_disk(url, folder, said_back):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    with pytest.raises(hl.RunStopped) as error:
        work(url, folder, 200)
    said_back.put(str(error.value))


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_destroys_nothing(server):
    said_back = FORKS.SimpleQueue()
    process = FORKS.Process(target=on_a_small_disk, args=(server.url, Path.cwd(), said_back))
    process.start()
    process.join()
    assert process.exitcode == 0
    assert "disk may be full" in said_back.get()
    assert 0 < len(stored()) < 200
    assert work(server.url, ".", 200).frame["correct"].all()
    assert sum(n - 1 for n in Counter(map(said, server.requests)).values()) <= CONCURRENCY


@pytest.mark.parametrize("damage", ["pages", "record"])
def test_a_damaged_store_is_named_and_left_as_it_is(server, damage):
    work(server.url, ".", 40)
    if damage == "pages":
        data = Path("s.sqlite").read_bytes()
        Path("s.sqlite").write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))
    else:
        with closing(sqlite3.connect("s.sqlite", isolation_level=None)) as db:
            db.execute("UPDATE replies SET record = '{'")
    before = Path("s.sqlite").read_bytes()
    with pytest.raises(hl.RunStopped, match=r"s\.sqlite: .*damaged"):
        work(server.url, ".", 40)
    assert (Path("s.sqlite").read_bytes(), len(server.requests)) == (before, 40)
