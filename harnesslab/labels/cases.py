"""Logged failures as golden cases."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from harnesslab.data.attempts import Attempts
from harnesslab.data.cases import ANY_STEP, ESCALATE, LOGGED, Case, escalating, id_from, inputs_from
from harnesslab.data.disk import expanded, replacing
from harnesslab.data.values import fold, plain, spelling
from harnesslab.errors import InputError
from harnesslab.files.golden import read_golden
from harnesslab.files.text import read_bytes


def from_failures(attempts: Attempts, path: str | PathLike[str] | None = None) -> list[Case]:
    """A golden case for each logged task with a wrong output, tagged to stay out of the headline rates.

    The answer is the log's `expected`, a labeller's correction, or an output that was right. With a
    `path` to a JSON Lines file, the cases are added to those in it, and all are returned.
    """
    frame = attempts.frame[~attempts.frame["probe"]]
    if frame["setup"].notna().any():
        raise InputError("These attempts were measured on a golden set, which holds their cases already.")
    frame = frame[frame["case"].isin(frame["case"][~frame["correct"].fillna(True)])]
    right = frame["output"].where(frame["correct"].fillna(False) & (frame["truth_from"] != "judge"))
    cases, lacking, is_pipeline = {}, [], attempts.frame["step"].nunique() > 1
    for case, rows in frame.assign(answer=frame["expected"].fillna(right)).groupby("case", sort=False):
        first, inputs = rows.iloc[0], rows["input"].dropna()
        rows = rows[rows["visit"] == rows.groupby(["step", "repeat"])["visit"].transform("max")]
        answers = rows.groupby("step", sort=False)["answer"].first().dropna().to_dict()
        wrong = set(rows["step"][~rows["correct"].fillna(True) & ~rows["misrouted"]])
        is_answered = first["should_escalate"] or (answers and wrong <= answers.keys())
        if inputs.empty or not is_answered:
            lacking.append(str(case))
            continue
        if first["should_escalate"]:
            expected = escalating(answers if is_pipeline else None)
        else:
            expected = answers if is_pipeline else next(iter(answers.values()))
        cluster = None if pd.isna(first["cluster"]) else first["cluster"]
        cases[f"logged {case}"] = Case(
            f"logged {case}", inputs_from(inputs.iloc[0]), expected, (LOGGED,), cluster=cluster
        )
    if lacking:
        said = f"{len(lacking):,} failures, such as {lacking[0]!r}, lack their input or their right answer"
        if not cases:
            raise InputError(f"{said}. Label them, and fill in `expected`.")
        warnings.warn(f"{said}, and are left out.", stacklevel=2)
    return list(cases.values()) if path is None else _added(expanded(path), cases)


def _record(case: Case) -> dict[str, Any]:
    record = {} if case.id == id_from(case.inputs) else {"id": case.id}
    answers = None if case.expected is ESCALATE else case.expected
    if not case.should_escalate:
        return record | {**case.inputs, "expected": answers, "tags": case.tags}
    if isinstance(answers, Mapping):
        answers = {step: answer for step, answer in answers.items() if step != ANY_STEP}
    return record | {**case.inputs, "expected": answers, "should_escalate": True, "tags": case.tags}


def _as_in_a_file(case: Case) -> Case:
    """There, the cluster is the input of that name."""
    if case.cluster is None:
        return case
    name = spelling("cluster", case.inputs) or "cluster"
    if replace(case, cluster=case.inputs.get(name, case.cluster)).unit != case.unit:
        raise InputError(f"Case {case.id!r} has an input named cluster, which is not its cluster. Rename it.")
    return replace(case, inputs={name: case.cluster, **case.inputs})


def _added(file: Path, cases: dict[str, Case]) -> list[Case]:
    if file.suffix.lower() != ".jsonl":
        raise InputError(f"{file}: cases are added to a JSON Lines file, whose name ends in .jsonl.")
    text = read_bytes(file).rstrip() if file.is_file() else b""
    old = read_golden(file) if text else []
    if any({"case", "correct"} <= set(map(fold, case.inputs)) for case in old):
        raise InputError(f"{file} is a log of attempts, and not a golden set. Choose another name.")
    if b"\0" in text:
        raise InputError(f"{file}: save it as UTF-8 before cases are added to it.")
    cases = {name: _as_in_a_file(case) for name, case in cases.items()}
    if old and all(case.id == id_from(case.inputs) for case in old):  # The file has no ids, and stays so.
        cases = {(name := id_from(case.inputs)): replace(case, id=name) for case in cases.values()}
    inputs = {case.id: case.inputs for case in old}
    new = [case for case in cases.values() if inputs.get(case.id) != case.inputs]
    for case in new:
        reserved = {"id", "tags", "expected", "should_escalate"}
        if case.id in inputs or reserved & {name.casefold() for name in case.inputs}:
            raise InputError(
                f"{file}: the id of {case.id!r} is taken, or an input is named id, tags, expected or "
                "should_escalate."
            )
    if new:
        lines = filter(None, [text, *(json.dumps(plain(_record(case))).encode() for case in new)])
        with replacing(file) as draft:
            draft.write_bytes(b"\n".join(lines) + b"\n")
            try:
                read_golden(draft)
            except InputError as error:
                cause = str(error).replace(str(draft), "then it")
                raise InputError(f"{file} cannot take these cases ({cause}) Choose another name.") from None
    return old + new
