"""Timing whole processes, and printing ratios."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

PROJECT = Path(__file__).resolve().parents[2]
DRIVER = PROJECT / "target" / "release" / "driver"
DATA_DIRECTORY = Path(os.environ.get("SHARDFIT_BENCH_DIR", PROJECT / "target" / "benchmarks"))
CORES = len(os.sched_getaffinity(0))

T = TypeVar("T")


@dataclass
class RunResult:
    seconds: float
    peak_megabytes: float
    stdout: str
    cpu_seconds: float

    def parse_json(self) -> Any:
        return json.loads(self.stdout)


def create_parser(suite: str, description: str | None) -> argparse.ArgumentParser:
    """Has the options of a suite that generates tables and searches for the peers' settings."""
    parser = argparse.ArgumentParser(prog=f"benchmark.sh {suite}", description=description)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--prepare", action="store_true", help="only generate the data and find the peers' settings")
    return parser


def run_command(*command: object, repeats: int = 1) -> RunResult:
    """Returns the fastest of `repeats` runs. GNU time measures memory, since a child of this
    process would inherit its peak."""
    runs = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as usage:
            arguments = ["time", "-f", "%M %U %S", "-o", usage.name, *map(str, command)]
            started = time.perf_counter()
            process = subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True)
            seconds = time.perf_counter() - started
            kilobytes, user_seconds, system_seconds = map(float, usage.read().split())
            runs.append(RunResult(seconds, kilobytes / 1024, process.stdout, user_seconds + system_seconds))
    return min(runs, key=lambda result: result.seconds)


def time_call(action: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result


def get_or_create_file(name: str, write: Callable[[Path], object]) -> Path:
    """Returns the path of the cached file `name`, which `write` creates if it is missing."""
    path = DATA_DIRECTORY / name
    if not path.exists():
        DATA_DIRECTORY.mkdir(parents=True, exist_ok=True)
        partial_path = path.with_name(f"partial-{os.getpid()}-{name}")
        write(partial_path)
        partial_path.rename(path)
    return path


def report_ratio(case: str, our_value: float, peer: str, peer_value: float, target: float, unit: str = "s") -> None:
    """Prints `peer_value / our_value`, and whether that ratio meets `target`."""
    ratio = peer_value / our_value
    status = "met" if ratio >= target else "MISSED"
    print(
        f"{case:<34}{our_value:>9.3f} {unit:<3}{peer:<34}{peer_value:>9.3f} {unit:<3}"
        f"{ratio:>6.1f}x  (target {target:.3g}x: {status})",
        flush=True,
    )
