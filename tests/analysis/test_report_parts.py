"""What the report says of the pipeline itself: its descriptions, its flow and its groups of failures."""

import html
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesslab as hl
from harnesslab import lab
from harnesslab.data.provenance import changes, records_of
from harnesslab.stats.estimate import Estimate
from harnesslab.views import formats
from harnesslab.views.sheet import Sheet
from support import ROOT, chromium_page, measure, scored, table


def page_of(task, **options):
    return html.unescape(hl.report(task, "r.html", **options).read_text("utf-8"))


def route(inputs):
    """Picks the team.

    Details that are for programmers.
    """
    return "refund" if inputs["n"] % 2 else "question"


def branch(name, team, wrong):
    return hl.Step(name, lambda inputs: inputs["n"] not in wrong, when=lambda inputs: inputs["route"] == team)


def desk(**options):
    steps = [
        hl.Step("route", route),
        branch("refund", "refund", {1, 3, 5}),
        branch("answer", "question", {0}),
        branch("pay", "refund", {5, 7}),
        hl.Step("close", lambda inputs: True, **options),
    ]
    cases = [
        hl.Case(n, {"n": n}, {"route": route({"n": n}), "close": True} | dict.fromkeys(names, True))
        for n in range(20)
        for names in [("refund", "pay") if n % 2 else ("answer",)]
    ]
    return measure(hl.Pipeline(steps, results=[step.name for step in steps], description="A desk."), cases)


def test_descriptions_travel_with_the_attempts_and_are_no_change():
    hl.write_attempts(desk(description="Closes the ticket."), "a.csv")
    task = hl.compose(hl.read_attempts("a.csv"))
    page = page_of(task)
    assert all(text in page for text in ("A desk.", "Picks the team.", "Closes the ticket."))
    assert "programmers" not in page and "Picks the team." not in page_of(task, case_text=False)
    assert changes(records_of(task.attempts), records_of(desk())) == {}


@pytest.mark.parametrize("mode", ["end_to_end", "isolated"])
def test_branches_lie_side_by_side_and_the_losses_add_up(mode):
    page = page_of(hl.compose(desk().only(mode)), volume=20)
    stages = [
        stage.split('class="lane"')[1:] for stage in page.partition("end last")[0].split('class="stage')[1:]
    ]
    names = [[re.findall(r"<div><b>(\w+)</b>", lane) for lane in lanes] for lanes in stages]
    assert names == [[["route"]], [["refund", "pay"], ["answer"]], [["close"]]]
    lost = [float(count) for count in re.findall(r"<b>([\d.]+) lost here", page)]
    assert lost == [0, 3, 1, 1, 0] and ">15 correct<" in page


@given(
    st.lists(st.integers(0, 500), min_size=3, max_size=3).filter(sum), st.sampled_from([1, 7, 1000, 123_456])
)
def test_counts_add_up_and_lie_in_their_ranges(parts, volume):
    shares = [part / sum(parts) for part in parts]
    estimates = {str(n): Estimate(p, lambda p=p: (0.7 * p, 0.1 + 0.9 * p)) for n, p in enumerate(shares)}
    task = SimpleNamespace(**dict(zip(formats.OUTCOME_NAMES, estimates.values(), strict=True)))
    counts = [
        [float(text.replace(",", "")) for text in tally] for tally in formats.tallies(task, volume).values()
    ]
    assert [value for _, value, _ in counts] == pytest.approx([share * volume for share in shares], rel=0.5)
    assert sum(value for _, value, _ in counts) == pytest.approx(volume)
    assert all(0 <= low <= value <= high for low, value, high in counts)


def test_the_target_quotes_the_range_that_stands_above_it():
    page = page_of(hl.compose(scored(34, 60)), target=0.95)
    assert "could be 430 to 690" in page and "the range is 43% to 69%" in page


def test_every_kind_of_failure_is_a_group_with_its_count_and_its_difference():
    rows = [(n, False, True, None, "Pay 182 today", "Pay 128 today") for n in range(5)]
    rows += [(n, True, False, None, "fine", "fine") for n in range(5, 8)]
    rows += [(8, None, None, "timeout", None, None), (9, None, False, None, "odd", None)]
    page = page_of(hl.compose(table(*rows, columns="case correct check_passed error output expected")))
    groups = re.findall(r"<h3>task: (.*?)</h3>\s*<p>(\d+) of 10", page)
    assert [count for _, count in groups] == ["5", "3", "1", "1"] and groups[1][0] == "right, but rejected"
    assert "Pay <mark><u>182</u></mark> today" in page and "passed on 5 wrong" in page


def test_a_measured_fix_takes_the_place_of_the_assumed_one():
    teams = ["secret team", "shipping", "returns"]
    cases = [hl.Case(n, {"text": f"Ticket {n}"}, teams[n % 3]) for n in range(120)]
    model = hl.testing.ScriptedModel(
        lambda call: (
            "legal"
            if int(call.place.case) % 2 and call.place.arm != "blind"
            else teams[int(call.place.case) % 3]
        )
    )
    better = hl.improve(
        hl.Step("route", hl.Prompt("{text}")), cases, model=model, rewriter=False, progress=False
    )
    page = page_of(better.comparison.before, improvement=better)
    assert page.index(better.conclusion) < page.index("Of 1,000 tasks")
    assert (
        "held-out cases, that gave about" in page
        and better.fixes[0].python in page
        and "Removing half" not in page
    )
    assert "secret team" not in page_of(better.comparison.before, improvement=better, case_text=False)


def test_a_contest_s_report_leads_with_its_conclusion_and_names_the_variants():
    contest = hl.compare({"today": scored(50, 100), "new prompt": scored(80, 100)})
    page = page_of(contest.tasks["new prompt"], comparisons={"Which prompt?": contest})
    assert page.index("“new prompt” wins: it gets clearly more") < page.index("Of 1,000 tasks")
    assert "optimistic" in page.partition("</header>")[0]
    assert contest["new prompt"].describe().columns == ["Task", "today", "new prompt", "Change"]


@given(st.lists(st.lists(st.text("ab ;\n\x1b", max_size=80), min_size=3, max_size=3), min_size=1, max_size=4))
def test_a_printed_table_keeps_every_word_in_its_column(cells):
    rows = {f"row{n}": row for n, row in enumerate(cells)}
    lines = Sheet("", "", ["Name", "A", "B", "C"], rows).row_lines()
    columns = [found.span() for found in re.finditer("-+", lines[1])]
    for n, (start, end) in enumerate(columns[1:]):
        shown = "".join("".join(line[start:end].split()) for line in lines[2:])
        assert shown == re.sub(r"[\s\x1b]", "", "".join(row[n] for row in cells))


@pytest.mark.slow
def test_the_invoices_fit_one_printed_page_and_each_figure_has_one_name():
    golden = ROOT / "golden_sets/invoices/cases.jsonl"
    work = lab.load(str(ROOT / "notebooks/pipelines/invoices.py"))
    task = hl.compose(measure(work, golden, model=lab.pick_model(None, golden)))
    with chromium_page() as page:
        page.set_content(
            hl.report(task, "r.html", target=0.95, silent_cost=40, escalation_cost=4).read_text("utf-8")
        )
        assert not re.search("silent error|escalat", page.inner_text("body"))
        page.add_style_tag(content="section:not(#part-1) { display: none }")
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1


def test_assumed_branches_lie_side_by_side_and_no_loss_takes_up_the_others_rounding():
    steps = [
        hl.Assumed(0.9, name="a"),
        *(hl.Assumed(0.99, reached=share, name=f"b{share}") for share in (0.3, 0.7)),
    ]
    page = page_of(hl.compose(steps), volume=200)
    assert "<b>20 lost here" in page and page.count("stage branches") == 1


def test_a_rejection_that_a_cascade_takes_over_sends_nobody_to_a_person():
    rows = [("small", n, n > 5, n > 5) for n in range(10)] + [("large", n, True, True) for n in range(6)]
    rows = [(*row, "end_to_end") for row in sorted(rows, key=lambda row: row[1])]
    page = page_of(hl.compose(table(*rows, columns="step case correct check_passed mode")))
    assert "6 of 10 cases. Their tasks ended: 6 correct." in page and "100.0000" not in page


def test_tasks_that_needed_a_person_are_a_group_on_whichever_branch_they_ended():
    steps = [hl.Step("route", route), branch("refund", "refund", ()), branch("answer", "question", ())]
    cases = [hl.Case(n, {"n": n}, {"route": "refund", "*": hl.ESCALATE}) for n in (1, 3, 5)]
    cases += [
        hl.Case(0, {"n": 0}, {"route": "question", "answer": True}),
        hl.Case(7, {"n": 7}, {"route": "refund", "refund": True}),
    ]
    page = page_of(hl.compose(measure(hl.Pipeline(steps), cases)))
    assert re.search(r"refund: answered, but should have been sent to a person</h3>\s*<p>3 of", page)


def test_a_log_s_notes_leave_with_the_cases_texts():
    task = hl.compose(table(("a", True, "Mrs Secret called"), columns="case correct note"))
    assert "Secret" in page_of(task) and "Secret" not in page_of(task, case_text=False)
