"""How long tasks take: from tables, from runs and from reused replies, and what is done with it."""

import asyncio
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import harnesslab as hl
from harnesslab.cli import main
from harnesslab.harness import stopwatch
from harnesslab.models.base import Reply
from support import measure, table


def timed(seconds, clusters=None):
    rows = [(n, True, each, clusters and clusters[n]) for n, each in enumerate(seconds)]
    return table(*rows, columns="case correct seconds cluster")


@pytest.mark.parametrize("count", [5, 40, 71, 72, 300])
def test_the_limits_are_scipy_s_order_statistics(count):
    seconds = np.random.default_rng(count).lognormal(size=count)
    latency = hl.compose(timed(seconds)).latency
    for estimate, share in ((latency.p50, 0.5), (latency.p95, 0.95)):
        low, high = stats.quantile_test(seconds, p=share).confidence_interval()
        assert estimate.value == pytest.approx(np.quantile(seconds, share, method="inverted_cdf"))
        assert (estimate.low, estimate.high) == pytest.approx(
            (np.nan_to_num(low), np.nan_to_num(high, nan=np.inf))
        )
    assert math.isinf(latency.p95.high) == (count < 72)
    json.dumps(latency.to_dict(), allow_nan=False)


@pytest.mark.slow
def test_coverage_with_clusters_and_of_a_change():
    rng, p95, held = np.random.default_rng(0), math.exp(stats.norm.ppf(0.95) * math.sqrt(2)), []
    for _ in range(60):
        shared = rng.normal(size=100).repeat(3)  # Both sides have the same slow documents.
        before, after = (
            hl.compose(
                timed(scale * np.exp(shared + rng.normal(size=300)), [f"d{n // 3}" for n in range(300)]),
                draws=399,
            )
            for scale in (1, 2)
        )
        change = hl.compare(before, after).latency
        pairs = (before.latency.p50, 1), (before.latency.p95, p95), (change.p50, 1), (change.p95, p95)
        held.append([not estimate.excludes(truth) for estimate, truth in pairs])
    assert np.mean(held, axis=0).min() >= 0.9


def test_a_task_s_time_has_its_retries_and_loops_and_no_probe():
    columns = "step case visit attempt arm probe correct check_passed seconds mode"
    rows = [
        ("draft", "a", 1, 1, None, False, False, False, 1),
        ("draft", "a", 1, 2, "feedback", False, True, True, 2),
        ("draft", "a", 1, 2, "blind", True, True, True, 100),
        ("send", "a", 1, 1, None, False, True, True, 4),
        ("draft", "a", 2, 1, None, False, True, True, 8),
        ("send", "a", 2, 1, None, False, True, True, 16),
    ]
    task = hl.compose(table(*((*row, "end_to_end") for row in rows), columns=columns))
    assert task.latency.p50.value == 31


def test_steps_alone_a_what_if_and_a_table_with_no_times_have_none():
    rows = [(step, n, n > 0, 1.0, "isolated") for step in "ab" for n in range(5)]
    assert hl.compose(table(*rows, columns="step case correct seconds mode")).latency is None
    assert hl.compose(timed([1, 2])).what_if("task", retries=1).latency is None
    assert hl.compose(timed([None, None])).latency is None


def test_a_timeout_is_not_a_fast_task():
    rows = [(n, True, None, 1.0) for n in range(180)] + [(n, None, "timeout", 0.0) for n in range(180, 200)]
    task = hl.compose(table(*rows, columns="case correct error seconds"))
    assert (task.latency.p95.value, task.latency.p95.high, task.latency.untimed) == (1, math.inf, 20)
    assert task.latency.p50.high == 1 and hl.testing.gate(task, max_p95=5).status == "undecided"


class Slow(hl.Model):
    """A stand-in that answers at once, and says that it took ten seconds."""

    name = "slow"

    async def send(self, call):
        await asyncio.sleep(0)
        return Reply("x", self.name, seconds=10, at="2027-01-01T00:00:00+00:00", source="scripted")


def test_votes_and_items_overlap_and_a_function_s_own_work_counts(monkeypatch):
    skipped = [0]
    monkeypatch.setattr(stopwatch, "perf_counter", lambda: skipped[0])

    def look_up_and_ask_twice(inputs, context):
        skipped[0] += 3
        return context.model.ask("a") and context.model.ask("b")

    steps = [
        hl.Step("vote", hl.Prompt("{text}"), votes=5),
        hl.Step("each", hl.Prompt("{item}"), each="parts"),
        hl.Step("own", look_up_and_ask_twice),
    ]
    case = hl.Case("c", {"text": "t", "parts": [1, 2, 3]}, {"vote": "x", "each": ["x"] * 3, "own": "x"})
    assert hl.compose(measure(hl.Pipeline(steps), [case], model=Slow())).latency.p50.value == 10 + 10 + 23


def test_observed_code_is_timed_as_a_whole(monkeypatch):
    now = [0]
    monkeypatch.setattr(stopwatch, "perf_counter", lambda: now[0])

    def read(text):
        now[0] += 2
        return text

    def handle(text):
        now[0] += 5
        return read(text)

    attempts = measure(
        hl.observe(handle, steps=[read]), [hl.Case("c", {"text": "t"}, {"read": "t", "result": "t"})]
    )
    assert hl.compose(attempts).latency.p50.value == 7


def test_a_reused_reply_is_as_slow_as_it_was(server):
    server.answer = lambda body: time.sleep(0.05) or "x"
    step, cases = hl.Step("s", hl.Prompt("{n}")), [hl.Case(1, {"n": 1}, "x")]
    measure(step, cases, model=server.model())
    again = measure(step, cases, model=server.model())
    assert len(server.requests) == 1 and hl.compose(again).latency.p50.value >= 0.05


def test_a_slower_tail_is_seen_everywhere():
    before, after = timed([0.07] * 100), timed([0.07] * 88 + [1.02] * 12)
    change = hl.compare(before, after)
    assert (change.latency.p50.value, change.latency.p95.value) == pytest.approx((0, 0.95))
    report = (
        hl.report(hl.compose(after), "r.html", baseline=before).read_text("utf-8").partition("</header>")[0]
    )
    for shown in (
        change,
        hl.compare({"a": before, "b": after}),
        hl.testing.gate(after, baseline=before),
        report,
    ):
        assert "p95 latency rose from 0.070 s to 1.02 s" in " ".join(str(shown).split())
    for name, attempts in (("before.csv", before), ("after.csv", after)):
        hl.write_attempts(attempts, name)
    codes = [
        CliRunner().invoke(main, ["gate", name, "--max-p95", "0.5"]).exit_code
        for name in ("before.csv", "after.csv")
    ]
    assert codes == [0, 1]


def test_logged_timeouts_took_at_least_their_time():
    rows = [(n, True, None, 1.0) for n in range(160)] + [(n, None, "timeout", 60.0) for n in range(160, 200)]
    task = hl.compose(table(*rows, columns="case correct error seconds"))
    assert task.latency.p95.value == 60 and hl.testing.gate(task, max_p95=5).status == "missed"


@pytest.mark.parametrize(("concurrency", "status"), [(1, "missed"), (8, "undecided")])
def test_time_that_may_have_gone_to_other_cases_fails_no_gate(monkeypatch, concurrency, status):
    now = [0]
    for clock in ("perf_counter", "process_time"):
        monkeypatch.setattr(stopwatch, clock, lambda: now[0])

    def compute(inputs):
        now[0] += 1
        return "x"

    cases = [hl.Case(n, {"n": n}, "x") for n in range(10)]
    result = hl.testing.gate(measure(hl.Step("s", compute), cases, concurrency=concurrency), max_p95=0.5)
    assert result.status == status and ("concurrency=1" in str(result)) == (concurrency > 1)


def test_replayed_parallel_calls_may_have_overlapped():
    def ask_in_threads(inputs, context):
        with ThreadPoolExecutor(1) as pool:
            return "".join(pool.map(context.model.ask, "abc"))

    cases = [hl.Case(n, {"n": n}, "xxx") for n in range(10)]
    latency = hl.compose(measure(hl.Step("s", ask_in_threads), cases, model=Slow())).latency
    assert latency.may_be_inflated and 10 <= latency.p50.low < 20 < latency.p50.value


def test_a_blocking_wait_in_async_code_is_not_held_against_the_other_cases(monkeypatch):
    now, all_there = [0.0], asyncio.Barrier(8)
    monkeypatch.setattr(stopwatch, "perf_counter", lambda: now[0])
    monkeypatch.setattr(stopwatch, "process_time", lambda: 0.0)

    async def look_up(inputs):
        await all_there.wait()
        now[0] += 1  # As time.sleep(1) would.
        await all_there.wait()
        return "x"

    cases = [hl.Case(n, {"n": n}, "x") for n in range(16)]
    latency = hl.compose(measure(hl.Step("s", look_up), cases, concurrency=8)).latency
    assert latency.may_be_inflated and latency.p50.low <= 1 < 8 <= latency.p50.value
