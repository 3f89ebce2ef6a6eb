"""The intervals of a predictor's metrics."""

import numpy as np
import pandas
import pytest

from optenh.neural.config import PredictionTarget
from optenh.predictors.metrics import (
    BASELINE_MEASURES,
    compare_with_baselines,
    find_input_clusters,
)


def test_interval_allows_for_rooms_that_repeat():
    rng = np.random.default_rng(0)
    talkers, rooms = np.divmod(np.arange(200), 5)
    labels = rng.normal(size=200)
    table = pandas.DataFrame(
        {
            "talker": (talkers % 20).astype(str),
            "utterance": "",
            "room": rooms.astype(str),
            "input": np.arange(200).astype(str),
            "label": labels,
            "predictor": labels + 0.2 * (1 + rooms),  # The error depends only on the room.
            **dict.fromkeys(BASELINE_MEASURES, np.nan),
        }
    )
    target = PredictionTarget.model_construct(direction="higher", mean=0)

    metrics = compare_with_baselines(table, target, is_same_scale=True)["predictor"]

    assert metrics["rmse"] == pytest.approx(0.2 * np.sqrt(11))
    assert metrics["rmse_low"] < 0.75 * metrics["rmse"] < metrics["rmse_high"]
    population = find_input_clusters(table).describe_population()
    assert population == "new talkers (20 tested) and new rooms (5 tested)"
