"""The harnesses of the worked pipelines, on scripted models."""

import json
import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest

import harnesslab as hl
import invoices
import invoices_at_once
import ledger
import my_pipeline
import receipts
from support import ROOT, measure, outside

SETS = ROOT / "golden_sets"
CASES = hl.read_golden(SETS / "invoices/tuning.jsonl")
CASE = next(case for case in CASES if case.expected.get("flag") == "routine")
BAD_LINES = '{"lines": [{"item": "Pens", "amount": 1}]}'


def note_for(facts):
    return f"Pay {facts['total']:.2f} to {facts['vendor']}, {facts['account']}, {facts['flag']}."


def perfect(call):
    case = next(case for case in CASES if case.id == call.place.case)
    if case.should_escalate and call.place.step == "match":  # It insists on the orders that are cited.
        return re.findall(r"PO-\d+", case.inputs["invoice"])[call.place.item]
    expected = {"note": CASE.expected["note"]} | case.expected
    answers = {"extract": json.dumps(expected["extract"]), "note": note_for(expected["note"])}
    answer = (expected | answers)[call.place.step]
    return answer if call.place.item is None else answer[call.place.item]


def post(bad_extractions, books, harness=None):
    def reply(call):
        return (
            BAD_LINES
            if call.place.step == "extract" and call.place.attempt <= bad_extractions
            else perfect(call)
        )

    model = hl.testing.ScriptedModel(reply)
    result = hl.run(harness or ledger.harness(books), CASE.inputs, model=model, id=CASE.id)
    return result, [call.place.step for call in model.calls]


@pytest.fixture
def books():
    return ledger.Ledger(Path("ledger.sqlite"))


def test_one_bad_extraction_means_two_calls(books):
    result, calls = post(1, books)
    assert (calls.count("extract"), result.escalation) == (2, None)
    assert books.entries()["cents"].tolist() == [round(100 * CASE.expected["note"]["total"])]


def test_two_bad_extractions_mean_an_escalation(books):
    result, calls = post(2, books)
    assert (calls, result.escalation.step, len(books.entries())) == (["extract"] * 2, "extract", 0)
    assert "add up to 1.00" in result.escalation.reason


def test_posting_twice_leaves_one_row(books):
    post(0, books)
    post(0, books)
    assert len(books.entries()) == 1


def test_a_timeout_that_hides_a_success_leaves_one_row(books):
    keys = []

    def unlucky(inputs, context):
        keys.append(books.post(inputs, context))
        if len(keys) == 1:
            raise TimeoutError

    *steps, posting = ledger.harness(books).steps
    result, _ = post(0, books, hl.Pipeline([*steps, replace(posting, run=unlucky)]))
    assert (len(keys), len(books.entries()), result.escalation) == (2, 1, None)


def test_right_answers_are_rejected_only_for_a_missing_order_or_an_anomaly_in_other_words():
    attempts = measure(invoices.pipeline, CASES, model=hl.testing.ScriptedModel(perfect))
    task, frame = hl.compose(attempts), attempts.only("isolated").frame
    assert [step.accuracy.value for step in task.steps] == [1] * 5
    assert (task.silent_wrong.value, task.rightly_escalated.value) == pytest.approx((0, 0.05))
    rejected = frame[~frame["check_passed"].fillna(True)].groupby("step")["case"].agg(set)
    assert list(rejected.index) == ["flag", "match"]
    assert rejected["match"] == {case.id for case in CASES if case.should_escalate}
    assert rejected["flag"] < {case.id for case in CASES if case.expected.get("flag") != "routine"}


@pytest.mark.parametrize(
    "change", [{"total": 1.5}, {"vendor": "Other"}, {"account": "Rent"}, {"flag": "urgent duplicate"}]
)
def test_a_note_with_a_wrong_fact_is_wrong(change):
    facts = CASE.expected["note"]
    assert not invoices.states_the_facts(note_for(facts | change), facts)


def test_one_prompt_is_held_to_the_same_answers():
    expected = CASE.expected
    lines = [
        line | {"order": order}
        for line, order in zip(expected["extract"]["lines"], expected["match"], strict=True)
    ]
    entry = {
        "lines": lines,
        "category": expected["code"],
        "status": expected["flag"],
        "note": note_for(expected["note"]),
    }
    for change, right in (({}, True), ({"category": "Rent"}, False), ({"lines": []}, False)):
        model = hl.testing.ScriptedModel(json.dumps(entry | change))
        assert measure(invoices_at_once.one_prompt, [CASE], model=model).frame["correct"].tolist() == [right]


def test_the_invoice_sets_are_what_the_generator_makes_and_share_no_wording():
    wording = []
    for name, text in runpy.run_path(SETS / "invoices/generate.py")["generate"]().items():
        assert (SETS / f"invoices/{name}.jsonl").read_text(encoding="utf-8") == text
        for case in hl.read_golden(SETS / f"invoices/{name}.jsonl"):
            wording += [case.inputs["vendor"], invoices.remark(case.inputs)]
            wording += [line["item"] for line in case.expected["extract"]["lines"]]
            assert case.should_escalate == ("missing order" in case.tags)
    assert len(set(wording)) == len(wording)


@pytest.mark.slow
def test_following_the_mistakes_of_the_invoices_adds_few_calls():
    model = hl.testing.Replay(SETS / "invoices/recording.jsonl")
    frame = measure(invoices.pipeline, SETS / "invoices/cases.jsonl", model=model).frame
    paid = (frame["calls"] - frame["reused"]).groupby(frame["mode"]).sum()
    assert len(paid) == 3 and paid.sum() <= 1.35 * paid["isolated"]


def test_the_skeleton_runs():
    task = hl.compose(
        measure(
            my_pipeline.pipeline, SETS / "my_pipeline/cases.csv", model=hl.testing.ScriptedModel("Billing")
        )
    )
    assert (task["route"].accuracy.count, task["queue"].accuracy.count) == (2, 6)


def test_receipt_checks_catch_the_usual_mistakes():
    inputs = {"text": receipts.EXAMPLE}
    assert receipts.amounts("Rp 1.250.000 35000.00 9.999,50") == [1_250_000, 35_000, 9_999]
    for check, right, wrong in (
        (receipts.adds_up, [30_000, 12_000], [15_000, 12_000]),
        (receipts.printed_as_total, 46_200, 42_000),
        (receipts.has_evidence, "cash", "card"),
    ):
        assert (check(right, inputs).passed, check(wrong, inputs).passed) == (True, False)


def test_every_test_receipt_becomes_a_case():
    convert = runpy.run_path(SETS / "receipts/convert.py")["convert"]
    Path("golden.jsonl").write_text(convert(outside("cord_receipts/receipts.jsonl"), "test"))
    task = hl.compose(measure(receipts.pipeline, "golden.jsonl", model=hl.testing.ScriptedModel("none")))
    assert (task.cases, task.errors, task["total"].accuracy.count) == (100, 0, 5)
