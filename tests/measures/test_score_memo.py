"""A component of a composite is computed once for each signal."""

from dataclasses import replace

import pytest

import optenh
from optenh.evaluation.scoring import OutputScorer
from optenh.hearing import Listener
from optenh.measures import MEASURES, parse_measure_config
from tests.support import FS, add_white_noise, load_speech

SPEECH = load_speech()
SIGNAL = add_white_noise(SPEECH, 10)
SETTINGS = [
    {"name": "first", "weights": {"si_sdr": 2}, "offset": 1},
    {"name": "second", "weights": {"si_sdr": -1}},
    {"name": "si_sdr", "margin": 3},
]
EXPECTED = {"first": 15, "second": -7, "si_sdr": 7}


@pytest.fixture
def calls(monkeypatch):
    """Replace SI-SDR with the constant 7, and return the list of its calls."""
    signals = []

    def compute_score(signal):
        signals.append(signal)
        return 7

    measure = replace(MEASURES["si_sdr"], prepare=lambda reference, fs: compute_score)
    monkeypatch.setitem(MEASURES, "si_sdr", measure)
    return signals


def test_score_computes_shared_component_once(calls):
    assert optenh.score(SIGNAL, FS, SPEECH, SETTINGS, align=False) == EXPECTED
    assert len(calls) == 1


def test_output_scorer_computes_shared_component_once_for_each_output(calls):
    measures = {entry["name"]: parse_measure_config(entry).measure for entry in SETTINGS}
    scorer = OutputScorer(input_signal=SIGNAL, reference=SPEECH, fs=FS, listeners=[Listener()])

    assert (
        scorer.compute_scores(SIGNAL, measures)
        == scorer.compute_scores(SPEECH, measures)
        == EXPECTED
    )
    assert len(calls) == 2
