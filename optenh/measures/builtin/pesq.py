"""PESQ (ITU-T P.862 and P.862.2) as MOS-LQO, computed by the pesq package."""

import math
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.errors import InputError
from optenh.measures.base import Direction, Measure, Scorer

# The package's C code overruns a buffer of 50 utterances, which gives wrong scores or a crash.
# An utterance and its pause last at least 0.4 s, so a segment of this duration is safe.
MAX_SEGMENT_DURATION_S = 20
# Segments whose peak is this far below the reference's peak are skipped. PESQ normalizes the level
# of each segment, so it would treat their noise floor as speech.
PAUSE_THRESHOLD_DB = -40.0
MIN_SCORE = 1.0


def create_scorer(reference: Signal, fs: int, mode: Literal["wb", "nb"]) -> Scorer:
    """Return a function from a signal, shape (samples,), to its mean PESQ over segments.

    Args:
        reference: Clean speech, shape (samples,).
        fs: Sample rate in Hz.
        mode: "wb" for wide-band PESQ (P.862.2), "nb" for narrow-band PESQ (P.862).
    """
    import pesq  # Imported here, so that users without a PESQ licence never load it.

    segments = _find_active_segments(reference, fs)

    def score_segment(reference_segment: Signal, signal_segment: Signal) -> float | None:
        """Return the PESQ of one segment, or None if it is undefined."""
        if not signal_segment.any():
            return None
        result = pesq.pesq(
            fs,
            ref=_normalize_exponent(reference_segment),
            deg=_normalize_exponent(signal_segment),
            mode=mode,
            on_error=pesq.PesqError.RETURN_VALUES,
        )
        if result == pesq.PesqError.NO_UTTERANCES_DETECTED or np.isnan(result):
            return None
        if result < 0:
            raise RuntimeError(f"the pesq package failed with error code {result}")
        return result

    def compute_pesq(signal: Signal) -> float:
        segment_scores = []
        for segment in segments:
            segment_score = score_segment(reference[segment], signal[segment])
            if segment_score is not None:
                segment_scores.append(segment_score)
            elif score_segment(reference[segment], reference[segment]) is not None:
                # The reference is valid, so the signal is the cause. Skipping would reward muting.
                segment_scores.append(MIN_SCORE)
        if not segment_scores:
            raise InputError("PESQ detects no speech in the reference; expected an utterance")
        return float(np.mean(segment_scores))

    return compute_pesq


def _find_active_segments(reference: Signal, fs: int) -> list[slice]:
    """Split `reference` into equal segments that PESQ can process, and drop the pauses."""
    segment_count = math.ceil(len(reference) / (MAX_SEGMENT_DURATION_S * fs))
    boundaries = np.linspace(0, len(reference), segment_count + 1).astype(int)
    segments = [slice(start, end) for start, end in pairwise(boundaries)]
    pause_threshold = compute_peak(reference) * 10 ** (PAUSE_THRESHOLD_DB / 20)
    return [segment for segment in segments if compute_peak(reference[segment]) > pause_threshold]


def _normalize_exponent(signal: Signal) -> Signal:
    """Scale the peak into [0.5, 1), so that the package's float32 arithmetic cannot underflow.

    The factor is a power of two, so no sample is rounded.
    """
    _, exponent = np.frexp(compute_peak(signal))
    return np.ldexp(signal, -exponent)


_define_measure = partial(
    Measure, direction=Direction.HIGHER, margin=0.1, needs_reference=True, min_seconds=0.25
)
PESQ = _define_measure(
    name="pesq",
    label="PESQ",
    summary="Perceived quality, wide-band",
    range=(MIN_SCORE, 4.65),
    rates=(16_000,),
    narrow_band="pesq_nb",
    prepare=partial(create_scorer, mode="wb"),
)
PESQ_NB = _define_measure(
    name="pesq_nb",
    label="PESQ-NB",
    summary="Perceived quality, telephone band",
    range=(MIN_SCORE, 4.55),
    rates=(8_000, 16_000),
    prepare=partial(create_scorer, mode="nb"),
)
