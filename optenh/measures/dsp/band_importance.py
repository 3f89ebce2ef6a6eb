"""Band importance and the transmission index, as in the SII (ANSI S3.5-1997)."""

import numpy as np

SDR_LIMIT_DB = 15
# The standard's critical bands and their importance (table B.1), as given in Loizou's code.
# fmt: off
CENTER_FREQUENCIES_HZ = np.array([
    150, 250, 350, 450, 570, 700, 840, 1000, 1170, 1370, 1600, 1850, 2150, 2500, 2900, 3400, 4000,
    4800, 5800, 7000, 8500,
])
BAND_IMPORTANCE = np.array([
    .0192, .0312, .0926, .1031, .0735, .0611, .0495, .0440, .0440, .0490, .0486, .0493, .0490,
    .0547, .0555, .0493, .0359, .0387, .0256, .0219, .0043,
])
# fmt: on


def compute_transmission_index(
    signal_power: np.ndarray, distortion_power: np.ndarray
) -> np.ndarray:
    """Map the signal-to-distortion ratio linearly from [-15, 15] dB to [0, 1], with clipping.

    Args:
        signal_power: Any shape. The index is 0 where this is 0, even without distortion.
        distortion_power: The same shape and scale.
    """
    with np.errstate(all="ignore"):
        sdr_db = 10 * np.log10(signal_power / distortion_power)
    # np.fmax, unlike np.clip, replaces the NaN of 0 / 0 with the lower limit.
    clipped_sdr_db = np.minimum(np.fmax(sdr_db, -SDR_LIMIT_DB), SDR_LIMIT_DB)
    return clipped_sdr_db / (2 * SDR_LIMIT_DB) + 0.5
