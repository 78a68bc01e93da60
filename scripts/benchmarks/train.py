"""Logistic regression, from a LIBSVM file to a model and to predictions."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from . import shapes
from .harness import DRIVER, get_or_create_file, report_ratio, run_command
from .logistic_peers import DUAL, GAP, NEWTON, Peers
from .shapes import Floats, Shape

# From file to model, over LIBLINEAR.
TARGETS = {"clicks": 18, "text": 10, "dense": 20}


def build_train_command(shape: Shape, c: float, model: Path, tolerance: float) -> list[object]:
    problem = ["--input", shape.libsvm, "-c", c, "--no-intercept", "--tol", tolerance]
    return [DRIVER, "train", *problem, "--model", model, "--json", "--quiet"]


def read_weights(model: Path, shape: Shape) -> Floats:
    table = np.loadtxt(run_command(DRIVER, "show", "--model", model, "--format", "tsv").stdout.splitlines())
    weights = np.zeros(shape.rows[0].shape[1])
    weights[table[:, 0].astype(int) - 1] = table[:, 1]
    return weights


def find_optimum(shape: Shape, c: float) -> float:
    """Returns the objective, computed here, of a fit at --tol 1e-10. No peer may end below it."""

    def write(path: Path) -> None:
        run_command(*build_train_command(shape, c, path, 1e-10))
        path.write_text(json.dumps(shape.compute_objective(read_weights(path, shape), c)))

    return float(get_or_create_file(f"{shape.name}-c{c:g}.optimum", write).read_text())


def run_comparison(shape: Shape, c: float, peers: Peers, temp_directory: Path) -> None:
    our_model, peer_model, predictions = (
        temp_directory / "ours",
        temp_directory / "theirs",
        temp_directory / "predictions",
    )
    trained = run_command(*build_train_command(shape, c, our_model, GAP), repeats=3)
    gap = peers.compute_gap(read_weights(our_model, shape))
    if gap > GAP:
        raise RuntimeError(f"shardfit ended at a gap of {gap}")
    # With so loose a tolerance, LIBLINEAR only reads the rows, sets up and writes a model.
    read_result = run_command("liblinear-train", "-q", "-s", 0, "-e", 1e9, shape.libsvm, peer_model)
    solve_seconds = peers.time_solvers()
    fastest = min(solve_seconds, key=solve_seconds.__getitem__)
    best = min(solve_seconds.keys() & {NEWTON, DUAL}, key=solve_seconds.__getitem__)
    print(
        f"{shape.name}, C = {c:g}: our gap is {gap:.1e}; peers' solves:",
        {k: round(s, 2) for k, s in solve_seconds.items()},
    )
    peer_seconds = read_result.seconds + solve_seconds[best]
    report_ratio(f"{shape.kind}: file to model", trained.seconds, f"read + {best}", peer_seconds, TARGETS[shape.kind])
    report_ratio(f"{shape.kind}: solve", trained.parse_json()["solve_seconds"], fastest, solve_seconds[fastest], 4)
    report_ratio(
        f"{shape.kind}: peak memory", trained.peak_megabytes, "LIBLINEAR", read_result.peak_megabytes, 4 / 3, "MB"
    )

    # LIBLINEAR predicts with our weights, so that it has as many digits to read and print.
    peer_model.write_text(run_command(DRIVER, "show", "--model", our_model, "--format", "liblinear").stdout)
    predicted = run_command(
        DRIVER, "predict", "--model", our_model, "--input", shape.libsvm, "--output", predictions, repeats=3
    )
    peer = run_command("liblinear-predict", "-q", "-b", 1, shape.libsvm, peer_model, predictions)
    report_ratio(f"{shape.kind}: predict", predicted.seconds, "LIBLINEAR predict -b 1", peer.seconds, 8)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="benchmark.sh train", description=__doc__)
    shapes.add_options(parser, list(shapes.GENERATORS))
    parser.add_argument("--prepare", action="store_true", help="only generate the data and find the peers' settings")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temp_directory:
        for shape in shapes.list_selected_shapes(options):
            peers = Peers(shape, options.c, find_optimum(shape, options.c))
            if not options.prepare:
                run_comparison(shape, options.c, peers, Path(temp_directory))
        small = Shape("clicks", scale=0.001).libsvm
        fastest_run = run_command(
            DRIVER, "train", "--input", small, "--model", Path(temp_directory) / "small", "--quiet", repeats=5
        )
        print(f"2,000 rows of clicks, file to model: {fastest_run.seconds * 1000:.0f} ms (target: under 50)")
