"""The jobs, CPU time and shuffled bytes of `auto`, on the pipes engine."""

import argparse
import itertools
import json
import math
import shlex
import tempfile
from pathlib import Path

import numpy as np

from . import shapes
from .harness import get_or_create_file, run_command
from .shapes import Shape
from .train import build_train_command


def write_reordered(shape: Shape, order: str) -> Path:
    """Sorted by label, or by time: features then first appear one after another, as ads do."""
    if order == "random":
        return shape.libsvm

    def write(path: Path) -> None:
        x, y = shape.rows
        key = y if order == "label" else np.minimum.reduceat(x.indices, x.indptr[:-1])
        rows = np.argsort(key, kind="stable")
        shapes.write_libsvm(path, x[rows], y[rows])

    return get_or_create_file(f"{shape.name}-by-{order}.libsvm", write)


def run_shape(shape: Shape, options: argparse.Namespace, model: Path) -> None:
    def build_command(tolerance: float) -> list[object]:
        return [*build_train_command(shape, options.c, model, tolerance), *options.train_options]

    def write_optimum(path: Path) -> None:
        path.write_text(json.dumps(run_command(*build_command(options.tol / 100)).parse_json()["objective"]))

    name = f"{shape.name}-c{options.c:g}{''.join(options.train_options)}-{options.tol:g}.objective"
    optimum = float(get_or_create_file(name, write_optimum).read_text())
    local = run_command(*build_command(options.tol))
    for shards, order, driver in itertools.product(options.shards, options.orders, [None, *options.baselines]):
        command, path = build_command(options.tol), write_reordered(shape, order)
        command[0], command[command.index(shape.libsvm)] = driver or command[0], path
        result = run_command(*command, "--engine", "pipes", "--shards", shards)
        summary = result.parse_json()
        gaps = [math.inf if value is None else value / optimum - 1 for value in summary["history"]]
        reached = [next((n for n, gap in enumerate(gaps, 1) if gap <= target), None) for target in (1e-4, 1e-6)]
        print(
            f"{shape.name}, {shards} shards, {order} order{f', {driver}' if driver else ''}: "
            f"1e-4 after {reached[0]} rounds, 1e-6 after {reached[1]}; "
            f"stopped after {summary['rounds']} at a gap of {gaps[-1]:.1e}; "
            f"{summary['shuffled_bytes'] / 1e6:.0f} MB shuffled for {path.stat().st_size / 1e6:.0f} MB; "
            f"{result.seconds:.2f} s, {result.cpu_seconds:.1f} s of CPU, "
            f"{result.cpu_seconds / local.cpu_seconds:.1f}x that of threads; {result.peak_megabytes:.0f} MB at most",
            flush=True,
        )


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="benchmark.sh rounds", description=__doc__)
    shapes.add_options(parser, ["clicks", "text"])
    parser.add_argument("--shards", type=int, nargs="+", default=[8])
    parser.add_argument("--orders", nargs="+", choices=["random", "label", "time"], default=["random"])
    parser.add_argument("--tol", type=float, default=1e-4)
    parser.add_argument("--train-options", type=shlex.split, default=[], help="such as '--loss hinge'")
    parser.add_argument("--baselines", nargs="+", default=[], metavar="DRIVER", help="other builds to run too")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temp_directory:
        for shape in shapes.list_selected_shapes(options):
            run_shape(shape, options, Path(temp_directory) / "model")
