"""Each command on one thread, on two and on many: its serial fraction, CPU time and memory."""

import argparse
import shlex
import tempfile
from pathlib import Path

from . import paths, scale
from .harness import DRIVER, RunResult, run_command
from .shapes import Shape

TRAIN = "--no-intercept --tol 1e-4 --model {temp_directory}/model"
COMMANDS = {
    "train clicks": f"train --input {{clicks}} {TRAIN}",
    "train text": f"train --input {{text}} {TRAIN}",
    "train dense": f"train --input {{dense}} {TRAIN}",
    "train lasso": f"train --input {{text}} --l1-ratio 1 {TRAIN}",
    "train trees": "train --input {dense} --learner trees --trees 30 --model {temp_directory}/model",
    "predict": "predict --input {clicks} --model {clicks_model} --output /dev/null",
    "eval": "eval --input {clicks} --model {clicks_model}",
    "rank": "rank --input {edges} --output /dev/null",
    "count": "count --input {queries} --top 100",
    **{name: paths.COMMANDS[name] for name in ["tune", "features", "ctr fit", "matrix sum", "matrix multiply"]},
}


def generate_inputs() -> dict[str, Path]:
    return paths.generate_inputs(2_000_000) | {
        **{kind: Shape(kind).libsvm for kind in ["clicks", "text", "dense"]},
        "clicks_model": scale.train_clicks_model(),
        "edges": scale.generate_edges(1)[0],
        "queries": scale.generate_queries(1)[0],
    }


def format_row(name: str, one: RunResult, two: RunResult, many: RunResult) -> str:
    """By Amdahl's law, two threads take s + (1 - s) / 2 of the time of one, for a serial fraction s."""
    speedup = one.seconds / two.seconds
    return (
        f"{name:<18}{two.seconds:>9.2f}{speedup:>9.2f}{max(0, 2 / speedup - 1):>9.0%}"
        f"{two.cpu_seconds:>9.2f}{many.cpu_seconds / two.cpu_seconds:>9.2f}"
        f"{two.peak_megabytes:>9.0f}{many.peak_megabytes / two.peak_megabytes:>9.2f}"
    )


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="benchmark.sh threads", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--many", type=int, default=64, help="the largest number of threads")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--prepare", action="store_true", help="only generate the data")
    options = parser.parse_args(arguments)
    inputs = generate_inputs()
    if options.prepare:
        return
    print(f"Targets: a speedup of 1.8; with {options.many} threads, at most 2x the CPU time and 1.5x the memory of 2.")
    headings = ["2: s", "speedup", "serial", "2: CPU s", f"{options.many}: x", "2: MB", f"{options.many}: x"]
    print(" " * 18 + "".join(f"{heading:>9}" for heading in headings))
    with tempfile.TemporaryDirectory() as temp_directory:
        (Path(temp_directory) / "spec.toml").write_text(paths.SPEC)
        files = {name: shlex.quote(str(path)) for name, path in (inputs | {"temp_directory": temp_directory}).items()}
        for name in options.cases:
            command = [DRIVER, *shlex.split(COMMANDS[name].format(**files)), "--quiet", "--threads"]
            one, two, many = (run_command(*command, count, repeats=options.repeats) for count in [1, 2, options.many])
            print(format_row(name, one, two, many), flush=True)
