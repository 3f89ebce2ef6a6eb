"""Significance tests of the differences between measures."""

from itertools import combinations

import numpy as np
import pandas

from optenh.stats.correlation import (
    apply_holm_correction,
    compute_fisher_z,
    compute_pearson,
    run_williams_test,
)
from optenh.stats.intervals import Jackknife
from optenh.validation.arrays import RatingArrays
from optenh.validation.measure_metrics import flatten_interval


def compare_measures(arrays: RatingArrays, table: pandas.DataFrame) -> pandas.DataFrame:
    """Test each pair of measures for a difference in Pearson, on the files that both scored.

    Args:
        arrays: The scores and ratings.
        table: The metrics of each measure, for the tests of ITU-T P.1401.

    Returns:
        One row for each pair. `p` is from the jackknife over utterances, and `williams_p` from
        Williams's test. `p_holm` and `williams_p_holm` are corrected for the number of pairs.
    """
    rows = []
    for first, second in combinations(arrays.scores, 2):
        shared_rows = np.flatnonzero(np.isfinite(arrays.scores[first] + arrays.scores[second]))
        rows.append(
            {"first": first, "second": second}
            | _compare_correlations(arrays, first, second, shared_rows)
            | _compute_p1401_statistics(table.loc[[first, second]], len(shared_rows))
        )
    comparisons = pandas.DataFrame(rows)
    if rows:
        for column in ("p", "williams_p"):
            comparisons[f"{column}_holm"] = apply_holm_correction(comparisons[column].to_numpy())
    return comparisons


def _compare_correlations(
    arrays: RatingArrays, first: str, second: str, rows: np.ndarray
) -> dict[str, float]:
    first_scores = arrays.scores[first]
    second_scores = arrays.scores[second]
    first_pearson = compute_pearson(first_scores[rows], arrays.ratings[rows])
    second_pearson = compute_pearson(second_scores[rows], arrays.ratings[rows])
    first_jackknife, second_jackknife = (
        Jackknife.from_pearson(scores[rows], arrays.ratings[rows], arrays.utterances[rows])
        for scores in (first_scores, second_scores)
    )
    interval = first_jackknife.compute_difference(second_jackknife).compute_interval()
    first_z = first_jackknife.map_statistic(compute_fisher_z)
    p_value = first_z.compute_difference(
        second_jackknife.map_statistic(compute_fisher_z)
    ).compute_p_value()
    williams = run_williams_test(
        r1=first_pearson,
        r2=second_pearson,
        r12=compute_pearson(first_scores[rows], second_scores[rows]),
        n=len(rows),
    )
    return {
        "difference": first_pearson - second_pearson,
        **flatten_interval("difference", interval),
        "p": p_value,
        "williams_t": williams.t_statistic,
        "williams_p": williams.p_value,
    }


def _compute_p1401_statistics(pair: pandas.DataFrame, file_count: int) -> dict[str, float]:
    """Return the test statistics of ITU-T P.1401 for the two table rows in `pair`.

    They assume that the files, and also the two measures, are independent.
    """
    first_z, second_z = compute_fisher_z(pair.pearson.to_numpy())
    pearson_z = np.nan
    if file_count > 3:
        pearson_z = (first_z - second_z) * np.sqrt((file_count - 3) / 2)

    rmse = pair.rmse.to_numpy()
    outlier_ratios = pair.outlier_ratio.to_numpy()
    pooled_ratio = outlier_ratios.mean()
    ratio_variance = 2 * pooled_ratio * (1 - pooled_ratio) / max(file_count, 1)
    return {
        "pearson_z": pearson_z,
        "rmse_f": (rmse.max() / (rmse.min() or np.nan)) ** 2,
        "outlier_z": (outlier_ratios[1] - outlier_ratios[0]) / np.sqrt(ratio_variance or np.nan),
    }
