"""The test metrics of a predictor and of two baselines that need no training."""

import numpy as np
import pandas

from optenh.measures.api import DEFAULT_NON_INTRUSIVE_MEASURES
from optenh.neural.config import PredictionTarget
from optenh.stats.clusters import Clusters
from optenh.stats.correlation import (
    compute_fisher_z,
    compute_log_rms,
    compute_pearson,
    compute_spearman,
)
from optenh.stats.cross_validation import predict_out_of_fold
from optenh.stats.intervals import Jackknife, compute_crossed_interval

BASELINE_MEASURES = DEFAULT_NON_INTRUSIVE_MEASURES
MIN_SPEECH_CLUSTER_COUNT = 3
FACTOR_NAMES = {"talker": "talkers", "utterance": "utterances", "room": "rooms"}

type Metrics = dict[str, float]


def compare_with_baselines(
    table: pandas.DataFrame, target: PredictionTarget, *, is_same_scale: bool
) -> dict[str, Metrics]:
    """Return the metrics of the predictor, its training mean, and the best baseline measure.

    Args:
        table: A row for each example, with the columns `talker`, `utterance`, `room`, `input`,
            `label`, `predictor` (the prediction), and one for each of the `BASELINE_MEASURES`.
        target: What the model predicts.
        is_same_scale: Whether the labels are values of `target`. If not, the RMSE is NaN.

    Returns:
        For each of the three: `rmse` and `pearson`, each with the `_low` and `_high` bound of its
        95 % interval; `spearman`; and `within_pearson`, which compares outputs of one input.
    """
    evaluator = _MetricEvaluator(table, is_same_scale=is_same_scale)
    sign = -1 if is_same_scale and target.direction == "lower" else 1
    baselines = {
        name: evaluator.evaluate_baseline(sign * table[name].to_numpy(float))
        for name in BASELINE_MEASURES
    }
    best_name = max(baselines, key=lambda name: np.nan_to_num(baselines[name]["pearson"], nan=-1))
    return {
        "predictor": evaluator.evaluate_predictions(table["predictor"].to_numpy(float)),
        "training mean": evaluator.evaluate_predictions(np.full(len(table), target.mean)),
        best_name: baselines[best_name],
    }


def find_input_clusters(table: pandas.DataFrame) -> Clusters:
    """Return the factors of the table's distinct inputs, in the order of first occurrence."""
    inputs = table.drop_duplicates("input")[list(FACTOR_NAMES)]
    return Clusters.from_metadata(inputs.to_dict("records"), FACTOR_NAMES)


class _MetricEvaluator:
    """Compares arrays of shape (examples,) with the labels of one table.

    The cross-validation holds out each talker or utterance. If there are too few of those, it
    holds out each input. The intervals treat all outputs of one input as one scene.
    """

    def __init__(self, table: pandas.DataFrame, *, is_same_scale: bool) -> None:
        self._is_same_scale = is_same_scale
        self._labels = table["label"].to_numpy(float)
        self._inputs, _ = pandas.factorize(table["input"])
        cluster_names = table["talker"] + table["utterance"]
        if cluster_names.nunique() < MIN_SPEECH_CLUSTER_COUNT:
            cluster_names = table["input"]
        self._groups, _ = pandas.factorize(cluster_names, sort=True)
        self._clusters = find_input_clusters(table)

    def evaluate_predictions(self, predictions: np.ndarray) -> Metrics:
        """Return the metrics of values that need no mapping to the labels."""
        return self._compute_metrics(scores=predictions, predictions=predictions)

    def evaluate_baseline(self, scores: np.ndarray) -> Metrics:
        """Return the metrics of a measure. Its RMSE uses a cross-validated linear mapping."""
        predictions = predict_out_of_fold(lambda _: scores, self._labels, self._groups)
        return self._compute_metrics(scores=scores, predictions=predictions)

    def _compute_metrics(self, *, scores: np.ndarray, predictions: np.ndarray) -> Metrics:
        """Return the RMSE of `predictions`, and the correlations of `scores`."""
        rows = np.flatnonzero(np.isfinite(scores + predictions))

        def create_jackknife(input_clusters: np.ndarray) -> Jackknife:
            clusters = input_clusters[self._inputs[rows]]
            jackknife = Jackknife.from_pearson(scores[rows], self._labels[rows], clusters)
            return jackknife.map_statistic(compute_fisher_z)

        z_interval = compute_crossed_interval(create_jackknife, self._clusters)
        pearson_interval = z_interval.map_bounds(np.tanh)
        return self._compute_rmse(predictions, rows) | {
            "pearson": compute_pearson(scores[rows], self._labels[rows]),
            "pearson_low": pearson_interval.low,
            "pearson_high": pearson_interval.high,
            "spearman": compute_spearman(scores[rows], self._labels[rows]),
            "within_pearson": self._compute_within_input_pearson(scores, rows),
        }

    def _compute_rmse(self, predictions: np.ndarray, rows: np.ndarray) -> Metrics:
        if not self._is_same_scale:
            return {"rmse": np.nan, "rmse_low": np.nan, "rmse_high": np.nan}
        squared_errors = (predictions - self._labels)[rows] ** 2
        mse = squared_errors.sum() / len(rows) if len(rows) else np.nan

        def create_jackknife(input_clusters: np.ndarray) -> Jackknife:
            jackknife = Jackknife.from_mean(squared_errors, input_clusters[self._inputs[rows]])
            return jackknife.map_statistic(compute_log_rms)

        interval = compute_crossed_interval(create_jackknife, self._clusters).map_bounds(np.exp)
        return {"rmse": float(np.sqrt(mse)), "rmse_low": interval.low, "rmse_high": interval.high}

    def _compute_within_input_pearson(self, scores: np.ndarray, rows: np.ndarray) -> float:
        """Return the correlation after the mean of each input is subtracted."""
        values = pandas.DataFrame({"score": scores[rows], "label": self._labels[rows]})
        deviations = values - values.groupby(self._inputs[rows]).transform("mean")
        return compute_pearson(deviations["score"].to_numpy(), deviations["label"].to_numpy())
