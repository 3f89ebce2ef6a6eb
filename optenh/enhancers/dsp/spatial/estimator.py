"""The talker's steering vector and the covariance of the noise, estimated from the signal.

For a block of frames:

1. A first mask comes from the power, and from the look if there is one.
2. The onsets in that mask give the talker's direct path.
3. A beamformer toward it removes most of the noise, so the power of its output gives a better mask.
4. A spatial mixture model refines that mask.
5. The mask weights the covariances of the talker and the noise. The relative transfer function
   (RTF) follows by covariance whitening (Markovich-Golan and Gannot, ICASSP 2015).

Offline, one block holds seconds of audio. A stream adds short blocks to decaying sums.
"""

from dataclasses import dataclass

import numpy as np

from optenh.audio.stft import HOP_S, Spectrum
from optenh.enhancers.dsp.doa import compute_onset_weights
from optenh.enhancers.dsp.power import compute_mean_power
from optenh.enhancers.dsp.spatial import covariance, masks
from optenh.enhancers.dsp.spatial.covariance import RecursiveCovariance
from optenh.enhancers.dsp.spatial.delays import DelayEstimator, TalkerChangeDetector
from optenh.enhancers.dsp.spatial.sector import Sector

# The fraction of the noise's coherence that is subtracted from that of the onsets. Below 1, the
# talker remains if there is no noise.
NOISE_SUBTRACTION = 0.9
PILOT_LOADING = np.float32(1e-3)  # For the beamformer of step 3, whose steering is coarse.
RTF_LOADING = np.float32(1e-4)
POWER_ITERATION_COUNT = 3
SUSTAINED_WEIGHT = 0.1  # Of speech after an onset, which is more reverberant, in the RTF.
OUTPUT_POWER_FLOOR = 1e-3  # Of a bin's mean output power, for the power weighting.
OUTPUT_POWER_DECAY = 0.9  # The most by which that mean falls from one block to the next.
# The time constants of a stream. The first two count only frames with speech.
DIRECTION_TIME_CONSTANT_S = 0.5
SPEECH_TIME_CONSTANT_S = 2.0
NOISE_TIME_CONSTANT_S = 4.0
# On the talker's statistics when a stream's talker changes. With them intact, the mixture model
# would classify the new talker as noise for many seconds.
TALKER_CHANGE_FACTOR = 0.1


@dataclass(frozen=True, kw_only=True)
class SpatialModel:
    """The estimates for one talker position, in the layouts of `covariance`.

    Attributes:
        direct_path: The steering vector of the direct sound.
        rtf: The array's actual response to the talker, with the norm and phase of `direct_path`.
        noise_covariance: Of everything but the talker, scaled to a mean power of 1.
        noise_coherence: Like that, but every frame counts equally and the mask is the first one.
        weighted_covariance: Of all frames, each divided by the beamformer's output power, and
            scaled likewise. It gives the wMPDR beamformer (Nakatani and Kinoshita, SPL 2019).
    """

    direct_path: np.ndarray
    rtf: np.ndarray
    noise_covariance: np.ndarray
    noise_coherence: np.ndarray
    weighted_covariance: np.ndarray


class SpatialEstimator:
    """Estimates a `SpatialModel` from consecutive blocks of frames.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
        sector: Where the talker is, or None for the source with the strongest onsets.
        iteration_count: Iterations of the mixture model for each block.
    """

    def __init__(
        self, fs: int, bin_count: int, sector: Sector | None, iteration_count: int
    ) -> None:
        self._iteration_count = iteration_count
        self._sector = sector
        self._locator = sector or DelayEstimator(fs, bin_count)
        self._change_detector = TalkerChangeDetector(fs, bin_count)
        self._output_presence = masks.PresenceEstimator(bin_count)
        self._mixture = masks.AngularMixture(fs, bin_count)
        self._onset_state = np.zeros(bin_count, np.float32)
        self._mean_output_power = np.zeros(bin_count, np.float32)
        self._onset_coherence = RecursiveCovariance()
        self._noise_coherence = RecursiveCovariance()
        self._pilot_covariance = RecursiveCovariance()
        self._speech_covariance = RecursiveCovariance()
        self._noise_covariance = RecursiveCovariance()
        self._weighted_covariance = RecursiveCovariance()

    def add_noise(self, spectrum: Spectrum, power: np.ndarray, presence: np.ndarray) -> None:
        """Add the noise in frames of another talker. The arguments are as for `step`."""
        weights = _compute_noise_weights(presence)
        for statistics, statistic_weights in (
            (self._noise_coherence, weights / power),
            (self._mixture.noise_shape, weights / power),
            (self._pilot_covariance, weights),
            (self._noise_covariance, weights),
        ):
            statistics.estimate_matrix(spectrum, statistic_weights)
            statistics.finish_block()

    def step(
        self,
        spectrum: Spectrum,
        power: np.ndarray,
        presence: np.ndarray,
        is_speech: np.ndarray,
        limiter_gains: np.ndarray | float = 1.0,
    ) -> SpatialModel:
        """Return the model after the next block.

        Args:
            spectrum: Shape (frames, channels, bins).
            power: Its power averaged over channels, shape (frames, bins).
            presence: The mask of a `PresenceEstimator` for that power.
            is_speech: The frames that update the talker's statistics, shape (frames,).
            limiter_gains: Factors on the power in the covariances that are not normalised by it,
                shape (frames, bins).
        """
        sector_mask = self._sector.estimate_mask(spectrum, power) if self._sector else 1
        first_mask = presence * sector_mask
        frame_weights = np.where(is_speech, np.float32(1), np.float32(1e-3))[:, None]
        onset_weights = compute_onset_weights(power, self._onset_state)

        onsets = self._onset_coherence.estimate_matrix(
            spectrum, frame_weights * first_mask * onset_weights
        )
        noise = self._noise_coherence.estimate_matrix(spectrum, np.square(1 - first_mask) / power)
        direct_path = self._locator.find_direct_path(onsets - NOISE_SUBTRACTION * noise)
        speech_frame_count = int(np.count_nonzero(is_speech))
        if not self._sector and self._change_detector.step(direct_path, speech_frame_count):
            self._speech_covariance.scale_past(TALKER_CHANGE_FACTOR)
            self._mixture.speech_shape.scale_past(TALKER_CHANGE_FACTOR)

        pilot_covariance = self._pilot_covariance.estimate_matrix(
            spectrum, limiter_gains * (1 - first_mask)
        )
        pilot_factor = covariance.factorize_matrix(pilot_covariance, PILOT_LOADING)
        pilot_power = _compute_output_power(pilot_factor, direct_path, spectrum)
        prior = masks.limit_probability(self._output_presence.step(pilot_power) * sector_mask)
        mask = self._mixture.refine_mask(spectrum, power, prior, self._iteration_count)

        speech_weights = frame_weights * mask * (SUSTAINED_WEIGHT + onset_weights * power)
        speech_covariance = self._speech_covariance.estimate_matrix(
            spectrum, limiter_gains * speech_weights
        )
        noise_covariance = self._noise_covariance.estimate_matrix(
            spectrum, limiter_gains * _compute_noise_weights(mask)
        )
        noise_factor = covariance.factorize_matrix(noise_covariance, RTF_LOADING)
        rtf = _estimate_rtf(speech_covariance, noise_factor, direct_path)
        power_weights = self._compute_power_weights(
            _compute_output_power(noise_factor, rtf, spectrum)
        )
        model = SpatialModel(
            direct_path=direct_path,
            rtf=rtf,
            noise_covariance=noise_covariance,
            noise_coherence=noise,
            weighted_covariance=self._weighted_covariance.estimate_matrix(spectrum, power_weights),
        )
        self._finish_block(speech_s=speech_frame_count * HOP_S, total_s=len(power) * HOP_S)
        return model

    def _compute_power_weights(self, output_power: np.ndarray) -> np.ndarray:
        self._mean_output_power = np.maximum(
            output_power.mean(axis=0), OUTPUT_POWER_DECAY * self._mean_output_power
        )
        return 1 / (output_power + OUTPUT_POWER_FLOOR * self._mean_output_power)

    def _finish_block(self, *, speech_s: float, total_s: float) -> None:
        self._onset_coherence.finish_block(np.exp(-speech_s / DIRECTION_TIME_CONSTANT_S))
        for statistics in (self._speech_covariance, self._mixture.speech_shape):
            statistics.finish_block(np.exp(-speech_s / SPEECH_TIME_CONSTANT_S))
        for statistics in (
            self._noise_coherence,
            self._pilot_covariance,
            self._mixture.noise_shape,
            self._noise_covariance,
            self._weighted_covariance,
        ):
            statistics.finish_block(np.exp(-total_s / NOISE_TIME_CONSTANT_S))


def _compute_noise_weights(mask: np.ndarray) -> np.ndarray:
    """Return (1 - mask)³, since speech in the noise covariance would cancel the talker."""
    absence = 1 - mask
    return absence * absence * absence


def _compute_output_power(
    factor: np.ndarray, steering_vector: np.ndarray, spectrum: Spectrum
) -> np.ndarray:
    """Return the power of an MVDR beamformer's output, shape (frames, bins)."""
    weights = covariance.compute_mvdr_weights(factor, steering_vector)
    return compute_mean_power(covariance.apply_weights(weights, spectrum))


def _estimate_rtf(
    speech_covariance: np.ndarray, noise_factor: np.ndarray, direct_path: np.ndarray
) -> np.ndarray:
    """Return the principal eigenvector of Φs Φn⁻¹, by power iteration from `direct_path`."""
    rtf = direct_path
    for _ in range(POWER_ITERATION_COUNT):
        product = covariance.multiply_vector(
            speech_covariance, covariance.solve_system(noise_factor, rtf)
        )
        rtf = product + 1e-6 * direct_path  # For a bin without signal.
        rtf /= np.sqrt(np.square(np.abs(rtf)).mean(axis=0) + covariance.MIN_POWER)
    # Dividing by the first channel would add that microphone's reflections to the output.
    return rtf * np.sign((rtf.conj() * direct_path).sum(axis=0) + covariance.MIN_POWER)
