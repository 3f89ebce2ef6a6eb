"""Scoring for listeners with hearing loss: better-ear selection and the MSBG front end."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from optenh.audio import Signal
from optenh.errors import InputError
from optenh.hearing import Ear, Listener, msbg
from optenh.measures.base import Measure, Metadata, Scorer

type EarScorer = Callable[[Signal, Ear], float]


def create_better_ear_scorer(
    create_ear_scorer: Callable[[Signal, int], EarScorer], reference: Signal, fs: int
) -> Scorer:
    """Return a scorer that scores each ear with its own thresholds and returns the maximum.

    Args:
        create_ear_scorer: Called as `create_ear_scorer(reference, fs)`. It and the scorer that it
            returns receive signals of shape (samples,), calibrated to the listener's level.
        reference: Clean speech, shape (samples, 1 or 2).
        fs: Sample rate in Hz.
    """

    @cache
    def get_ear_scorer(reference_channel: int, gain: float) -> EarScorer:
        return create_ear_scorer(gain * reference[:, reference_channel], fs)

    def compute_score(signal: Signal, listener: Listener) -> float:
        gain = listener.compute_calibration_gain(reference)
        scores = []
        for ear, signal_channel, reference_channel in listener.assign_channels(signal, reference):
            if signal[:, signal_channel].any() and reference[:, reference_channel].any():
                ear_scorer = get_ear_scorer(reference_channel, gain)
                scores.append(ear_scorer(gain * signal[:, signal_channel], ear))
        if not scores:
            raise InputError(
                "the signal and the reference have sound in different channels; swap one's channels"
            )
        return max(scores)

    return compute_score


def add_hearing_loss_simulation(measure: Measure, name: str) -> Measure:
    """Return a measure named `name` that applies `measure` to the MSBG simulation's output.

    The reference is not processed. A monaural measure returns the score of the better ear.
    """

    def create_scorer(reference: Signal | None, fs: int, metadata: Metadata) -> Scorer:
        binaural_scorer = None
        if measure.is_binaural:
            binaural_scorer = measure.create_scorer(reference, fs, metadata)
        reference_channel_count = 1 if reference is None else reference.shape[1]

        @cache
        def get_monaural_scorer(ear_index: int) -> Scorer:
            ear_reference = None if reference is None else _get_ear_signal(reference, ear_index)
            return measure.create_scorer(ear_reference, fs, metadata)

        def compute_score(signal: Signal, listener: Listener) -> float:
            listener = listener.calibrate_to(signal if reference is None else reference)
            simulated = msbg.simulate_hearing_loss(signal, fs, listener)
            if binaural_scorer:
                return binaural_scorer(simulated)
            ear_count = max(simulated.shape[1], reference_channel_count)
            scores = [
                get_monaural_scorer(ear_index)(_get_ear_signal(simulated, ear_index))
                for ear_index in range(ear_count)
            ]
            return max(scores, key=lambda score: measure.direction * score)

        return compute_score

    return replace(
        measure,
        name=name,
        label=f"{measure.label} after MSBG",
        prepare=create_scorer,
        # A non-intrusive measure still uses an available reference for level calibration.
        needs_reference=measure.needs_reference or None,
        is_binaural=True,
        needs_audiogram=True,
        is_fast=False,
        rates=(),
        uses_metadata=True,
        weighted_sum=None,
    )


def _get_ear_signal(signal: Signal, ear_index: int) -> Signal:
    """Return one ear's channel of a (samples, 1 or 2) signal. One channel serves both ears."""
    return signal[:, min(ear_index, signal.shape[1] - 1)]
