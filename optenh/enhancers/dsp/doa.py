"""Direction of arrival by MUSIC (Schmidt, 1986), from onsets, where the direct sound dominates."""

from functools import lru_cache

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio import SPEED_OF_SOUND, hrtf
from optenh.audio.stft import Spectrum, get_bin_frequencies

BAND_HZ = (500, 4000)
MAX_PLANAR_HEIGHT_M = 0.005  # An array whose vertical extent is below this is horizontal.
FRONTAL_AZIMUTHS_DEG = range(-hrtf.MAX_TALKER_AZIMUTH_DEG, hrtf.MAX_TALKER_AZIMUTH_DEG + 1, 5)
COARSE_AZIMUTHS_DEG = range(0, 360, 4)
COARSE_PLANAR_ELEVATIONS_DEG = range(10, 41, 30)


def compute_steering_vectors(
    frequencies_hz: np.ndarray, mics: np.ndarray, directions: np.ndarray, binaural: bool = False
) -> np.ndarray:
    """Return the array's response to plane waves, shape (bins, channels, directions).

    Args:
        frequencies_hz: Shape (bins,).
        mics: Microphone positions in metres, shape (channels, 3).
        directions: Unit vectors toward the source, shape (3, directions).
        binaural: Return HRTFs with a mean power of 1 over the ears. Otherwise the vectors are
            free-field responses relative to channel 0.
    """
    if binaural:
        direction_indices = hrtf.find_nearest_directions(directions)
        hrtfs = hrtf.get_transfer_functions(frequencies_hz, direction_indices)
        return hrtfs * (2**0.5 / np.linalg.norm(hrtfs, axis=1, keepdims=True).clip(1e-9))
    time_advance_s = ((mics - mics[0]) @ directions / SPEED_OF_SOUND).astype(np.float32)
    phase = (2 * np.pi * frequencies_hz).astype(np.float32)[:, None, None] * time_advance_s
    steering_vectors = np.empty(phase.shape, np.complex64)
    steering_vectors.real = np.cos(phase)
    steering_vectors.imag = np.sin(phase)
    return steering_vectors


def select_band_bins(bin_count: int, fs: int) -> np.ndarray:
    """Return the indices of every second frequency bin in `BAND_HZ`."""
    frequencies_hz = get_bin_frequencies(bin_count, fs)
    low_hz, high_hz = BAND_HZ
    return np.flatnonzero((frequencies_hz >= low_hz) & (frequencies_hz <= high_hz))[::2]


class MusicDoaEstimator:
    """Estimates the direction of a single source from every second bin in `BAND_HZ`.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
        mics: Microphone positions in metres, shape (channels, 3).
        binaural: Whether the channels are the left and the right ear.

    Attributes:
        bins: The indices of the frequency bins that it uses, called the band bins.
    """

    def __init__(self, fs: int, bin_count: int, mics: np.ndarray, binaural: bool = False) -> None:
        self.bins = select_band_bins(bin_count, fs)
        self._frequencies_hz = get_bin_frequencies(bin_count, fs)[self.bins]
        self._mics = mics
        self._binaural = binaural
        # A horizontal array has the same response above and below its plane.
        self._is_planar = np.ptp(mics[:, 2]) < MAX_PLANAR_HEIGHT_M
        self._smoothed_power = np.zeros(len(self.bins), np.float32)
        # A talker seldom moves far, so successive searches use the same grids.
        self._get_grid = lru_cache(maxsize=4)(self._compute_grid)

    def step(
        self, spectrum: Spectrum, power: np.ndarray, frame_weights: np.ndarray | float = 1
    ) -> np.ndarray:
        """Return the onset-weighted spatial covariance, shape (band bins, channels, channels).

        Args:
            spectrum: The next frames, shape (frames, channels, bins).
            power: Their power averaged over channels, shape (frames, bins).
            frame_weights: A scalar, or shape (frames,).
        """
        onset_weights = compute_onset_weights(power.take(self.bins, axis=1), self._smoothed_power)
        weights = onset_weights.T * np.float32(frame_weights)
        x = spectrum[:, :, self.bins].transpose(2, 1, 0).copy()
        return ((x * weights[:, None]) @ x.conj().transpose(0, 2, 1)).astype(np.complex128)

    def estimate_direction(self, covariance: np.ndarray) -> np.ndarray:
        """Return the unit vector toward the source, shape (3, 1), for a covariance from `step`."""
        if self._binaural:
            return self._estimate_frontal_direction(covariance)
        eigenvectors = np.linalg.eigh(covariance).eigenvectors
        principal_conjugate = eigenvectors[:, :, -1].conj().astype(np.complex64)
        coarse_elevations = COARSE_PLANAR_ELEVATIONS_DEG if self._is_planar else range(-84, 85, 8)
        azimuth, elevation = self._search_grid(
            principal_conjugate, COARSE_AZIMUTHS_DEG, coarse_elevations
        )
        fine_elevations = (
            range(0, 86, 5) if self._is_planar else range(elevation - 8, elevation + 9, 2)
        )
        angles_deg = self._search_grid(
            principal_conjugate, range(azimuth - 4, azimuth + 5), fine_elevations
        )
        return to_unit_vectors(angles_deg[:, None])

    def compute_coarse_steering_vectors(self) -> np.ndarray:
        """Return a grid over all talker directions, shape (band bins, channels, directions)."""
        if self._binaural:
            return self._get_grid(FRONTAL_AZIMUTHS_DEG, range(1))[1]
        elevations_deg = COARSE_PLANAR_ELEVATIONS_DEG if self._is_planar else range(-45, 46, 15)
        return self._get_grid(COARSE_AZIMUTHS_DEG, elevations_deg)[1]

    def _search_grid(
        self, principal_conjugate: np.ndarray, azimuths_deg: range, elevations_deg: range
    ) -> np.ndarray:
        """Return the azimuth and elevation, in degrees, at the peak of the pseudo-spectrum."""
        angles_deg, steering_vectors = self._get_grid(azimuths_deg, elevations_deg)
        projections = np.abs(principal_conjugate[:, None] @ steering_vectors)[:, 0]
        pseudo_spectra = 1 / np.maximum(1 - projections**2 / len(self._mics), 1e-3)
        normalized_spectra = pseudo_spectra / pseudo_spectra.max(axis=1, keepdims=True)
        return angles_deg[:, np.argmax(normalized_spectra.sum(axis=0))]

    def _estimate_frontal_direction(self, covariance: np.ndarray) -> np.ndarray:
        """Find the talker in front of the listener by the interaural phase difference.

        With two microphones, MUSIC is biased toward any louder source at the side.
        """
        angles_deg, steering_vectors = self._get_grid(FRONTAL_AZIMUTHS_DEG, range(1))
        interaural_coherence = covariance[:, 1, 0] / (
            np.abs(covariance[:, 0, 0] * covariance[:, 1, 1]) ** 0.5 + 1e-30
        )
        expected_phasors = np.sign(steering_vectors[:, 0] * steering_vectors[:, 1].conj())
        best_index = (interaural_coherence @ expected_phasors).real.argmax()
        return to_unit_vectors(angles_deg[:, [best_index]])

    def _compute_grid(
        self, azimuths_deg: range, elevations_deg: range
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair of angles, shape (2, directions), and the steering vectors for them."""
        angles_deg = np.array(np.meshgrid(azimuths_deg, elevations_deg)).reshape(2, -1)
        steering_vectors = compute_steering_vectors(
            self._frequencies_hz, self._mics, to_unit_vectors(angles_deg), self._binaural
        )
        return angles_deg, steering_vectors


def to_unit_vectors(angles_deg: np.ndarray) -> np.ndarray:
    """Convert azimuths and elevations, shape (2, directions), to vectors, shape (3, directions)."""
    azimuth, elevation = np.radians(angles_deg)
    horizontal = np.cos(elevation)
    return np.array([horizontal * np.cos(azimuth), horizontal * np.sin(azimuth), np.sin(elevation)])


@kernel
def compute_onset_weights(power: np.ndarray, smoothed_power: np.ndarray) -> np.ndarray:
    """Return weights, shape (frames, bins), near 1 / power at onsets and near 0 elsewhere.

    Args:
        power: Shape (frames, bins).
        smoothed_power: Recursive average of earlier frames, shape (bins,). Updated in place;
            zero before the first frame.
    """
    weights = np.empty(power.shape, np.float32)
    for frame in range(len(power)):
        for k in range(len(smoothed_power)):
            current = power[frame, k]
            previous = smoothed_power[k] if smoothed_power[k] > 0 else current
            weights[frame, k] = max(1 - 3 * previous / current, 1e-6) / current
            smoothed_power[k] = 0.7 * previous + 0.3 * current
    return weights
