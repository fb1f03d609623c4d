"""Times `read_golden` on 100,000 cases in each format. The target is 3 s, except for Excel and YAML.

Usage: python benchmarks/load_speed.py
"""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import yaml

import harnesslab as hl
from harnesslab.files.table import read_table

CASES, TARGET, RUNS = 100_000, 3.0, 2
TEAMS = ["billing", "shipping", "returns"]


def write_files(folder: Path) -> None:
    records = [
        {
            "id": f"t{n:06}",
            "text": f"Order {n} was charged twice, and the café has not replied. Could you look into it?",
            "tags": "long" if n % 7 else "hard",
            "expected": TEAMS[n % 3],
        }
        for n in range(CASES)
    ]
    frame = pd.DataFrame(records)
    frame.to_csv(folder / "cases.csv", index=False)
    frame.drop(columns="id").to_csv(folder / "no_ids.csv", index=False)
    frame.to_csv(folder / "cases.tsv", index=False, sep="\t")
    frame.to_excel(folder / "cases.xlsx", index=False)
    (folder / "cases.json").write_text(json.dumps(records, indent=1))
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, records)))
    (folder / "cases.yaml").write_text(yaml.dump(records, Dumper=yaml.CSafeDumper, sort_keys=False))


def timed(load: Callable[[Path], int], file: Path) -> tuple[float, float]:
    """The least clock time and the least CPU time of a few runs."""
    times = []
    for _ in range(RUNS):
        clock, cpu = time.perf_counter(), time.process_time()
        assert load(file) == CASES
        times.append((time.perf_counter() - clock, time.process_time() - cpu))
    return min(clock for clock, _ in times), min(cpu for _, cpu in times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name))
        for file in sorted(Path(name).iterdir()):
            clock, cpu = timed(lambda path: len(hl.read_golden(path)), file)
            _, table = timed(lambda path: len(read_table(path, lambda row: "expected" in row).rows), file)
            is_missed = cpu >= TARGET and file.suffix not in (".xlsx", ".yaml")
            print(
                f"{file.name:12}{file.stat().st_size / 1e6:5.1f} MB: {clock:.2f} s; "
                f"CPU {cpu:.2f} s, of which the table {table:.2f} s{'  MISSED' if is_missed else ''}"
            )
