"""From CSV, Parquet or JSON lines to a logistic model, against Polars with scikit-learn or glum."""

import json
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import glum
import numpy as np
import polars as pl
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

from .harness import DRIVER, create_parser, get_or_create_file, report_ratio, run_command, time_call
from .logistic_peers import GAP, find_min_iterations
from .shapes import Floats, Shape, draw_zipf, round_significant

LEVELS = [2, 3, 7, 12, 24, 50, 200, 500, 1_000, 3_000, 10_000, 30_000]

Matrix: TypeAlias = Floats | sparse.csr_array


@dataclass
class Format:
    write: Callable[[pl.DataFrame, Path], object]
    read: Callable[[Path], pl.DataFrame]
    target_ratio: float


FORMATS = {
    "csv": Format(pl.DataFrame.write_csv, pl.read_csv, 2),
    "parquet": Format(pl.DataFrame.write_parquet, pl.read_parquet, 3),
    "jsonl": Format(pl.DataFrame.write_ndjson, pl.read_ndjson, 2),
    "csv.zst": Format(lambda table, path: table.write_csv(path, compression="zstd"), pl.read_csv, 2),
}


def write_numbers(path: Path, scale: float) -> None:
    x, y = Shape("dense", scale).rows
    table = pl.DataFrame(x.toarray(), schema=[f"x{column}" for column in range(x.shape[1])])
    table.insert_column(0, pl.Series("y", (y > 0).astype(np.int8))).write_csv(path)


def write_narrow(path: Path, scale: float) -> None:
    random, rows = np.random.default_rng(7), int(700_000 * scale)
    normals, counts = np.round(random.normal(size=(rows, 10)), 3), random.poisson(3, (rows, 5))
    x = np.hstack([normals, counts])
    margins = (x - x.mean(axis=0)) @ random.normal(0, 0.3, x.shape[1])
    labels = (random.random(rows) < special.expit(margins)).astype(np.int8)
    columns = {f"x{index}": values for index, values in enumerate([*normals.T, *counts.T])}
    pl.DataFrame({"y": labels, **columns}).write_csv(path)


def write_mixed(path: Path, scale: float) -> None:
    random, rows = np.random.default_rng(0), int(500_000 * scale)
    margins, columns = np.full(rows, -1.0), []
    for index in range(8):
        values = random.normal(size=rows)
        margins += values * random.normal(0, 0.3)
        columns.append(pl.Series(f"x{index}", round_significant(values, 5)))
    for index, levels in enumerate(LEVELS):
        codes = draw_zipf(random, levels, rows)
        margins += random.normal(0, 0.3, levels)[codes]
        columns.append(pl.Series(f"c{index}", np.array([f"item-{code:x}" for code in range(levels)])[codes]))
    labels = pl.Series("y", (random.random(rows) < special.expit(margins)).astype(np.int8))
    pl.DataFrame([labels, *columns]).write_csv(path)


TABLES = {"numbers": write_numbers, "narrow": write_narrow, "mixed": write_mixed}


def read_design_matrix(path: Path, file_format: Format) -> tuple[Matrix, Floats, list[str]]:
    """The design matrix straight from Polars' codes, which is faster than scikit-learn's encoder."""
    table = file_format.read(path)
    y = table.drop_in_place("y").to_numpy().astype(np.float64)
    numbers, texts = table.select(pl.selectors.numeric()), table.select(pl.selectors.string())
    names = numbers.columns
    if texts.width == 0:
        return numbers.to_numpy(order="c"), y, names
    indices = [np.full(len(y), column, dtype=np.int32) for column in range(numbers.width)]
    for text in texts:
        levels = text.unique().sort()
        indices.append(text.cast(pl.Enum(levels)).to_physical().to_numpy().astype(np.int32) + len(names))
        names += [f"{text.name}={level}" for level in levels]
    values = np.hstack([numbers.to_numpy(order="c"), np.ones(texts.shape)])
    starts = np.arange(0, values.size + 1, table.width, dtype=np.int32)
    return sparse.csr_array((values.ravel(), np.stack(indices, axis=1).ravel(), starts)), y, names


def create_peer_fits(x: Matrix, y: Floats) -> dict[str, Callable[[int], Floats]]:
    """Each fit takes an iteration limit, and returns the weights with the intercept last."""
    warnings.simplefilter("ignore")

    def fit_sklearn(solver: str, iterations: int) -> Floats:
        model = LogisticRegression(solver=solver, tol=1e-12, max_iter=iterations).fit(x, y)
        return np.append(model.coef_[0], model.intercept_)

    def fit_irls(iterations: int) -> Floats:
        model = glum.GeneralizedLinearRegressor(family="binomial", alpha=1 / len(y), l1_ratio=0, max_iter=iterations)
        return np.append(model.fit(x, y).coef_, model.intercept_)

    # The methods that factor the Hessian need minutes for tens of thousands of levels.
    if x.shape[1] < 1000:
        return {"newton-cholesky": partial(fit_sklearn, "newton-cholesky"), "glum": fit_irls}
    return {solver: partial(fit_sklearn, solver) for solver in ["newton-cg", "lbfgs"]}


def run_comparison(csv_path: Path, suffix: str, model: Path, prepare_only: bool) -> None:
    file_format = FORMATS[suffix]
    path = get_or_create_file(f"{csv_path.stem}.{suffix}", lambda file: file_format.write(pl.read_csv(csv_path), file))
    read_seconds, (x, y, names) = min(
        (time_call(partial(read_design_matrix, path, file_format)) for _ in range(2)), key=lambda result: result[0]
    )

    def fit_shardfit(tolerance: float, repeats: int) -> tuple[float, Floats]:
        command = ["train", "--input", path, "--label", "y", "--model", model, "--tol", tolerance, "--quiet"]
        seconds = run_command(DRIVER, *command, repeats=repeats).seconds
        weights = run_command(DRIVER, "show", "--model", model, "--json").parse_json()["weights"]
        return seconds, np.array([weights[name] for name in [*names, "(intercept)"]])

    def compute_objective(weights: Floats) -> float:
        margins = x @ weights[:-1] + weights[-1]
        return float(weights[:-1] @ weights[:-1] / 2 + np.logaddexp(0, (1 - 2 * y) * margins).sum())

    def find_settings(file: Path) -> None:
        optimum = compute_objective(fit_shardfit(1e-10, 1)[1])
        iteration_limits = {
            name: find_min_iterations(fit, lambda w: compute_objective(w) / optimum - 1, 5)
            for name, fit in fits.items()
        }
        file.write_text(json.dumps([optimum, {name: limit for name, limit in iteration_limits.items() if limit}]))

    fits = create_peer_fits(x, y)
    optimum, iteration_limits = json.loads(get_or_create_file(f"{csv_path.stem}.settings", find_settings).read_text())
    if prepare_only:
        return
    results = {name: time_call(partial(fits[name], limit)) for name, limit in iteration_limits.items()}
    fastest = min(results, key=lambda name: results[name][0])
    results["shardfit"] = fit_shardfit(GAP, 3)
    for name, (seconds, weights) in results.items():
        gap = compute_objective(weights) / optimum - 1
        print(f"{path.name}: {name} took {seconds:.2f} s, to a gap of {gap:.1e}")
        if not -1e-6 <= gap <= 1.1 * GAP:
            raise RuntimeError(f"{name} ended at a gap of {gap}")
    report_ratio(
        f"{path.name}: file to model",
        results["shardfit"][0],
        f"Polars + {fastest}",
        read_seconds + results[fastest][0],
        file_format.target_ratio,
    )


def main(arguments: list[str]) -> None:
    parser = create_parser("tables", __doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temp_directory:
        for name in options.tables:
            path = get_or_create_file(f"{name}-{options.scale:g}.csv", partial(TABLES[name], scale=options.scale))
            for suffix in options.formats:
                run_comparison(path, suffix, Path(temp_directory) / "model", options.prepare)
