"""The report, in a real browser where that matters."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesslab as hl
from harnesslab.views import numbers
from support import chromium_page, measure, scored, table

HOSTILE = "<script>document.title='run'</script><img src=x> {{ 7*7 }} $\\frac$"


def words(task, **options):
    html = hl.report(task, "r.html", **options).read_text(encoding="utf-8")
    return " ".join(re.sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", html).split())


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
    assert 0 < float(numbers.percent(share).rstrip("%")) < 100
    assert 0 < float(numbers.out_of(share, 500)) < 500


@pytest.mark.parametrize("options", [{"target": 98}, {"volume": 0}])
def test_a_bad_goal_is_refused(options):
    with pytest.raises(hl.InputError, match="must be"):
        words(hl.compose(scored(1, 2)), **options)


def hostile_task():
    step = hl.Step(HOSTILE, hl.Prompt("{text}"), check=lambda output, inputs: hl.Verdict(False, HOSTILE))
    cases = [hl.Case(HOSTILE, {"text": HOSTILE + "x" * 300}, HOSTILE + "!")]
    return hl.compose(measure(step, cases, model=hl.ScriptedModel(HOSTILE)))


def test_notebook_output_is_escaped():
    task = hostile_task()
    for result in (task, task.steps[0]):
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script" not in result._repr_html_()
        assert "\n" not in repr(result)
    assert task.plot()._repr_png_().startswith(b"\x89PNG")


def test_the_report_needs_no_network_runs_no_script_and_fits_a_phone():
    url = hl.report(hostile_task(), "r.html").resolve().as_uri()
    with chromium_page(offline=True, viewport={"width": 380, "height": 700}) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        assert [one for one in requests if not one.startswith("data:")] == [url]
        assert page.title() == "Reliability report"
        assert page.inner_text("body").count(HOSTILE) >= 5
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
