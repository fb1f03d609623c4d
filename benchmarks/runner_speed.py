"""The runner against its targets and its peers, on a scripted server in another process.

Usage: python benchmarks/runner_speed.py [PEERS_PYTHON | --sdk]. It exits 1 if a target is missed.
--sdk times only the CPU of a call against the bare SDK's.
PEERS_PYTHON is the interpreter of an environment with inspect-ai, pydantic-evals and openai.
Every run is a new process in an empty folder, and a figure is the median of interleaved rounds.
"""

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE, ROUNDS = Path(__file__).resolve().parent, 3


class Run(NamedTuple):
    client: str
    calls: int = 2000
    concurrency: int = 64
    latency: int = 0


class Timing(NamedTuple):
    cpu: float
    """Milliseconds a call."""
    wall: float
    memory: float


def timed(run: Run, port: str, python: str) -> Timing:
    url = f"http://127.0.0.1:{port}/{run.latency}/v1"
    line = [python, str(HERE / "clients.py"), run.client, url, str(run.calls), str(run.concurrency)]
    with tempfile.TemporaryDirectory() as folder:
        cpu, wall, memory = map(float, subprocess.check_output(line, cwd=folder, text=True).split()[-3:])
    return Timing(1000 * cpu / run.calls, wall, memory)


def interleaved(rounds: Mapping[Run, int], port: str, peers: str) -> dict[Run, Timing]:
    found: dict[Run, list[Timing]] = {run: [] for run in rounds}
    for number in range(ROUNDS):
        for run in (run for run, count in rounds.items() if number < count):
            is_peer = run.client in ("inspect_ai", "pydantic_evals")
            found[run].append(timed(run, port, peers if is_peer else sys.executable))
    return {run: Timing(*map(median, zip(*own, strict=True))) for run, own in found.items()}


def start_up() -> list[float]:
    def seconds(*arguments: str) -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - started

    lines = [["-c", f"import {name}"] for name in ("pandas", "harnesslab", "harnesslab; harnesslab.measure")]
    rounds = [[seconds(*line) for line in [*lines, ["-m", "harnesslab", "--help"]]] for _ in range(ROUNDS)]
    pandas, *others = map(median, zip(*rounds, strict=True))
    return [one / pandas for one in others]


OURS, BARE = Run("harnesslab"), Run("bare_sdk")


def against_sdk(found: Mapping[Run, Timing]) -> dict[str, tuple[float, float]]:
    for run, one in found.items():
        print(f"{run}: {one.cpu:.3f} ms of CPU a call, {one.wall:.2f} s, {one.memory:.0f} MB")
    return {"CPU against the bare SDK": (found[OURS].cpu / found[BARE].cpu, 0.8)}


def misses(figures: Mapping[str, tuple[float, float]]) -> bool:
    for name, (figure, target) in figures.items():
        print(f"{name}: {figure:.3f}, at most {target:.3g}{' MISSED' if figure > target else ''}")
    return any(figure > target for figure, target in figures.values())


def main(port: str, peers: str) -> int:
    if peers == "--sdk":
        return misses(against_sdk(interleaved(dict.fromkeys([OURS, BARE], ROUNDS), port, "")))
    idle = Run("no_model", 20_000, 8)
    slow, wide, wider = (Run("harnesslab", *size, 200) for size in ((2000, 64), (5120, 256), (5120, 512)))
    many, most = Run("harnesslab", 20_000), Run("harnesslab", 200_000)
    rounds = dict.fromkeys([OURS, BARE, slow, wide, wider, idle], ROUNDS) | {many: 1, most: 1}
    rounds |= {Run("pydantic_evals"): ROUNDS, Run("inspect_ai"): 1} if peers else {}
    found = interleaved(rounds, port, peers)
    imported, used, helped = start_up()
    figures = against_sdk(found) | {
        "CPU against Inspect": (
            found[OURS].cpu / found[Run("inspect_ai")].cpu if peers else math.nan,
            1 / 15,
        ),
        "Wall time against the ideal": (found[slow].wall / (math.ceil(2000 / 64) * 0.2), 1.15),
        "Concurrency 512 against 256": (found[wider].wall / found[wide].wall, 1),
        "Change in CPU from 20,000 to 200,000 calls": (abs(found[most].cpu / found[many].cpu - 1), 0.25),
        "MB at 200,000 calls": (found[most].memory, 600),
        "Import against pandas": (imported, 1.3),
        "--help against importing pandas": (helped, 1.3),
    }
    print(f"Milliseconds of CPU a case with no model: {found[idle].cpu:.3f}")
    print(f"Import and first use against pandas: {used:.2f}")
    return misses(figures)


if __name__ == "__main__":
    with subprocess.Popen(
        [sys.executable, HERE / "mock_server.py"], stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        try:
            sys.exit(main(server.stdout.readline().strip(), "".join(sys.argv[1:2])))
        finally:
            server.terminate()
