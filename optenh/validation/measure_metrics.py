"""The metrics of one measure, keyed by the column names that `docs/validation.md` defines.

`scores` has shape (files,), is oriented so that higher is better, and is NaN where missing.
"""

from functools import partial

import numpy as np
import pandas

from optenh.ratings.aggregation import AggregatedRatings
from optenh.ratings.columns import INTELLIGIBILITY
from optenh.stats.correlation import (
    compute_fisher_interval,
    compute_fisher_z,
    compute_kendall,
    compute_log_rms,
    compute_pearson,
    compute_rmse_interval,
    compute_scaled_rmse,
    compute_spearman,
    is_correlation_defined,
)
from optenh.stats.intervals import CONFIDENCE, Interval, Jackknife
from optenh.stats.mapping import MAPPING_FITTERS, MappingName
from optenh.validation.arrays import RatingArrays
from optenh.validation.selection_metrics import GroupSelections

MIN_MAPPED_FILE_COUNT = 5  # A cubic has four parameters.
MAPPED_METRIC_NAMES = (
    "mapped_pearson",
    "rmse",
    "rmse_low",
    "rmse_high",
    "rmse_p1401_low",
    "rmse_p1401_high",
    "rmse_star",
    "outlier_ratio",
)


def flatten_interval(name: str, interval: Interval) -> dict[str, float]:
    """Return the bounds of `interval` under the keys `<name>_low` and `<name>_high`."""
    return {f"{name}_low": interval.low, f"{name}_high": interval.high}


def compute_correlation_metrics(
    scores: np.ndarray,
    arrays: RatingArrays,
    *,
    condition_pearson: float,
) -> dict[str, float]:
    """Return the correlations of the unmapped scores with the ratings, and their intervals.

    Args:
        scores: The measure's scores.
        arrays: The ratings, and the utterances and systems that the intervals are clustered by.
        condition_pearson: The mean within-condition correlation, which is passed through.
    """
    rows = np.flatnonzero(np.isfinite(scores))
    finite_scores = scores[rows]
    ratings = arrays.ratings[rows]
    pearson = compute_pearson(finite_scores, ratings)
    observations = pandas.DataFrame({"score": finite_scores, "rating": ratings})
    system_scores, system_ratings = observations.groupby(arrays.systems[rows]).mean().to_numpy().T

    def compute_pearson_interval(clusters: np.ndarray) -> Interval:
        jackknife = Jackknife.from_pearson(finite_scores, ratings, clusters[rows])
        return jackknife.map_statistic(compute_fisher_z).compute_interval().map_bounds(np.tanh)

    return {
        "n": len(rows),
        "pearson": pearson,
        **flatten_interval("pearson", compute_pearson_interval(arrays.utterances)),
        "spearman": compute_spearman(finite_scores, ratings),
        "kendall": compute_kendall(finite_scores, ratings),
        "condition_pearson": condition_pearson,
        "system_pearson": compute_pearson(system_scores, system_ratings),
        "system_spearman": compute_spearman(system_scores, system_ratings),
        "systems": len(system_scores),
        **flatten_interval("pearson_over_systems", compute_pearson_interval(arrays.systems)),
        **flatten_interval("pearson_fisher", compute_fisher_interval(pearson, len(rows))),
        "scaled_rmse": compute_scaled_rmse(finite_scores, ratings),
    }


def compute_mapped_metrics(
    scores: np.ndarray,
    ratings: AggregatedRatings,
    utterances: np.ndarray,
    mapping_name: MappingName,
) -> dict[str, float]:
    """Return the errors of ITU-T P.1401, after fitting the named mapping to all scored files."""
    is_scored = np.isfinite(scores)
    scores = scores[is_scored]
    mean_ratings = ratings.items.rating.to_numpy(float)[is_scored]
    ci_half_widths = ratings.items.ci.to_numpy(float)[is_scored]
    file_count = len(scores)
    if file_count < MIN_MAPPED_FILE_COUNT or not is_correlation_defined(scores, mean_ratings):
        return dict.fromkeys(MAPPED_METRIC_NAMES, np.nan)

    mapping = MAPPING_FITTERS[mapping_name](scores, mean_ratings)
    predictions = mapping.apply(scores)
    degrees_of_freedom = file_count
    if ratings.scale != INTELLIGIBILITY:  # The Clarity challenges omit this correction.
        degrees_of_freedom -= len(mapping.parameters)
    errors = np.abs(mean_ratings - predictions)
    rmse = np.sqrt(errors @ errors / degrees_of_freedom)
    mean_square = Jackknife.from_mean(
        errors**2 * file_count / degrees_of_freedom, utterances[is_scored]
    )
    rmse_interval = mean_square.map_statistic(compute_log_rms).compute_interval().map_bounds(np.exp)

    # RMSE* and the outlier ratio ignore errors within the confidence interval of the mean rating.
    excess_errors = (errors - ci_half_widths)[np.isfinite(ci_half_widths)].clip(min=0)
    rmse_star = np.nan
    outlier_ratio = np.nan
    if len(excess_errors):
        rmse_star = np.sqrt(np.mean(excess_errors**2) * file_count / degrees_of_freedom)
        outlier_ratio = np.sign(excess_errors).mean()

    metrics = {
        "mapped_pearson": compute_pearson(predictions, mean_ratings),
        "rmse": rmse,
        **flatten_interval("rmse", rmse_interval),
        **flatten_interval("rmse_p1401", compute_rmse_interval(rmse, degrees_of_freedom)),
        "rmse_star": rmse_star,
        "outlier_ratio": outlier_ratio,
    }
    if mapping_name == "logistic":
        metrics["logistic_middle"], metrics["logistic_slope"] = mapping.parameters
    return metrics


def compute_selection_metrics(scores: np.ndarray, arrays: RatingArrays) -> dict[str, float]:
    """Return the hit rate, regret and pair agreement, with intervals over utterances."""
    selections = GroupSelections.from_scores(scores, arrays.ratings, arrays.inputs)
    estimates = selections.compute_metrics()._asdict()
    utterances = arrays.utterances[selections.rows]
    metrics = {}
    for name, terms in selections.get_ratio_terms().items():
        interval = Jackknife.from_ratio(*terms, utterances).compute_interval()
        if name == "hit_rate" and estimates[name] in (0, 1):
            # The jackknife variance is 0 here, so use the exact interval (Clopper-Pearson).
            width = 1 - ((1 - CONFIDENCE) / 2) ** (1 / len(np.unique(utterances)))
            interval = Interval(interval.low - width, interval.high + width)
        upper_limit = np.inf if name == "regret" else 1
        metrics[name] = estimates[name]
        metrics |= flatten_interval(
            name, interval.map_bounds(partial(np.clip, a_min=0, a_max=upper_limit))
        )
    return metrics
