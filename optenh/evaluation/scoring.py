"""The path from an enhancer's output to its scores: level matching, amplification, measures.

Signals have the shape (samples, ears), with one or two ears.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import cache

import numpy as np

from optenh.audio import Signal
from optenh.audio.signals import match_rms
from optenh.enhancers import Params
from optenh.enhancers.stages.compressor import apply_compressor
from optenh.evaluation.listeners import CombineMethod
from optenh.hearing import NORMAL_AUDIOGRAM, Listener, msbg, nalr
from optenh.measures import Measure
from optenh.measures.base import NO_METADATA, Metadata
from optenh.measures.pooling import average_scores
from optenh.measures.score_memo import MeasureKey, ScoreMemo, get_measure_key


class Amplification(Enum):
    """How a signal is amplified for a listener's hearing loss."""

    NONE = auto()
    NALR = auto()  # The linear NAL-R prescription.
    COMPRESSOR = auto()  # The enhancer's compressor stage.


def to_ear_channels(signal: Signal) -> Signal:
    """Return `signal`, shape (samples,) or (samples, ears), with the shape (samples, ears)."""
    return np.reshape(signal, (len(signal), -1))


def apply_listener_processing(
    signal: Signal,
    fs: int,
    listener: Listener,
    amplification: Amplification = Amplification.NALR,
    params: Params | None = None,
) -> Signal:
    """Return `signal`, shape (samples, ears), amplified for `listener`.

    Args:
        signal: The enhancer's output before any compressor.
        fs: Sample rate in Hz.
        listener: The audiogram and the level calibration.
        amplification: The method.
        params: The enhancer's parameters. Only the compressor reads them.
    """
    match amplification:
        case Amplification.NONE:
            return signal
        case Amplification.NALR:
            return nalr.apply_prescription(signal, fs, listener)
        case Amplification.COMPRESSOR:
            return apply_compressor(signal, fs, listener, params or {})


class EarScorer:
    """Applies a binaural measure to both ears, or averages a monaural measure over the ears.

    Args:
        measure: The measure.
        reference: Clean speech, shape (samples, ears), or None if there is none.
        fs: Sample rate in Hz.
        ear_count: The number of channels, from the left, that a monaural measure is averaged over.
        metadata: Describes the scene.
    """

    def __init__(
        self,
        measure: Measure,
        reference: Signal | None,
        fs: int,
        ear_count: int,
        metadata: Metadata = NO_METADATA,
    ) -> None:
        if measure.is_binaural:
            self._channel_slices = [slice(None)]
        else:
            self._channel_slices = [slice(ear, ear + 1) for ear in range(ear_count)]
        self._scorers = [
            measure.create_scorer(
                None if reference is None else reference[:, channels], fs, metadata
            )
            for channels in self._channel_slices
        ]

    def compute_score(self, signal: Signal, listener: Listener | None = None) -> float:
        """Return the score of `signal`, shape (samples, ears), at its present level."""
        listener_argument = () if listener is None else (listener,)
        return average_scores(
            scorer(signal[:, channels], *listener_argument)
            for scorer, channels in zip(self._scorers, self._channel_slices, strict=True)
        )


class OutputScorer:
    """Scores enhancers' outputs for one input signal. Each measure is prepared once.

    Every method takes the same arguments:

    - `output`: the enhancer's output before any compressor, shape (samples,) or (samples, ears).
      Its RMS is matched to `level_reference`, so that gain alone cannot change a score.
    - `amplification` and `params`: as for `apply_listener_processing`.

    Args:
        input_signal: The unprocessed signal at the ears, shape (samples, ears).
        reference: The direct sound at the ears, or None if there is none.
        fs: Sample rate in Hz.
        listeners: At least one listener. They are calibrated to `level_reference`.
        combine: How the listeners' scores are reduced to one score.
        metadata: Describes the scene, for the measures that ask for it.

    Attributes:
        level_reference: `reference`, or `input_signal` if there is none; shape (samples, ears).
    """

    def __init__(
        self,
        *,
        input_signal: Signal,
        reference: Signal | None,
        fs: int,
        listeners: Sequence[Listener],
        combine: CombineMethod = "mean",
        metadata: Metadata = NO_METADATA,
    ) -> None:
        input_signal = to_ear_channels(input_signal)
        self._reference = None if reference is None else to_ear_channels(reference)
        self.level_reference = input_signal if self._reference is None else self._reference
        self._fs = fs
        self._ear_count = input_signal.shape[1]
        self._listeners = [listener.calibrate_to(self.level_reference) for listener in listeners]
        self._combine = combine
        self._metadata = metadata
        self._ear_scorers: dict[MeasureKey, EarScorer] = {}

    def compute_scores(
        self,
        output: Signal,
        measures: Mapping[str, Measure],
        amplification: Amplification = Amplification.NALR,
        params: Params | None = None,
    ) -> dict[str, float]:
        """Return the score of `output` for each of `measures`, by name.

        A measure that takes a listener is computed on the output amplified for each listener.
        Any other measure is computed on the output for normal hearing, as by `render_output`.
        """
        signal = self._match_level(output)

        @cache
        def process_for_listener(index: int) -> Signal:
            listener = self._listeners[index]
            return apply_listener_processing(signal, self._fs, listener, amplification, params)

        @cache
        def process_for_normal_hearing() -> Signal:
            return self._process_for_normal_hearing(signal, amplification, params)

        def score_measure(measure: Measure) -> float:
            ear_scorer = self._get_ear_scorer(measure)
            if not measure.takes_listener:
                return ear_scorer.compute_score(process_for_normal_hearing())
            listener_scores = [
                ear_scorer.compute_score(process_for_listener(index), listener)
                for index, listener in enumerate(self._listeners)
            ]
            return self._combine_scores(listener_scores, measure)

        memo = ScoreMemo(score_measure)
        return {name: memo.get_score(measure) for name, measure in measures.items()}

    def render_output(
        self,
        output: Signal,
        amplification: Amplification = Amplification.NALR,
        params: Params | None = None,
    ) -> Signal:
        """Return `output` processed for a 0 dB HL audiogram, shape (samples, ears)."""
        return self._process_for_normal_hearing(self._match_level(output), amplification, params)

    def render_for_listener(
        self,
        output: Signal,
        amplification: Amplification = Amplification.NALR,
        params: Params | None = None,
    ) -> Signal:
        """Return `output` amplified for the first listener, shape (samples, ears)."""
        signal = self._match_level(output)
        listener = self._listeners[0]
        return apply_listener_processing(signal, self._fs, listener, amplification, params)

    def render_hearing_loss(
        self,
        output: Signal,
        amplification: Amplification = Amplification.NALR,
        params: Params | None = None,
    ) -> Signal:
        """Return `output` amplified for the first listener, after MSBG hearing loss simulation."""
        amplified = self.render_for_listener(output, amplification, params)
        return msbg.simulate_hearing_loss(amplified, self._fs, self._listeners[0])

    def _match_level(self, signal: Signal) -> Signal:
        return match_rms(to_ear_channels(signal), self.level_reference)

    def _process_for_normal_hearing(
        self, signal: Signal, amplification: Amplification, params: Params | None
    ) -> Signal:
        if amplification is not Amplification.COMPRESSOR:
            return signal
        listener = self._listeners[0].model_copy(update={"audiogram": NORMAL_AUDIOGRAM})
        compressed = apply_listener_processing(signal, self._fs, listener, amplification, params)
        return match_rms(compressed, self.level_reference)

    def _get_ear_scorer(self, measure: Measure) -> EarScorer:
        key = get_measure_key(measure)
        if key not in self._ear_scorers:
            self._ear_scorers[key] = EarScorer(
                measure, self._reference, self._fs, self._ear_count, self._metadata
            )
        return self._ear_scorers[key]

    def _combine_scores(self, listener_scores: Sequence[float], measure: Measure) -> float:
        if self._combine == "mean":
            return average_scores(listener_scores)
        return min(listener_scores, key=lambda score: measure.direction * score)
