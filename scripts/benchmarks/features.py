"""Feature specs: degree 2 against scikit-learn with LIBLINEAR, and hashed crosses against Vowpal Wabbit."""

from . import crosses, degree_two
from .harness import create_parser

CASES = {"degree-2": degree_two.run_comparison, "crosses": crosses.run_comparison}


def main(arguments: list[str]) -> None:
    parser = create_parser("features", __doc__)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    for case in options.cases:
        CASES[case](options.scale, options.seed, options.prepare)
