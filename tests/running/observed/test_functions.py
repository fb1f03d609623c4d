"""Plain functions as observed code: how they are found, and how their calls are read."""

import asyncio
import functools
import inspect
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import pytest
from pydantic import BaseModel

import harnesslab as hl
from support import measure

WORDS = [f"word{n}" for n in range(20)]
CASES = [hl.Case(w, {"text": w}, {"shout": w.upper(), "wrap": f"<{w.upper()}>"}) for w in WORDS]


class NeedsHuman(Exception):
    pass


def shout(text):
    return "?" if text.endswith("0") else text.upper()


def wrap(loud):
    return "<>" if loud == "WORD1" else f"<{loud}>"


def handle(text):
    return wrap(shout(text))


def counts(estimate):
    return estimate.count, estimate.total


def ended(task, outcome):
    return round(getattr(task, outcome).value * task.cases, 9), task.cases


def task_of(app, cases=CASES, **options):
    return hl.compose(measure(app, cases, **options))


def assert_the_chain(task):
    assert (counts(task["shout"].accuracy), counts(task["wrap"].accuracy)) == ((18, 20), (19, 20))
    assert task.correct.value == task.predicted.correct.value == pytest.approx(0.85)
    assert (task["shout"].impact.value, task["wrap"].impact.value) == pytest.approx((0.1, 0.05))


def test_each_step_is_measured_alone_and_in_the_task():
    task = task_of(hl.observe(handle, steps=[wrap, shout]))
    assert_the_chain(task)
    assert (list(task.parts), task.results, task.errors) == (["shout", "wrap", "result"], ["wrap"], 0)
    assert task.bridge.frame["correct"].iloc[0] == pytest.approx(0.9 * 0.95)


@pytest.mark.parametrize(("end_to_end", "wrap_right"), [(False, 19), (True, 17)])
def test_one_mode(end_to_end, wrap_right):
    task = task_of(hl.observe(handle, steps=[shout, wrap]), end_to_end=end_to_end)
    assert (task["wrap"].accuracy.count, task.correct.value) == (wrap_right, pytest.approx(0.85))


def bare(function):
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


def polite(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


class Counted:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, text):
        return self.__wrapped__(text)


@pytest.mark.parametrize("decorate", [bare, polite, Counted, functools.cache, functools.partial])
def test_a_step_is_found_under_any_name(decorate):
    table = {"first": (decorated := decorate(lambda text: shout(text)))}
    app = hl.observe(lambda text: wrap(table["first"](text)), steps={"shout": decorated, "wrap": wrap})
    assert_the_chain(task_of(app, repeats=1))
    assert table["first"] is decorated and decorated("word0") == "?"


def test_a_table_that_holds_the_function_inside_a_decorator():
    assert_the_chain(task_of(hl.observe(handle, steps=[polite(shout), wrap])))


def test_a_cache_that_cannot_be_bypassed_is_an_error():
    held = (functools.cache(shout),)
    with pytest.raises(hl.InputError, match="through its cache"):
        measure(hl.observe(lambda text: wrap(held[0](text)), steps=[held[0], wrap]), CASES)
    assert held[0]("word0") == "?"


class Desk:
    def __init__(self):
        self.calls = 0

    async def shout(self, text):
        self.calls += 1
        await asyncio.sleep(random.random() / 200)
        return shout(text)

    @classmethod
    def wrap(cls, loud):
        return wrap(loud)

    async def handle(self, text):
        await Desk().shout("another desk's work is no step")
        return await asyncio.to_thread(self.wrap, await self.shout(text))


def test_methods_and_async_cases_do_not_mix():
    desk = Desk()
    assert_the_chain(task_of(hl.observe(desk.handle, steps=[desk.shout, Desk.wrap]), concurrency=20))


def test_async_code_may_make_a_blocking_model_call(server):
    import openai

    with openai.OpenAI(base_url=server.url, api_key="none") as client:

        def ask(text):
            reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
            return shout(reply.choices[0].message.content)

        async def handle(text):
            return wrap(ask(text))

        app = hl.observe(handle, steps={"shout": ask, "wrap": wrap})
        assert_the_chain(task := task_of(app))
        assert (task.calls.value, len(server.requests)) == (1, 20)
        hl.testing.export_recording(".harnesslab/store.sqlite", "r.jsonl")
        assert_the_chain(task_of(app, model=hl.testing.Replay("r.jsonl"), store="other.sqlite"))
        assert hl.checks.try_checks(app, CASES, {"asks": lambda output, _: output != "?"}, step="shout")
        assert len(server.requests) == 20
        assert measure(app, CASES, max_calls=5, fresh=True, concurrency=1).frame["case"].nunique() == 5


def test_a_providers_fault_is_no_mistake_even_if_the_code_swallows_it(server):
    import openai

    from support import failure, said

    server.answer = lambda body: failure(400, "prompt is too long") if said(body) == "word3" else said(body)
    with openai.OpenAI(base_url=server.url, api_key="none") as client:

        def ask(text):
            try:
                reply = client.chat.completions.create(
                    model="m", messages=[{"role": "user", "content": text}]
                )
            except Exception:
                return "sorry"
            return shout(reply.choices[0].message.content)

        task = task_of(hl.observe(lambda text: wrap(ask(text)), steps={"shout": ask, "wrap": wrap}))
    assert (task.errors, counts(task["shout"].accuracy), counts(task["wrap"].accuracy)) == (
        1,
        (17, 19),
        (19, 20),
    )


def state_of(*functions):
    return [(each.__code__, dict(vars(each)), inspect.signature(each)) for each in functions]


def test_the_code_is_as_it_was_after_an_error():
    before = state_of(shout, wrap, handle)
    with pytest.raises(hl.RunStopped, match="ZeroDivisionError"):
        measure(
            hl.observe(lambda text: shout(text) and 1 / 0, steps=[shout], doubles={wrap: str}),
            CASES[:0] + [hl.Case(w, {"text": w}, w) for w in WORDS],
        )
    assert state_of(shout, wrap, handle) == before


def test_an_interrupt_restores_the_code_and_reaches_no_side_effect():
    sent, once = [], threading.Semaphore()

    def send(text):
        sent.append(text)

    def slow(text):
        if once.acquire(blocking=False):
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.6)
        send(text)
        return handle(text)

    before = state_of(shout, wrap, send)
    with pytest.raises(KeyboardInterrupt):
        measure(hl.observe(slow, steps=[shout, wrap], doubles={send: len}), CASES)
    assert (state_of(shout, wrap, send), sent) == (before, [])


def test_a_double_also_serves_a_thread_that_was_there_before():
    sent, faked = [], []

    def send(text):
        sent.append(text)

    def busy(text):
        worker.submit(send, text).result()
        return handle(text)

    app = hl.observe(busy, steps=[shout, wrap], doubles={send: faked.append})
    with ThreadPoolExecutor(1) as worker:
        measure(app, CASES)
    fewest, most = hl.plan.dry_run(app, CASES).runs
    assert not sent and (fewest, most) == (20, 100) and fewest < len(faked) <= most
    assert "Your code will run 20 to 100 times" in repr(hl.plan.dry_run(app, CASES))


def test_a_stranger_thread_is_not_watched():
    seen = []

    def noisy(text):
        stranger.submit(lambda: None)
        return handle(text)

    stop = threading.Event()

    def work():
        while not stop.wait(0.001):
            seen.append(shout("word0"))

    with ThreadPoolExecutor(2) as stranger:
        stranger.submit(work)
        task = task_of(hl.observe(noisy, steps=[shout, wrap]))
        stop.set()
    assert_the_chain(task)
    assert set(seen) == {"?"}


def pieces(text):
    yield text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": [len]}, "not written in Python"),
        ({"steps": [pieces]}, "generator"),
        ({"steps": [Desk]}, "is a class"),
        ({"steps": ["shout"]}, "Give the function itself"),
        ({"steps": [lambda text: text]}, "Name the steps"),
        ({"steps": {"result": shout}}, "is kept for"),
        ({"steps": [shout], "checks": {"shot": wrap}}, "Did you mean 'shout'"),
        ({"steps": [shout], "grade": [wrap]}, "must be a mapping"),
        ({"doubles": {os.remove: print}}, "cannot be replaced"),
        ({"steps": [shout, wrap, counts]}, "'counts' was never called"),
        ({"steps": [shout, wrap], "checks": {"wrap": counts}}, "check 'counts' was never called"),
        ({"steps": [shout]}, "'wrap', which names no step"),
    ],
)
def test_what_cannot_be_watched_says_why(options, cause):
    with pytest.raises(hl.InputError, match=cause):
        measure(hl.observe(handle, **options), CASES)


def test_inputs_go_by_name_and_come_in_their_declared_types():
    def double(count: int, urgent: bool = False):
        return count * (3 if urgent else 2)

    Path("g.csv").write_text(
        "Count,urgent,note,expected.double,expected\n2,,a,4,5\n2,yes,b,6,7\n3,no,c,7,8\n"
    )

    def total(count: int, urgent: bool = False):
        return double(count, urgent) + 1

    task = task_of(hl.observe(total, steps=[double]), "g.csv")
    assert (task.results, ended(task, "correct"), counts(task["result"].accuracy)) == (
        ["result"],
        (2, 3),
        (3, 3),
    )
    with pytest.raises(hl.InputError, match="takes 'text', which case"):
        measure(hl.observe(handle, steps=[double]), "g.csv")


class Team(Enum):
    BILLING = "billing"
    TECH = "tech"


class Route(BaseModel):
    team: Team
    urgent: bool


@dataclass
class Plain:
    team: str


class Opaque:
    def __init__(self, team):
        self.team = team


@pytest.mark.parametrize(
    ("make", "answer", "read"),
    [
        (Team, "billing", lambda got: got.value),
        (
            lambda team: Route(team=team, urgent=True),
            '{"team": "billing", "urgent": true}',
            lambda got: got.team.value,
        ),
        (Plain, {"team": "billing"}, lambda got: got.team),
        (lambda team: (team, 1), ["billing", 1], lambda got: type(got) is tuple and got[0]),
        (lambda team: team == "billing", "TRUE", lambda got: "billing" if got is True else "tech"),
        (len, "7", lambda got: "billing" if got + 0 == 7 else "tech"),
        (lambda team: {"n": len(team)}, {"n": "7"}, lambda got: "billing" if got["n"] + 0 == 7 else "tech"),
    ],
)
def test_an_answer_stands_in_with_the_type_that_is_really_returned(make, answer, read):
    def route(text):
        return make("tech" if text.endswith("0") else "billing")

    def reply(routed):
        return read(routed)

    cases = [hl.Case(w, {"text": w}, {"route": answer, "reply": "billing"}) for w in WORDS]
    task = task_of(hl.observe(lambda text: reply(route(text)), steps=[route, reply]), cases)
    assert [counts(each) for each in (task["route"].accuracy, task["reply"].accuracy)] == [(18, 20), (20, 20)]
    assert task["route"].impact.value == pytest.approx(0.1)


def test_a_step_whose_answer_cannot_stand_in_is_only_watched():
    def route(text):
        return Opaque("tech" if text.endswith("0") else "billing")

    def reply(routed):
        return routed.team

    cases = [hl.Case(w, {"text": w}, {"route": "billing", "reply": "billing"}) for w in WORDS]
    grade = {"route": lambda output, expected: output.team == expected}
    task = task_of(hl.observe(lambda text: reply(route(text)), steps=[route, reply], grade=grade), cases)
    assert (ended(task, "correct"), counts(task["reply"].accuracy), task["reply"].errors) == (
        (18, 20),
        (18, 18),
        2,
    )
    assert task["route"].impact.low <= 0.1 <= task["route"].impact.high
    assert "only watched" in " ".join(str(task).split())


def test_steps_that_work_on_a_state_are_graded_and_never_blamed_for_each_other():
    def first(state):
        state["loud"] = shout(state["text"])

    def second(state):
        state["wrapped"] = wrap(state["loud"])
        return state

    def run(text):
        first(state := {"text": text})
        return second(state)

    task = task_of(hl.observe(run, steps={"shout": first, "wrap": second}))
    assert [counts(each) for each in (task["shout"].accuracy, task["wrap"].accuracy)] == [(18, 20), (17, 18)]
    assert ended(task, "correct") == (17, 20)


def test_a_step_with_no_answers_is_watched_and_the_others_are_still_measured_alone():
    def tidy(text):
        return text.strip()

    task = task_of(hl.observe(lambda text: handle(tidy(text)), steps=[tidy, shout, wrap]))
    assert_the_chain(task)
    assert task["tidy"].accuracy is None and "could only be watched" in " ".join(str(task).split())


def test_a_patched_rerun_repeats_the_earlier_steps_as_they_went():
    draws, pairs = iter(range(10**6)), {}

    def draw(text):
        return next(draws)

    def note(text, number, loud):
        pairs.setdefault(text, set()).add(number)
        return wrap(loud)

    app = hl.observe(
        lambda text: note(text, draw(text), shout(text)), steps={"draw": draw, "shout": shout, "wrap": note}
    )
    assert_the_chain(task_of(app))
    assert set(map(len, pairs.values())) == {1}


def test_steps_that_do_not_build_on_each_other_are_all_results():
    def second(text):
        return wrap(text.upper())

    app = hl.observe(
        lambda text: {"a": shout(text), "b": second(text)}, steps={"shout": shout, "wrap": second}
    )
    task = task_of(app)
    assert (task.results, ended(task, "correct")) == (["shout", "wrap"], (17, 20))


def test_a_mistake_that_a_later_step_survives_spoils_nothing():
    def lenient(text, hint):
        return f"<{text.upper()}>"

    def run(text):
        return {"reply": lenient(text, len(shout(text)))}

    task = task_of(hl.observe(run, steps={"shout": shout, "wrap": lenient}))
    assert (task.correct.value, task.predicted.correct.value, task["shout"].survived.value) == (1, 0.9, 1)


def in_threads(step, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(step, items))


def in_tasks(step, items):
    async def one(item):
        await asyncio.sleep(random.random() / 200)
        return step(item)

    async def every():
        return await asyncio.gather(*map(one, items))

    return asyncio.run(every())


@pytest.mark.parametrize("each", [lambda step, items: list(map(step, items)), in_threads, in_tasks])
def test_a_step_called_for_each_item_fans_out(each):
    def loud(word):
        time.sleep(random.random() / 500)
        return shout(word)

    def join(words):
        return " ".join(words)

    lists = [WORDS[n : n + n % 4] + WORDS[n : n + (n == 2)] for n in range(12)]
    cases = [
        hl.Case(
            n, {"words": words}, {"loud": [w.upper() for w in words], "join": " ".join(words).upper() or "-"}
        )
        for n, words in enumerate(lists)
    ]
    attempts = measure(hl.observe(lambda words: join(each(loud, words) or ["-"]), steps=[loud, join]), cases)
    task = hl.compose(attempts)
    assert attempts.frame["visit"].max() == 1
    assert [counts(each) for each in (task["loud"].accuracy, task["join"].accuracy)] == [(8, 9), (12, 12)]
    assert (task.correct.value, task["loud"].impact.value) == pytest.approx((11 / 12, 1 / 12))


def test_only_the_rejected_item_is_retried():
    def loud(word, feedback=""):
        return word.upper() if feedback else shout(word)

    def is_word(output):
        return output != "?"

    def run(words):
        return [output if is_word(output := loud(word)) else loud(word, "again") for word in words]

    cases = [
        hl.Case(n, {"words": WORDS[n : n + 3]}, {"loud": [w.upper() for w in WORDS[n : n + 3]]})
        for n in range(10)
    ]
    step = task_of(hl.observe(run, steps=[loud], checks={"loud": is_word}), cases)["loud"]
    assert [counts(each) for each in (step.accuracy, step.recall, step.retry_accuracy)] == [
        (7, 10),
        (3, 3),
        (3, 3),
    ]


def test_a_call_with_no_rejection_before_it_is_a_new_visit():
    def improve(text):
        return text + "!"

    def run(text):
        while not text.endswith("!!"):
            text = improve(text)
        return text

    cases = [hl.Case(w, {"text": w}, f"{w}!!") for w in WORDS]
    frame = measure(hl.observe(run, steps=[improve]), cases).frame.query("step == 'improve'")
    assert (frame["visit"].tolist(), frame["attempt"].max()) == ([1, 2] * 20, 1)


def refuses(output):
    if output == "?":
        raise ValueError("no word")


class Review(BaseModel):
    needs_work: bool
    comment: str


@pytest.mark.parametrize(
    ("check", "passes", "accepts"),
    [
        (lambda output: output != "?", bool, None),
        (refuses, lambda _: True, None),
        (lambda output: (output != "?", "why"), lambda got: got[0], None),
        (lambda output: Review(needs_work=output == "?", comment="hm"), lambda got: not got.needs_work, None),
        (
            lambda output: {"grade": "FAIL" if output == "?" else "PASS"},
            lambda got: got["grade"] == "PASS",
            None,
        ),
        (lambda output: 2 if output == "?" else 5, lambda got: got > 3, None),
        (lambda output: ["no word"] * (output == "?"), lambda got: not got, lambda problems: not problems),
    ],
)
def test_a_check_is_read_as_its_author_meant_it(check, passes, accepts):
    def loud(text, attempt):
        return text.upper() if attempt and text != "word10" else shout(text)

    def run(text):
        for attempt in range(3):
            output = loud(text, attempt)
            try:
                if passes(check(output)):
                    return wrap(output)
            except ValueError:
                pass
        raise NeedsHuman

    options = {
        "checks": {"shout": check},
        "accepts": accepts and {"shout": accepts},
        "escalates_on": NeedsHuman,
    }
    task = task_of(hl.observe(run, steps={"shout": loud, "wrap": wrap}, **options))
    step = task["shout"]
    assert [
        counts(each) for each in (step.recall, step.false_alarm, step.retry_accuracy, task["wrap"].accuracy)
    ] == [
        (2, 2),
        (0, 18),
        (1, 2),
        (19, 20),
    ]
    assert (ended(task, "correct"), ended(task, "escalated"), task.retries("shout")) == ((18, 20), (1, 20), 2)
    assert step.impact.value == pytest.approx(0.05)


def test_a_check_that_is_read_the_wrong_way_round_is_an_error():
    def problems(output):
        return ["no word"] * (output == "?")

    def is_bad(output):
        return output == "?"

    for check in (is_bad, problems):

        def run(text, check=check):
            for _ in range(3):
                if not check(output := shout(text)):
                    break
            return wrap(output)

        def blocks(text, check=check):
            return wrap("blocked" if check(output := shout(text)) else output)

        for code in (run, blocks):
            with pytest.raises(hl.InputError, match="accepts="):
                measure(hl.observe(code, steps=[shout, wrap], checks={"shout": check}), CASES)


def is_word(output):
    return output != "?"


def test_a_rejected_output_that_the_code_uses_anyway_is_a_silent_mistake():
    def run(text):
        is_word(output := shout(text))
        return wrap(output)

    task = task_of(hl.observe(run, steps=[shout, wrap], checks={"shout": is_word}))
    assert (counts(task["shout"].recall), ended(task, "silent_wrong"), task.escalated.value) == (
        (2, 2),
        (3, 20),
        0,
    )


@pytest.mark.parametrize("answered", [WORDS, ["word0", "word10"]])
def test_a_fallback_is_not_missed_where_it_was_not_needed(answered):
    def strong(text):
        return text.upper()

    def run(text):
        return output if is_word(output := shout(text)) else strong(text)

    cases = [
        hl.Case(w, {"text": w}, {"shout": w.upper(), "strong": w.upper() if w in answered else None})
        for w in WORDS
    ]
    task = task_of(hl.observe(run, steps=[shout, strong], checks={"shout": is_word}), cases)
    assert (ended(task, "correct"), counts(task["strong"].accuracy)) == ((20, 20), (2, 2))


def test_of_several_samples_the_one_that_goes_on_counts():
    def sample(text, n):
        return shout(text) if n == 1 else "no"

    def run(text):
        return max((sample(text, n) for n in range(3)), key=lambda output: output != "no")

    cases = [hl.Case(w, {"text": w}, {"sample": w.upper()}) for w in WORDS]
    assert ended(task_of(hl.observe(run, steps=[sample]), cases), "correct") == (18, 20)


def test_a_decorators_retries_are_attempts():
    def twice(function):
        @functools.wraps(function)
        def wrapper(text):
            try:
                return function(text)
            except ValueError:
                return function(text + " ")

        return wrapper

    @twice
    def strict(text):
        refuses(shout(text))
        return text.strip().upper()

    step = task_of(hl.observe(lambda text: wrap(strict(text)), steps={"shout": strict, "wrap": wrap}))[
        "shout"
    ]
    assert [counts(each) for each in (step.accuracy, step.retry_accuracy)] == [(18, 20), (2, 2)]


def test_an_output_that_is_passed_on_in_a_variable_is_not_blamed_on_the_next_step():
    shared, log = {}, []

    def first(text):
        shared["loud"] = shout(text)
        return shared["loud"]

    def logged(text):
        log.append(output := shout(text))
        return output

    def second():
        return wrap(shared["loud"])

    app = hl.observe(lambda text: first(text) and second(), steps={"shout": first, "wrap": second})
    assert counts(task_of(app, concurrency=1)["wrap"].accuracy) == (17, 18)
    assert_the_chain(
        task_of(hl.observe(lambda text: wrap(logged(text)), steps={"shout": logged, "wrap": wrap}))
    )


@pytest.mark.parametrize("way", ["task", "pool", "thread"])
def test_work_that_a_task_leaves_running_gets_the_doubles(way):
    sent, faked = [], []

    def send(text):
        sent.append(text)

    def later(text):
        time.sleep(0.05)
        send(text)

    async def soon(text):
        await asyncio.sleep(0.05)
        send(text)

    async def run(text):
        start = {
            "task": lambda: asyncio.create_task(soon(text)),
            "pool": lambda: pool.submit(later, text),
            "thread": threading.Thread(target=later, args=[text], daemon=True).start,
        }
        start[way]()
        return handle(text)

    with ThreadPoolExecutor(4) as pool:
        measure(
            hl.observe(run, steps=[shout, wrap], doubles={send: faked.append}), CASES[:4], end_to_end=True
        )
    assert (sent, len(faked)) == ([], 4)


def test_a_step_that_is_visited_twice_can_be_patched():
    task = task_of(hl.observe(lambda text: wrap(shout(text) and shout(text)), steps=[shout, wrap]))
    assert_the_chain(task)


@pytest.mark.parametrize(
    ("yes", "no"), [("funny", "not funny"), ("PASS", "NEEDS_IMPROVEMENT"), ("fine", "redo")]
)
def test_feedback_is_no_verdict_and_a_golden_answer_is_not_sent_round_in_circles(yes, no):
    reviews = []

    def loud(text, attempt):
        return text if attempt else shout(text)

    def review(output):
        reviews.append(output)
        return (no, "Correct, but loud") if output in ("?", "WORD0", "WORD10") else (yes, "Not bad, really")

    def run(text):
        return next(output for attempt in range(100) if review(output := loud(text, attempt))[0] == yes)

    cases = [hl.Case(w, {"text": w}, {"loud": w.upper()}) for w in WORDS]
    step = task_of(hl.observe(run, steps=[loud], checks={"loud": review}), cases)["loud"]
    assert [counts(step.recall), counts(step.false_alarm)] == [(2, 2), (0, 18)] and len(reviews) <= 26
    assert step.impact.low <= 0.1 <= step.impact.high


def test_none_is_an_answer_and_another_kind_of_output_is_refused():
    cases = [hl.Case(w, {"text": w}, "null" if "0" in w else w) for w in WORDS]
    assert task_of(hl.observe(lambda text: None if "0" in text else text), cases).correct.value == 1
    with pytest.raises(hl.InputError, match="picks the part"):
        measure(hl.observe(lambda text: ("my thoughts", f"<{text}>")), cases)


def test_code_that_catches_everything_still_ends():
    def run(text):
        loud = shout(text)
        while True:
            with suppress(BaseException):
                return wrap(loud)

    assert task_of(hl.observe(run, steps=[shout, wrap]), end_to_end=False).correct.value == pytest.approx(
        0.85
    )


def page_somebody():
    return "A colleague will reply."


@pytest.mark.parametrize(
    "options", [{"escalates_on": page_somebody}, {"escalates_if": lambda reply: "colleague" in reply}]
)
def test_a_hand_off_without_an_exception(options):
    def run(text):
        return page_somebody() if text in ("word5", "word6") else handle(text)

    cases = [
        hl.Case("w", {"text": "word5"}, hl.ESCALATE),
        hl.Case("x", {"text": "word7"}, hl.ESCALATE),
        *CASES[:5],
        CASES[6],
    ]
    task = task_of(hl.observe(run, steps=[shout, wrap], **options), cases)
    assert [
        8 * each.value for each in (task.correct, task.silent_wrong, task.escalated, task.rightly_escalated)
    ] == [4, 3, 1, 1]


def test_a_crash_beside_another_step_still_ends_the_task():
    async def fragile(text):
        await asyncio.sleep(0.01)
        return 1 / (text != "word3") and text.upper()

    async def sturdy(text):
        return f"<{text.upper()}>"

    async def run(text):
        return await asyncio.gather(fragile(text), sturdy(text))

    task = task_of(hl.observe(run, steps={"shout": fragile, "wrap": sturdy}))
    assert (ended(task, "escalated"), ended(task, "correct"), counts(task["wrap"].accuracy)) == (
        (1, 20),
        (19, 20),
        (20, 20),
    )
    assert task["shout"].crashes == {"ZeroDivisionError": 1}


def test_a_step_inside_another():
    task = task_of(hl.observe(handle, steps={"wrap": handle, "shout": shout}))
    assert_the_chain(task)


def test_a_key_among_the_arguments_is_not_saved():
    def ask(text, settings):
        return shout(text)

    app = hl.observe(
        lambda text: wrap(ask(text, {"api_key": "sk-only-here-123"})), steps={"shout": ask, "wrap": wrap}
    )
    assert "sk-only" not in measure(app, CASES).frame.to_csv()


@pytest.mark.parametrize("has_final_answers", [False, True])
def test_one_run_fills_the_workbook_that_becomes_the_golden_set(has_final_answers):
    from openpyxl import load_workbook

    def run(text, mark):
        return handle(text) + mark

    Path("g.csv").write_text(
        "id,text,mark,tags,expected\n"
        + "".join(f"{w},{w},!,short,{f'<{w.upper()}>!' * has_final_answers}\n" for w in WORDS)
    )
    app = hl.observe(run, steps=[shout, wrap])
    book = load_workbook(hl.labels.sample(measure(app, "g.csv"), "l.xlsx"))
    names, *rows = book.active.iter_rows(min_row=2)
    for row in (dict(zip([name.value for name in names], row, strict=True)) for row in rows):
        right = CASES[WORDS.index(row["case"].value)].expected[row["step"].value]
        row["correct" if row["output"].value == right else "expected"].value = (
            "yes" if row["output"].value == right else right
        )
    book.save("l.xlsx")
    cases = hl.read_golden("l.xlsx")
    assert {(case.inputs["mark"], case.tags, "result" in case.expected) for case in cases} == {
        ("!", ("short",), has_final_answers)
    }
    assert_the_chain(task_of(app, "l.xlsx"))


def test_everything_downstream_takes_it():
    attempts = measure(hl.observe(handle, steps=[shout, wrap]), CASES)
    hl.write_attempts(attempts, "a.csv")
    task = hl.compose(hl.read_attempts("a.csv"))
    better = task_of(
        hl.observe(lambda text: wrap(str.upper(text)), steps=[wrap]),
        [hl.Case(c.id, c.inputs, {"wrap": c.expected["wrap"]}) for c in CASES],
    )
    assert task.rank_fixes().first.step == "shout"
    assert hl.compare(task, better).correct.value == pytest.approx(0.1)
    assert "shout" in hl.report(task, "r.html").read_text("utf-8")
    assert hl.validate(attempts)
    many = [hl.Case(n, {"text": "word2"}, CASES[2].expected) for n in range(200)]
    for options in ({}, {"end_to_end": False}):
        stopped = measure(hl.observe(handle, steps=[shout, wrap]), many, stop_at=0.5, **options)
        assert stopped.frame["case"].nunique() < 50
    with pytest.raises(hl.InputError, match="observed code"):
        hl.run(hl.observe(handle), {"text": "a"})
