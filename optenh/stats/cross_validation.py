"""Grouped cross-validation of mappings from scores to ratings."""

from collections.abc import Callable, Mapping

import numpy as np

from optenh.stats.correlation import compute_pearson
from optenh.stats.mapping import MappingFitter, fit_linear

MAX_FOLD_COUNT = 50  # With more groups than this, a fold holds out several groups.
MIN_TRAIN_ROW_COUNT = 3

# Takes a boolean mask of the rows that it may train on, and returns the scores of all rows.
type ScoreProvider = Callable[[np.ndarray], np.ndarray]


def predict_out_of_fold(
    get_scores: ScoreProvider,
    ratings: np.ndarray,
    groups: np.ndarray,
    fit_mapping: MappingFitter = fit_linear,
) -> np.ndarray:
    """Predict each rating from scores and a mapping that were fitted without its group.

    Args:
        get_scores: Returns the scores of all rows, given the training mask of a fold.
        ratings: The rating of each row, shape (rows,).
        groups: The group index of each row, such as its utterance or system, shape (rows,).
        fit_mapping: Fits the mapping from scores to ratings on the training rows.

    Returns:
        The predictions, shape (rows,). They are NaN in a fold with too few training rows.
    """
    predictions = np.full(len(ratings), np.nan)
    folds = groups % MAX_FOLD_COUNT
    for fold in np.unique(folds):
        test_mask = folds == fold
        train_mask = ~test_mask
        if train_mask.sum() < MIN_TRAIN_ROW_COUNT:
            continue
        scores = get_scores(train_mask)
        scored_train_mask = train_mask & np.isfinite(scores)
        if scored_train_mask.sum() >= MIN_TRAIN_ROW_COUNT:
            mapping = fit_mapping(scores[scored_train_mask], ratings[scored_train_mask])
            predictions[test_mask] = mapping.apply(scores[test_mask])
    return predictions


def cross_validate(
    get_scores: ScoreProvider,
    ratings: np.ndarray,
    groupings: Mapping[str, np.ndarray],
    fit_mapping: MappingFitter = fit_linear,
) -> dict[str, float]:
    """Return the out-of-fold metrics `<name>_pearson` and `<name>_rmse` for each grouping.

    `groupings` maps a name to the group index of each row. The other arguments are those of
    `predict_out_of_fold`.
    """
    metrics = {}
    for name, groups in groupings.items():
        predictions = predict_out_of_fold(get_scores, ratings, groups, fit_mapping)
        is_predicted = np.isfinite(predictions)
        errors = predictions[is_predicted] - ratings[is_predicted]
        rmse = float(np.sqrt(np.mean(errors**2))) if len(errors) else np.nan
        pearson = compute_pearson(predictions[is_predicted], ratings[is_predicted])
        metrics[f"{name}_pearson"] = pearson
        metrics[f"{name}_rmse"] = rmse
    return metrics
