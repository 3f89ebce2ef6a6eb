"""The frequency bands of the Speech Intelligibility Index (ANSI S3.5-1997)."""

from functools import cache
from pathlib import Path

import numpy as np


@cache
def load_band_table(procedure: str) -> np.ndarray:
    """Return a structured array with each band's frequencies, importance and standard levels.

    Args:
        procedure: "third_octave", "critical" or "octave".

    Returns:
        One row for each band. The fields are the columns of data/sii_bands.csv.
    """
    path = Path(__file__).with_name("data") / "sii_bands.csv"
    table = np.genfromtxt(path, dtype=None, delimiter=",", names=True)
    return table[table["procedure"] == procedure]
