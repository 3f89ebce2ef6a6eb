"""Head-related transfer functions of a KEMAR manikin (Gardner and Martin, MIT, 1994).

The head faces +x, with +y to its left and +z up. The transfer functions are diffuse-field
equalised, which removes the responses of the loudspeaker and the ear canal. A `head_size` other
than 1 scales the frequency axis, to model a larger or smaller head.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import fft

from optenh.audio.signals import SPEED_OF_SOUND

if TYPE_CHECKING:
    from scipy.spatial import KDTree

EAR_POSITIONS_M = np.array([[0, 0.09, 0], [0, -0.09, 0]])  # Left, then right.
MAX_TALKER_AZIMUTH_DEG = 30  # A listener faces the talker to within this angle.
SAMPLE_RATE_HZ = 44_100
FFT_SIZE = 1_024
# The loudspeaker had too little output at low frequencies. Over this range, a spherical head model
# is crossfaded into the measurements.
CROSSFADE_RANGE_HZ = (100, 250)


@dataclass(frozen=True, kw_only=True)
class _HrtfDataset:
    """The equalised measurements, on the frequency grid of FFT_SIZE and SAMPLE_RATE_HZ."""

    direction_tree: KDTree
    spectra: np.ndarray  # complex64, shape (bins, 2, directions).
    interaural_coherence: np.ndarray  # Shape (bins,).


def compute_unit_vectors(azimuth_rad: np.ndarray, elevation_rad: np.ndarray) -> np.ndarray:
    """Return the Cartesian directions, shape (3, ...), for SOFA's spherical coordinates."""
    horizontal = np.cos(elevation_rad)
    return np.array(
        [horizontal * np.cos(azimuth_rad), horizontal * np.sin(azimuth_rad), np.sin(elevation_rad)]
    )


def find_nearest_directions(directions: np.ndarray) -> np.ndarray:
    """Return the index of the nearest measurement for unit vectors of shape (3, directions)."""
    _, indices = _load_dataset().direction_tree.query(directions.T)
    return indices


def get_transfer_functions(
    frequencies_hz: np.ndarray, direction_indices: np.ndarray, head_size: float = 1
) -> np.ndarray:
    """Return the HRTFs, shape (bins, 2, directions), with zero delay at the centre of the head.

    Args:
        frequencies_hz: Shape (bins,).
        direction_indices: From `find_nearest_directions`, shape (directions,).
        head_size: The size of the head relative to KEMAR.
    """
    spectra = _load_dataset().spectra.take(direction_indices, axis=-1)
    return _interpolate_bins(spectra, frequencies_hz * head_size)


def compute_interaural_coherence(frequencies_hz: np.ndarray, head_size: float = 1) -> np.ndarray:
    """Return the ears' diffuse-field coherence, shape (2, 2, bins). By symmetry it is real."""
    coherence = _interpolate_bins(_load_dataset().interaural_coherence, frequencies_hz * head_size)
    ones = np.ones(len(frequencies_hz))
    return np.array([[ones, coherence], [coherence, ones]])


def _interpolate_bins(table: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """Interpolate linearly along the first axis of `table`, which is the dataset's FFT bins."""
    # The upper limit keeps `lower + 1` inside the table.
    positions = np.minimum(frequencies_hz * FFT_SIZE / SAMPLE_RATE_HZ, len(table) - 1.001)
    lower = positions.astype(int)
    fraction = (positions % 1).astype(np.float32)
    values = np.diff(table, axis=0)[lower]
    values *= fraction.reshape(-1, *[1] * (table.ndim - 1))
    values += table[lower]
    return values


@cache
def _load_dataset() -> _HrtfDataset:
    from scipy.spatial import KDTree

    spectra, directions = _read_sofa_file(Path(__file__).with_name("data") / "kemar.sofa")
    frequencies_hz = fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE_HZ)[:, None, None]
    spectra /= _compute_diffuse_field_response(spectra)[:, None, None]

    # Remove the loudspeaker's delay and polarity, as measured from the frontal direction.
    frontal_response = fft.irfft(spectra[:, 0, directions[0].argmax()])
    onset = np.abs(frontal_response).argmax()
    polarity = np.sign(frontal_response[onset])
    spectra *= polarity * np.exp(2j * np.pi * frequencies_hz * onset / SAMPLE_RATE_HZ)

    # At low frequencies, the delay on a rigid sphere is 1.5 times the free-field delay.
    path_differences_m = EAR_POSITIONS_M @ directions
    sphere_spectra = np.exp(3j * np.pi * frequencies_hz * path_differences_m / SPEED_OF_SOUND)
    sphere_weight = np.interp(frequencies_hz, CROSSFADE_RANGE_HZ, (1, 0))
    spectra += sphere_weight * (sphere_spectra - spectra)

    spectra /= np.sqrt(np.mean(np.abs(spectra) ** 2, axis=(1, 2), keepdims=True))
    return _HrtfDataset(
        direction_tree=KDTree(directions.T),
        spectra=spectra.astype(np.complex64, order="C"),
        interaural_coherence=np.mean(spectra[:, 0] * spectra[:, 1].conj(), axis=1).real,
    )


def _read_sofa_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the spectra, (bins, 2, directions), and their unit vectors, (3, directions)."""
    import h5py

    with h5py.File(path) as file:
        spectra = fft.rfft(file["Data.IR"][:], FFT_SIZE).transpose(2, 1, 0)
        azimuth, elevation = np.radians(file["SourcePosition"][:, :2].T)
    return spectra, compute_unit_vectors(azimuth, elevation)


def _compute_diffuse_field_response(spectra: np.ndarray) -> np.ndarray:
    """Return the minimum-phase spectrum, shape (bins,), with the RMS magnitude of `spectra`."""
    log_magnitude = np.log(np.mean(np.abs(spectra) ** 2, axis=(1, 2))) / 2
    cepstrum = fft.irfft(log_magnitude)
    middle = FFT_SIZE // 2
    causal_cepstrum = np.r_[cepstrum[0], 2 * cepstrum[1:middle], cepstrum[middle]]
    return np.exp(fft.rfft(causal_cepstrum, FFT_SIZE))
