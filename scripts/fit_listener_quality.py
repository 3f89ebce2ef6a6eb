"""Fit the composites in configs/objectives to listening tests, and print the held-out figures.

    python scripts/fit_listener_quality.py A/ratings.csv B/ratings.csv C/ratings.csv

A candidate is a set of measures and an amount of shrinkage towards equal weights. The candidate
with the highest mean Pearson, with one listening test left out at a time, is fitted to all tests.
The figures for a held-out test repeat both the choice and the fit on the other tests only.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import optenh
from optenh.config.base import map_leaves
from optenh.config.yaml_io import dump_yaml
from optenh.measures import MEASURES
from optenh.stats.correlation import compute_pearson
from optenh.validation.arrays import RatingArrays
from optenh.validation.composite import Dataset, compute_score_stds, fit_weights, round_float
from optenh.validation.selection_metrics import GroupSelections

type Tests = Mapping[str, RatingArrays]
type Weights = dict[str, float]  # Of scores that are negated where lower is better.

# Every candidate of a composite has these measures, and at most one of OPTIONAL_MEASURES.
REQUIRED_MEASURES = {
    "listener_quality": ("pesq", "distill_mos"),
    "listener_quality_without_pesq": ("distill_mos",),
}
# All are fast and have a reference. SRMR is absent because a search exploits it.
OPTIONAL_MEASURES = (
    *("stoi", "estoi", "ncm", "csii_mid"),
    *("llr", "cepstral_distance", "fwsegsnr", "si_sdr"),
)
SINGLE_MEASURES = ("pesq", "distill_mos")
SHRINKAGES = (0.5, 1.0)
MIN_TEST_COUNT = 3  # One to hold out, and two to choose with.
MOS_RANGE = (1, 5)
HEADER = """\
# Predicted overall quality, from 1 to 5. It needs the extra distillmos{licence}.
# Written by scripts/fit_listener_quality.py. docs/validation.md has the method, the limits and the
# credits for the ratings. The figures for a test come from a choice and a fit without that test.
"""


class Candidate(NamedTuple):
    """Measures, and the fraction by which their standardised weights move towards their mean."""

    measure_names: tuple[str, ...]
    shrinkage: float

    def fit_weights(self, tests: Tests) -> Weights:
        """Return the shrunk weights of a non-negative ridge regression on `tests`."""
        datasets = [
            Dataset(np.column_stack([test.scores[n] for n in self.measure_names]), test.ratings)
            for test in tests.values()
        ]
        stds = compute_score_stds(datasets)
        coefficients = fit_weights(datasets) * stds
        fractions = coefficients / (coefficients.sum() or 1)
        fractions = (1 - self.shrinkage) * fractions + self.shrinkage / len(fractions)
        return dict(zip(self.measure_names, (fractions / stds).tolist(), strict=True))


def list_candidates(required_names: Sequence[str]) -> list[Candidate]:
    """Return the candidates that have `required_names`, and at least one intrusive measure."""
    name_sets = [tuple(required_names), *((*required_names, name) for name in OPTIONAL_MEASURES)]
    return [
        Candidate(names, shrinkage)
        for names in name_sets
        for shrinkage in SHRINKAGES
        if any(MEASURES[name].needs_reference for name in names)
    ]


def exclude_test(tests: Tests, excluded_name: str) -> Tests:
    return {name: test for name, test in tests.items() if name != excluded_name}


def evaluate_weights(weights: Weights, test: RatingArrays) -> dict[str, float]:
    """Return the Pearson correlation and the pair agreement of a weighted sum in `test`."""
    scores = np.sum([weight * test.scores[name] for name, weight in weights.items()], axis=0)
    selections = GroupSelections.from_scores(scores, test.ratings, test.inputs)
    return {
        "pearson": float(compute_pearson(scores, test.ratings)),
        "pair_agreement": selections.compute_metrics().pair_agreement,
    }


def select_and_fit(candidates: Sequence[Candidate], tests: Tests) -> Weights:
    """Choose a candidate by leaving out one of `tests` at a time, and fit it to all of them."""

    def compute_total_pearson(candidate: Candidate) -> float:
        return sum(
            evaluate_weights(candidate.fit_weights(exclude_test(tests, name)), test)["pearson"]
            for name, test in tests.items()
        )

    return max(candidates, key=compute_total_pearson).fit_weights(tests)


def evaluate_held_out(candidates: Sequence[Candidate], tests: Tests) -> dict[str, dict[str, Any]]:
    """Return the figures for each test, from a choice and a fit on the other tests."""
    results = {}
    for name, test in tests.items():
        weights = select_and_fit(candidates, exclude_test(tests, name))
        results[name] = {
            "files": len(test.ratings),
            "measures": "+".join(weights),
            **evaluate_weights(weights, test),
        }
    return results


def scale_to_mos(weights: Weights) -> dict[str, Any]:
    """Return a composite's settings, such that the measures' ranges add up to `MOS_RANGE`.

    Its margin is the loss if every measure loses its own margin.
    """
    terms = [(MEASURES[name], weight) for name, weight in weights.items()]
    lowest, highest = sum(
        weight * np.sort(measure.direction * np.array(measure.range)) for measure, weight in terms
    )
    slope = float((MOS_RANGE[1] - MOS_RANGE[0]) / (highest - lowest))
    return {
        "weights": {measure.name: measure.direction * slope * weight for measure, weight in terms},
        "offset": float(MOS_RANGE[0] - slope * lowest),
        "margin": round(slope * sum(weight * measure.margin for measure, weight in terms), 2),
    }


def load_tests(ratings_paths: Sequence[Path]) -> Tests:
    """Score the rated audio, and return each test by the name of its directory."""
    tests = {}
    for path in ratings_paths:
        validation = optenh.validate(path, [*SINGLE_MEASURES, *OPTIONAL_MEASURES], "quality")
        if validation.scoring_errors:
            raise SystemExit(f"{path}: some files have no score: {validation.scoring_errors}")
        tests[path.resolve().parent.name] = validation.main_analyses[0].arrays
    return tests


def print_row(label: str, results: Sequence[Mapping[str, Any]]) -> None:
    cells = [f"{result['pearson']:.3f}, {result['pair_agreement']:.3f}" for result in results]
    mean_pearson = np.mean([result["pearson"] for result in results])
    print(f"| {label} | {' | '.join(cells)} | {mean_pearson:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ratings", nargs="+", type=Path, help="each in its own directory")
    parser.add_argument("--out", type=Path, help="write the composites to this directory")
    arguments = parser.parse_args()
    if len({path.resolve().parent.name for path in arguments.ratings}) < MIN_TEST_COUNT:
        parser.error(f"expected at least {MIN_TEST_COUNT} listening tests")
    tests = load_tests(arguments.ratings)

    print(f"| Pearson, pair agreement | {' | '.join(tests)} | mean Pearson |")
    for name in SINGLE_MEASURES:
        print_row(name, [evaluate_weights({name: 1}, test) for test in tests.values()])
    for name, required_names in REQUIRED_MEASURES.items():
        candidates = list_candidates(required_names)
        held_out = evaluate_held_out(candidates, tests)
        print_row(name, list(held_out.values()))
        if arguments.out:
            settings = scale_to_mos(select_and_fit(candidates, tests))
            config = {"name": name, **settings, "about": {"scale": "quality", "tests": held_out}}
            licence = " and a PESQ licence" if "pesq" in settings["weights"] else ""
            text = HEADER.format(licence=licence) + dump_yaml(map_leaves(round_float, config))
            (arguments.out / f"{name}.yaml").write_text(text)


if __name__ == "__main__":
    main()
