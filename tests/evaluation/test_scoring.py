from dataclasses import replace

import numpy as np
import pytest

from optenh.evaluation.listeners import ListenersConfig
from optenh.evaluation.scoring import Amplification, EarScorer, OutputScorer
from optenh.measures import MEASURES
from tests.support import FS, compute_energy_ratio_db

TIME_S = np.arange(FS) / FS
REFERENCE = np.column_stack([0.1 * np.sin(2 * np.pi * 440 * TIME_S)] * 2)
# Orthogonal to the reference, and 10 dB below it at the left ear and 30 dB at the right.
DISTORTION = np.outer(0.1 * np.sin(2 * np.pi * 1000 * TIME_S), [10**-0.5, 10**-1.5])
SI_SDR = MEASURES["si_sdr"]


def create_level_scorer(reference, fs):
    return lambda signal, *listener: 10 * np.log10(np.mean(np.square(signal)))


LEVEL = replace(SI_SDR, prepare=create_level_scorer)
LISTENER_LEVEL = replace(LEVEL, needs_audiogram=True)


def create_output_scorer(audiograms=(), combine="mean"):
    return OutputScorer(
        input_signal=REFERENCE + DISTORTION,
        reference=REFERENCE,
        fs=FS,
        listeners=ListenersConfig(audiograms=list(audiograms)).create_listeners(),
        combine=combine,
    )


@pytest.mark.parametrize(("ear_count", "expected_db"), [(1, 10), (2, 20)])
def test_ear_scorer_averages_monaural_measure_over_ears(ear_count, expected_db):
    scorer = EarScorer(SI_SDR, REFERENCE, FS, ear_count)

    assert scorer.compute_score(REFERENCE + DISTORTION) == pytest.approx(expected_db, abs=1e-3)


def test_output_scorer_averages_monaural_measure_over_both_ears():
    scores = create_output_scorer().compute_scores(REFERENCE + DISTORTION, {"si_sdr": SI_SDR})

    assert scores == {"si_sdr": pytest.approx(20, abs=1e-3)}


def test_render_output_matches_level_of_reference():
    output = create_output_scorer().render_output(7 * REFERENCE)

    assert compute_energy_ratio_db(output, REFERENCE) == pytest.approx(0, abs=1e-4)


def test_only_measures_with_audiogram_input_are_amplified():
    scorer = create_output_scorer(["moderate"])
    measures = {"level": LEVEL, "listener_level": LISTENER_LEVEL}
    reference_db = 10 * np.log10(0.1**2 / 2)

    unaided = scorer.compute_scores(REFERENCE, measures, Amplification.NONE)
    aided = scorer.compute_scores(REFERENCE, measures, Amplification.NALR)

    assert unaided == pytest.approx(dict.fromkeys(measures, reference_db), abs=1e-4)
    assert aided["level"] == unaided["level"]
    assert aided["listener_level"] > reference_db + 1  # NAL-R has little gain at 440 Hz.


@pytest.mark.parametrize(("combine", "reduce_scores"), [("mean", np.mean), ("worst", min)])
def test_listener_scores_are_combined(combine, reduce_scores):
    def compute_score(audiograms):
        scorer = create_output_scorer(audiograms, combine)
        return scorer.compute_scores(REFERENCE, {"level": LISTENER_LEVEL})["level"]

    individual_scores = [compute_score(["moderate"]), compute_score(["mild"])]

    assert individual_scores[0] != individual_scores[1]
    assert compute_score(["moderate", "mild"]) == pytest.approx(reduce_scores(individual_scores))
