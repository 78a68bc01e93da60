"""The driver's memory for a model with many features, on the pipes engine."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse, special

from .harness import DRIVER, get_or_create_file, run_command
from .shapes import draw_zipf, write_libsvm

FREQUENT_FIELD_COUNT = 6
RARE_FIELD_COUNT = 20


def write_rows(path: Path, feature_count: int) -> None:
    """Most features occur once, so that few rows give the model its width."""
    random, row_count = np.random.default_rng(0), int(1.11 * feature_count / RARE_FIELD_COUNT)
    size = 5 * row_count
    columns = [draw_zipf(random, 1000, row_count) for _ in range(FREQUENT_FIELD_COUNT)]
    columns += [random.integers(size, size=row_count) for _ in range(RARE_FIELD_COUNT)]
    indices = (np.stack(columns, axis=1) + size * np.arange(len(columns))).ravel()
    x = sparse.csr_array((np.ones(len(indices)), indices, np.arange(0, len(indices) + 1, len(columns))))
    margins = x @ random.normal(0, 0.25, x.shape[1]) - 2
    write_libsvm(path, x, np.where(random.random(row_count) < special.expit(margins), 1.0, -1.0))


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="benchmark.sh wide", description=__doc__)
    parser.add_argument("--features", type=int, default=20_000_000)
    parser.add_argument("--memory", default="1G", help="for the emulator's sort and the tasks")
    options = parser.parse_args(arguments)
    path = get_or_create_file(f"wide-{options.features}.libsvm", partial(write_rows, feature_count=options.features))
    with tempfile.TemporaryDirectory() as temp_directory:
        problem = ["--input", path, "--model", Path(temp_directory) / "model", "--tol", 1e-4]
        result = run_command(DRIVER, "train", *problem, "--engine", "pipes", "--memory", options.memory, "--json")
    summary = result.parse_json()
    print(
        f"{summary['features']} features: {summary['rounds']} rounds, {result.seconds:.0f} s, "
        f"{result.peak_megabytes:.0f} MB, {result.peak_megabytes * 2**20 / summary['features']:.0f} bytes for each"
    )
