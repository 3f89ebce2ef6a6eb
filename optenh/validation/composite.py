"""Fitting a composite measure: a weighted sum of measures that predicts the ratings.

All listening tests share the weights, which come from non-negative ridge regression. Each test
has its own linear mapping from the weighted sum to its ratings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from optenh.config.base import map_leaves
from optenh.errors import InputError
from optenh.measures import Direction
from optenh.measures.registry import list_measure_names
from optenh.stats.cross_validation import ScoreProvider, cross_validate, predict_out_of_fold
from optenh.stats.intervals import Interval, Jackknife
from optenh.stats.mapping import fit_linear
from optenh.validation.analysis import HELD_OUT_FITTERS, UNDEFINED_CORRELATION_RANK, ScaleAnalysis
from optenh.validation.recommendation import MIN_PEARSON

RIDGE_PENALTY = 0.05  # Fixed, so that no hyperparameter is selected on held-out files.
MIN_WEIGHT_FRACTION = 0.05  # A smaller term costs computation time and adds no accuracy.
MIN_FILE_COUNT = 10
MARGIN_IN_STDS = 0.1  # The non-inferiority margin, in standard deviations of the ratings.
SIGNIFICANT_DIGITS = 4
DECISION_METRIC = "new_systems_pearson"


@dataclass(frozen=True, kw_only=True)
class CompositeEvaluation:
    """The performance of a composite in one listening test.

    Attributes:
        file_count: The number of rated files.
        slope: The slope of the line from the composite's score to this test's ratings.
        offset: The offset of that line.
        metrics: The composite's cross-validated metrics.
        best_measure_name: The single measure with the highest `DECISION_METRIC`.
        best_measure_metrics: That measure's cross-validated metrics.
        gain_interval: The interval of the composite's `DECISION_METRIC` minus that measure's.
    """

    file_count: int
    slope: float
    offset: float
    metrics: dict[str, float]
    best_measure_name: str
    best_measure_metrics: dict[str, float]
    gain_interval: Interval

    @property
    def supports_composite(self) -> bool:
        """Whether, on held-out systems, it beats every measure and reaches `MIN_PEARSON`."""
        pearson = self.metrics[DECISION_METRIC]
        return pearson > self.best_measure_metrics[DECISION_METRIC] and pearson >= MIN_PEARSON

    def format_comparison(self) -> str:
        """Return the comparison with the best single measure, as sentences."""
        pearson = self.metrics[DECISION_METRIC]
        best_pearson = self.best_measure_metrics[DECISION_METRIC]
        low, high = self.gain_interval
        text = (
            f"On held-out systems its Pearson is {pearson:.3f}, against {best_pearson:.3f} for "
            f"{self.best_measure_name}"
        )
        if np.isfinite(low):
            text += f" (95 % interval of the difference {low:+.3f} to {high:+.3f})"
        if pearson < MIN_PEARSON:
            return f"{text}. It must reach {MIN_PEARSON}."
        if self.supports_composite and not low > 0:
            return f"{text}. That advantage may be due to chance."
        return f"{text}."

    def to_dict(self) -> dict[str, Any]:
        """Return an entry of `about.tests` in the composite's YAML file."""
        return {
            "files": self.file_count,
            "line": {"slope": self.slope, "offset": self.offset},
            **self.metrics,
            "best_single": {"measure": self.best_measure_name, **self.best_measure_metrics},
            "gain_interval": self.gain_interval._asdict(),
        }


@dataclass(frozen=True, kw_only=True)
class CompositeFit:
    """A fitted composite, whose scores are in the units of the first test's ratings.

    Attributes:
        scale: The name of the rating scale.
        weights: The non-zero weights by measure name. They are negative where lower is better.
        offset: The constant term.
        margin: The non-inferiority margin of the composite as a measure.
        evaluations: The performance in each listening test, by name.
    """

    scale: str
    weights: dict[str, float]
    offset: float
    margin: float
    evaluations: dict[str, CompositeEvaluation]

    @property
    def is_recommended(self) -> bool:
        """Whether every listening test supports the composite."""
        return all(evaluation.supports_composite for evaluation in self.evaluations.values())

    @property
    def recommendation(self) -> str:
        """The recommendation and its evidence, as text."""
        comparisons = []
        for test, evaluation in self.evaluations.items():
            if np.isnan(evaluation.metrics[DECISION_METRIC]):
                return (
                    "The composite is not recommended: there are too few systems to hold any out."
                )
            prefix = f"{test}: " if len(self.evaluations) > 1 else ""
            comparisons.append(prefix + evaluation.format_comparison())
        verdict = "recommended" if self.is_recommended else "not recommended"
        return f"The composite for {self.scale} is {verdict}. {' '.join(comparisons)}"

    def to_dict(self, name: str) -> dict[str, Any]:
        """Return the configuration of a composite measure called `name`, with rounded numbers."""
        tests = {test: evaluation.to_dict() for test, evaluation in self.evaluations.items()}
        config = {
            "name": name,
            "weights": self.weights,
            "offset": self.offset,
            "margin": self.margin,
            "about": {"scale": self.scale, "recommended": self.is_recommended, "tests": tests},
        }
        return map_leaves(round_float, config)


class Dataset(NamedTuple):
    """One test's scores, shape (files, measures), and ratings, shape (files,)."""

    scores: np.ndarray
    ratings: np.ndarray

    def select_rows(self, mask: np.ndarray) -> Dataset:
        return Dataset(self.scores[mask], self.ratings[mask])

    def drop_incomplete_rows(self) -> Dataset:
        return self.select_rows(np.isfinite(self.scores).all(axis=1))


def fit_composite(
    analyses: Sequence[ScaleAnalysis], directions: Mapping[str, Direction]
) -> CompositeFit:
    """Fit a composite of the measures in `directions` and cross-validate it.

    Args:
        analyses: One for each listening test, all on the same scale.
        directions: Whether higher or lower is better, by measure name.
    """
    datasets = [
        Dataset(np.column_stack(list(analysis.arrays.scores.values())), analysis.arrays.ratings)
        for analysis in analyses
    ]
    _check_fit_inputs(analyses, datasets, list(directions))
    weights = fit_weights(datasets)
    if not weights.any():
        raise InputError(
            "cannot fit a composite: no measure correlates positively with the ratings"
        )

    slope, offset = _fit_line(datasets[0], weights)
    evaluations = {}
    for index, analysis in enumerate(analyses):
        test_slope, test_offset = _fit_line(datasets[index], weights)
        relative_slope = test_slope / (slope or np.nan)
        get_scores = partial(_fit_fold_scores, datasets, index)
        metrics = cross_validate(get_scores, analysis.arrays.ratings, analysis.arrays.groupings)
        best_name = analysis.table[DECISION_METRIC].fillna(UNDEFINED_CORRELATION_RANK).idxmax()
        evaluations[analysis.ratings.test] = CompositeEvaluation(
            file_count=analysis.counts.files,
            slope=relative_slope,
            offset=test_offset - relative_slope * offset,
            metrics=metrics,
            best_measure_name=best_name,
            best_measure_metrics=analysis.table.loc[best_name, list(metrics)].to_dict(),
            gain_interval=_compute_gain_interval(analysis, get_scores, best_name),
        )
    return CompositeFit(
        scale=analyses[0].ratings.scale,
        weights={
            name: direction * (slope or 1) * weight
            for (name, direction), weight in zip(directions.items(), weights, strict=True)
            if weight
        },
        offset=offset,
        margin=MARGIN_IN_STDS * datasets[0].ratings.std(),
        evaluations=evaluations,
    )


def _check_fit_inputs(
    analyses: Sequence[ScaleAnalysis], datasets: Sequence[Dataset], measure_names: Sequence[str]
) -> None:
    for name in measure_names:
        if name not in list_measure_names():
            raise InputError(
                f"cannot fit a composite with {name}: expected a built-in measure or a plug-in. "
                "Omit it from the measures when fitting"
            )
    for analysis, dataset in zip(analyses, datasets, strict=True):
        complete_count = len(dataset.drop_incomplete_rows().ratings)
        if complete_count < MIN_FILE_COUNT:
            raise InputError(
                f"{analysis.ratings.title} has {complete_count} files with all scores; a "
                f"composite requires at least {MIN_FILE_COUNT}"
            )


def fit_weights(datasets: Sequence[Dataset]) -> np.ndarray:
    """Return non-negative weights, shape (measures,), with backward elimination of small terms."""
    weights = np.zeros(datasets[0].scores.shape[1])
    datasets = [dataset.drop_incomplete_rows() for dataset in datasets]
    datasets = [dataset for dataset in datasets if len(dataset.ratings) and dataset.ratings.std()]
    if not datasets:
        return weights

    design_matrix, targets = _stack_datasets(datasets)
    score_stds = compute_score_stds(datasets)
    is_active = score_stds > 0
    while is_active.any():
        coefficients = _solve_nonnegative_ridge(
            design_matrix[:, is_active] / score_stds[is_active], targets
        )
        if coefficients.min() >= MIN_WEIGHT_FRACTION * coefficients.sum():
            weights[is_active] = coefficients / score_stds[is_active]
            break
        is_active[np.flatnonzero(is_active)[coefficients.argmin()]] = False
    return weights


def compute_score_stds(datasets: Sequence[Dataset]) -> np.ndarray:
    """Return each measure's pooled within-test standard deviation, shape (measures,)."""
    return np.sqrt(np.mean([dataset.scores.var(axis=0) for dataset in datasets], axis=0))


def _stack_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """Stack centred scores and standardised ratings, scaled to give each test equal weight."""
    score_blocks = []
    rating_blocks = []
    for scores, ratings in datasets:
        norm = np.sqrt(len(ratings) * len(datasets))
        score_blocks.append((scores - scores.mean(axis=0)) / norm)
        rating_blocks.append((ratings - ratings.mean()) / ratings.std() / norm)
    return Dataset(np.vstack(score_blocks), np.concatenate(rating_blocks))


def _solve_nonnegative_ridge(design_matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    term_count = design_matrix.shape[1]
    q, r = np.linalg.qr(design_matrix)
    penalty_rows = np.sqrt(RIDGE_PENALTY) * np.eye(term_count)
    coefficients, _ = nnls(np.vstack([r, penalty_rows]), np.pad(q.T @ targets, (0, term_count)))
    return coefficients


def _compute_weighted_sum(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Skip the measures with zero weight, so that their missing scores do not yield NaN."""
    is_active = weights > 0
    return scores[:, is_active] @ weights[is_active]


def _fit_line(dataset: Dataset, weights: np.ndarray) -> tuple[float, ...]:
    """Return the slope and offset of the line from the weighted sum to the ratings."""
    sums = _compute_weighted_sum(dataset.scores, weights)
    is_scored = np.isfinite(sums)
    return fit_linear(sums[is_scored], dataset.ratings[is_scored]).parameters


def _fit_fold_scores(datasets: Sequence[Dataset], index: int, train_mask: np.ndarray) -> np.ndarray:
    """Score `datasets[index]` with weights fitted to its `train_mask` and to all other tests."""
    train_datasets = list(datasets)
    train_datasets[index] = datasets[index].select_rows(train_mask)
    return _compute_weighted_sum(datasets[index].scores, fit_weights(train_datasets))


def _compute_gain_interval(
    analysis: ScaleAnalysis, get_composite_scores: ScoreProvider, measure_name: str
) -> Interval:
    """Return the interval of the composite's gain over a measure in Pearson on held-out systems.

    The jackknife omits one utterance at a time, and does not refit the out-of-fold predictions.
    """
    arrays = analysis.arrays
    predictions = np.array(
        [
            predict_out_of_fold(get_composite_scores, arrays.ratings, arrays.systems),
            predict_out_of_fold(
                lambda train_mask: arrays.scores[measure_name],
                arrays.ratings,
                arrays.systems,
                HELD_OUT_FITTERS[analysis.mapping_name],
            ),
        ]
    )
    is_predicted = np.isfinite(predictions).all(axis=0)
    if not is_predicted.any():
        return Interval(np.nan, np.nan)
    composite_jackknife, measure_jackknife = (
        Jackknife.from_pearson(row, arrays.ratings[is_predicted], arrays.utterances[is_predicted])
        for row in predictions[:, is_predicted]
    )
    return composite_jackknife.compute_difference(measure_jackknife).compute_interval()


def round_float(value: object) -> object:
    """Round a float to `SIGNIFICANT_DIGITS`, with None for NaN. Return other values unchanged."""
    if not isinstance(value, float):
        return value
    return None if np.isnan(value) else float(f"{value:.{SIGNIFICANT_DIGITS}g}")
