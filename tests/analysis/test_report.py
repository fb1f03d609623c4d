"""The report, in a real browser where that matters."""

import hashlib
import html
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesslab as hl
from harnesslab.analysis.report.headline import standing
from harnesslab.data.provenance import changes, records_of
from harnesslab.stats.estimate import Estimate
from harnesslab.views import formats
from support import chromium_page, completion, echo_cases, measure, scored, table

HOSTILE = "<script>document.title='run'</script><img src=x> {{ 7*7 }} $\\frac$"


def words(task, **options):
    page = hl.report(task, "r.html", **options).read_text(encoding="utf-8")
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", page)).split())


@pytest.mark.parametrize(
    ("target", "status"), [(0.8, "is met"), (0.95, "is undecided"), (0.995, "is missed")]
)
def test_the_target_is_judged_by_the_interval(target, status):
    text = words(hl.compose(scored(95, 100)), target=target, volume=2000)
    assert "Of 2,000 tasks, about 1,900 end correct" in text
    assert f"correct {status}" in text
    assert "Imported results" in text


def test_errors_stand_in_the_headline_and_block_a_pass():
    rows = [(n, n < 12, None) for n in range(15)] + [(n, None, "timeout") for n in range(15, 20)]
    text = words(hl.compose(table(*rows, columns="case correct error")), target=0.75)
    assert "5 errors" in text.partition("Where reliability is lost")[0]
    assert "is undecided" in text


def test_a_paper_task_and_one_with_only_bounds():
    assert "Assumed rates: not measured" in words(hl.compose([hl.Assumed(0.9996)]))
    assert "about 999.6 end correct" in words(hl.compose([hl.Assumed(0.9996)]))
    assert "between 0 and 1,000 end correct" in words(hl.compose(table(("a", None), ("b", None))))


@given(st.floats(1e-9, 1 - 1e-9))
def test_almost_is_never_shown_as_all_or_none(share):
    assert 0 < float(formats.percent(share).rstrip("%")) < 100
    for estimate in (Estimate.exact(share), Estimate(share, lambda: (share / 2, (1 + share) / 2))):
        low, value, high = map(float, formats.tallied(estimate, 500))
        assert low > 0 and 0 < value < 500 and high < 500


@pytest.mark.parametrize("options", [{"target": 98}, {"volume": 0}])
def test_a_bad_goal_is_refused(options):
    with pytest.raises(hl.InputError, match="must be"):
        words(hl.compose(scored(1, 2)), **options)


def hostile_task():
    step = hl.Step(HOSTILE, hl.Prompt("{text}"), check=lambda output, inputs: hl.Verdict(False, HOSTILE))
    cases = [hl.Case(HOSTILE, {"text": HOSTILE + "x" * 300}, HOSTILE + "!")]
    return hl.compose(measure(step, cases, model=hl.testing.ScriptedModel(HOSTILE)))


def test_notebook_output_is_escaped():
    task = hostile_task()
    for result in (task, task.steps[0]):
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script" not in result._repr_html_()
        assert "\n" not in repr(result)
    assert task.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_report_needs_no_network_runs_no_script_and_fits_a_phone():
    url = hl.report(hostile_task(), "r.html").resolve().as_uri()
    with chromium_page(offline=True, viewport={"width": 380, "height": 700}) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        assert [one for one in requests if not one.startswith("data:")] == [url]
        assert page.title() == "Reliability report"
        assert page.inner_text("body").count(HOSTILE) >= 5
        assert page.locator("script, img").count() == 0
        assert page.locator(".flow .filled").last.bounding_box()["width"] > 50
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


CASES = [
    hl.Case(
        f"SECRET-id{n}",
        {"text": f"SECRET-in{n}"},
        dict.fromkeys("ab", f"SECRET-out{n}"),
        f"SECRET-tag{n % 2}",
    )
    for n in range(100)
]
PIPELINE = hl.Pipeline(
    hl.Step(
        name,
        hl.Prompt("SECRET-prompt {text}"),
        check=lambda output, inputs: hl.Verdict(output[0] == "S" or output[-1] in "012", "SECRET-reason"),
        retries=1,
    )
    for name in "ab"
)


def everything():
    """A simulated task with every section of the report."""
    model = hl.testing.SimulatedModel({"a": 0.6, "b": 0.75}, always_fail=0.25)
    mix = {"SECRET-tag0": 0.3}
    task = hl.compose(measure(PIPELINE, CASES, model=model, blind=True), mix=mix)
    other = measure(PIPELINE, CASES[5:], model=hl.testing.SimulatedModel(0.95))
    return task, {
        "target": 0.9,
        "validation": hl.validate(task, measure(PIPELINE, CASES, model=model, end_to_end=True)),
        "baseline": other,
        "comparisons": {"Two": hl.compare(task, other), "Named": hl.compare({"x": task, "y": other})},
        "parameters": {"golden": "SECRET.csv", "repeats": 1},
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", ["r.html", "r.docx"])
def test_a_confidential_report_holds_no_case_text(name):
    def saved(case_text):
        file = hl.report(task, name, case_text=case_text, **options)
        return (
            zipfile.ZipFile(file).read("word/document.xml").decode()
            if "docx" in name
            else file.read_text("utf-8")
        )

    task, options = everything()
    assert set(re.findall("SECRET-([a-z]+)", saved(True))) == {"id", "in", "out", "tag", "prompt", "reason"}
    assert "SECRET" not in saved(False) and "Some inputs are hard" in saved(False)


@pytest.mark.slow
def test_the_first_screen_has_every_answer_and_the_page_fits_each_size():
    task, options = everything()
    url = hl.report(task, "r.html", **options).resolve().as_uri()
    with chromium_page(offline=True, viewport={"width": 1280, "height": 800}) as page:
        page.goto(url)
        top, box = page.inner_text("header"), page.locator("header").bounding_box()
        assert box["y"] + box["height"] <= 800
        for answer in (
            "Simulated replies",
            "is missed",
            "Fix first",
            "Model cost",
            "Worse, on only the 95 cases that both have: about",
            "whole runs",
        ):
            assert answer in top
        assert len(page.locator("h2").all()) == 16
        for width, media in ((1280, "screen"), (360, "screen"), (688, "print")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(media=media)
            overflowing = (
                "[...document.querySelectorAll('html, .scroll')].filter(e => e.scrollWidth > e.clientWidth)"
            )
            assert page.evaluate(f"{overflowing}.length") == 0
        assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 14


def test_the_first_fix_and_what_it_buys():
    text = words(hl.compose([hl.Assumed(0.8, name="weak"), hl.Assumed(0.9, name="fine")]), target=0.81)
    assert "Fix first A better prompt for “weak”" in text
    assert "about 90 more correct tasks, and about 90 fewer silently wrong" in text  # 0.1 of 0.9.
    assert "if not, 700 to 800 may be correct" in text and "each has to reach about 90.0%" in text


def test_whole_runs_name_the_step_that_fails_first():
    model = hl.testing.SimulatedModel({"a": 1, "b": 0.5})
    assert "Fix first Look at “b”" in words(
        hl.compose(measure(PIPELINE, CASES, model=model, end_to_end=True))
    )


def test_a_prediction_that_whole_runs_contradict_says_so_first():
    both = measure(PIPELINE, CASES, model=hl.testing.SimulatedModel(1))
    steps = both.only("isolated")
    whole = measure(PIPELINE, CASES, model=hl.testing.SimulatedModel(0.5), end_to_end=True)
    text = words(hl.compose(steps), validation=hl.validate(steps, whole), target=0.9)
    assert "correct is missed" in text and "is met" not in text
    with pytest.raises(hl.InputError, match="neither"):
        words(hl.compose(scored(1, 2)), validation=hl.validate(steps, whole))
    assert "Contradicted by whole runs" in text.partition("Where reliability is lost")[0]
    text = words(hl.compose(both), validation=hl.validate(both, whole))
    assert "Contradicted by other whole runs" in text.partition("Where reliability is lost")[0]


def test_a_limit_is_never_shown_as_the_target_that_it_misses():
    assert "is missed: 94.80% are correct" in words(hl.compose([hl.Assumed(0.948)]), target=0.95)


def test_rounding_claims_nothing_that_is_not_so():
    assert "is met: the range is 94.6% to 97.1%" in words(hl.compose(scored(960, 1000)), target=0.9)
    small = words(hl.compose(scored(1800, 2000)), volume=1, baseline=scored(1740, 2000))
    assert "Better: about 0.030 more correct tasks" in small and "could be 0.886 to 0.913" in small


def test_a_log_with_no_grades_claims_no_errors_and_no_flawless_step():
    text = words(
        hl.compose(table(*((n, None, n > 4) for n in range(50)), columns="case correct check_passed"))
    )
    assert "No output is graded" in text and "no mistakes to catch" not in text


def test_the_audit_answers_what_it_can(server):
    cases = [hl.Case(n, {"text": "caf\u00c3\u00a9" if n < 2 else "ok", "spare": 1}, "ok") for n in range(6)]
    step = hl.Step("echo", hl.Prompt("{text}"))
    text = words(hl.compose(measure(step, cases, model=server.model())))
    for answer in (
        "garbled text in 2 cases",
        "No check: “echo”",
        "No step looks at: “spare”",
        "1,000 tokens",
    ):
        assert answer in text
    imported = words(hl.compose(scored(3, 4)))
    assert imported.count("What the data cannot answer") == 1 and "do inputs arrive intact" not in imported


def test_provenance_survives_the_attempts_file(server, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    Path("g.csv").write_text("text,expected\na,a\n")
    server.answer = lambda body: completion("a") | {"model": "mock-2026-01"}
    model = server.model(temperature=0.25, user="hunter2hunter2")
    hl.write_attempts(measure(hl.Step("s", hl.Prompt("Say {text}")), "g.csv", model=model, seed=7), "a.csv")
    text = words(hl.compose(hl.read_attempts("a.csv")))
    sha = hashlib.sha256(Path("g.csv").read_bytes()).hexdigest()
    for fact in (sha, "Say {text}", "mock-2026-01", '"temperature": 0.25', "seed 7", "pandas 3."):
        assert fact in text
    assert "hunter2" not in text + Path("a.csv").read_text("utf-8")


def test_a_hash_changes_with_what_it_covers_and_nothing_else():
    def record(step, cases):
        return records_of(measure(step, cases, model=hl.testing.ScriptedModel("x")))

    def function_saying(word):
        return lambda inputs, context: context.model.ask(word)

    step, cases = hl.Step("s", function_saying("one")), echo_cases(3)
    first = record(step, cases)
    assert changes(first, record(hl.Step("s", function_saying("one")), cases[::-1])) == {}
    assert list(changes(first, record(replace(step, run=function_saying("two")), cases))) == ["prompt"]
    assert list(changes(first, record(replace(step, retries=2), cases[1:]))) == [
        "golden set",
        "check or policy",
    ]


def test_the_word_file_has_the_same_answers_and_takes_any_text():
    task = hl.compose(table(("a\x00\x1b" + HOSTILE, False), ("b", True)))
    document = docx.Document(hl.report(task, "r.docx", target=0.999))
    text = "\n".join(paragraph.text for paragraph in document.paragraphs)
    assert "about 500 end correct" in text and "is missed" in text and HOSTILE in text
    assert len(document.inline_shapes) == 1


@pytest.mark.slow
def test_the_size_does_not_grow_with_the_attempts():
    def size(cases):
        rows = [(f"c{n}", n % 3 > 0, f"tag{n % 200}", "x" * 3000) for n in range(cases)]
        task = hl.compose(table(*rows, columns="case correct tags output"), draws=99)
        return hl.report(task, "r.html").stat().st_size

    assert size(20_000) < 1.1 * size(400) < 100_000


def test_an_undecided_range_is_shown_around_its_target():
    task = hl.compose(scored(38, 40))
    assert "83% to 99%" in standing(task.correct, 0.9).text
    assert "83% to 99.4%" in standing(task.correct, 0.992).text


def first_screen(task, **options):
    return hl.report(task, "r.html", **options).read_text("utf-8").partition("</header>")[0]


def test_with_final_answers_alone_nobody_is_blamed():
    steps = [
        hl.Step("read", lambda inputs: inputs["n"] % 3 > 0),
        hl.Step("copy", lambda inputs: inputs["read"]),
    ]
    cases = [hl.Case(n, {"n": n}, {"copy": True}) for n in range(30)]
    task = hl.compose(measure(hl.Pipeline(steps), cases, end_to_end=True))
    page = hl.report(task, "r.html").read_text("utf-8")
    assert "cannot say where the failures began, since outputs of “read” were not graded" in page
    assert re.findall(r'"lost"><b>(.*?)</b>', page) == ["not graded", "330 lost here or before"]
    assert "not graded" in [text.get_text() for text in task.plot().axes[0].texts]
    assert "no check, not graded" in str(task)


def test_a_retry_that_was_never_run_is_something_to_try():
    task = hl.compose(
        table(*((n, n >= 80 or n < 30, n >= 80) for n in range(400)), columns="case correct check_passed")
    )
    ranking = task.rank_fixes()
    assert (ranking.first.kind, ranking.winner) == ("prompt", None)
    assert [fix.kind for fix in ranking.untried] == ["retry"]
    screen = first_screen(task)
    assert "<dd>A better prompt" in screen and "something to try: one more retry" in screen


def test_the_first_screen_names_a_crash():
    def read(inputs):
        return {}["total"] if inputs["n"] < 29 else inputs["n"] >= 35

    step = hl.Step("read", read, check=lambda output, inputs: inputs["n"] > 30)
    task = hl.compose(measure(step, [hl.Case(n, {"n": n}, True) for n in range(100)]))
    for text in (first_screen(task, case_text=False), " ".join(str(task).partition("\n\n")[0].split())):
        assert "KeyError in 29 attempts" in text and "a check caught 2 wrong first attempts" in text


@pytest.mark.parametrize("name", ["cases.csv", "cases.YAML", "pipeline.py", "notes"])
def test_a_report_overwrites_no_other_kind_of_file(name):
    Path(name).write_text("id,text\n")
    task = hl.compose(scored(1, 2))
    with pytest.raises(hl.InputError, match="overwrite"):
        hl.report(task, name)
    assert Path(name).read_text() == "id,text\n"
    assert hl.report(task, "again") == hl.report(task, "again")
