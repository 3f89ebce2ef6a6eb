"""Selecting the trials of a listening test."""

from concurrent.futures import Future
from unittest.mock import Mock

import pytest

from optenh.measures import parse_measure_config
from optenh.measures.pooling import WeightedScore
from optenh.results import listening_export


def test_trials_are_selected_by_pooled_word_error_rates(monkeypatch):
    futures = [Future(), Future()]
    futures[0].set_result({"wer": WeightedScore(1, weight=1)})
    futures[1].set_result({"wer": WeightedScore(0, weight=9)})
    select_trials = Mock(return_value=[])
    monkeypatch.setattr(listening_export, "select_discordant_trials", select_trials)

    listening_export._select_comparison_trials(
        [],
        preselected_trials=[Mock()],
        scenes=[],
        measure_configs={"wer": parse_measure_config("wer")},
        executor=Mock(submit=Mock(return_value=futures)),
    )

    # One of ten words is wrong, and the sign makes higher scores better.
    assert select_trials.call_args.args[0].item() == pytest.approx(-0.1)
