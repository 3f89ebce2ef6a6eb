"""Scale-invariant signal-to-distortion ratio (Le Roux et al., ICASSP 2019)."""

import numpy as np

from optenh.audio import Signal
from optenh.measures.base import Direction, Measure, Scorer

LIMIT_DB = 100.0  # Keeps the score finite when signal equals reference, so means are defined.


def create_scorer(reference: Signal, fs: int) -> Scorer:
    """Return a scorer for signals aligned with `reference` to the sample.

    Args:
        reference: Clean speech, shape (samples,), full scale ±1.
        fs: Sample rate in Hz. SI-SDR does not depend on it.

    Returns:
        A function from a signal, shape (samples,), to its SI-SDR in dB.
    """
    reference_energy = reference @ reference

    def compute_si_sdr(signal: Signal) -> float:
        gain = (reference @ signal) / reference_energy
        distortion = signal - gain * reference
        # No epsilon: with one, a nearly silent signal would score 0 dB.
        with np.errstate(divide="ignore"):
            ratio_db = 10 * np.log10(gain**2 * reference_energy / (distortion @ distortion))
        return np.clip(ratio_db, -LIMIT_DB, LIMIT_DB)

    return compute_si_sdr


SI_SDR = Measure(
    name="si_sdr",
    label="SI-SDR",
    summary="Waveform error after optimal scaling",
    direction=Direction.HIGHER,
    range=(-LIMIT_DB, LIMIT_DB),
    unit="dB",
    margin=0.5,
    needs_reference=True,
    is_fast=True,
    prepare=create_scorer,
)
