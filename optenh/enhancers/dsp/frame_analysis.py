"""The analysis of the input of MVDR and SE that does not depend on their parameters.

It comprises the power and the blind T60. For MVDR it adds the voice activity, the spatial model
that is estimated from the signal and, with microphone positions, the talker's direction. A study
computes it once for each scene and reuses it in every trial. `causal_analysis` has the causal form.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from optenh.audio.stft import HOP_S, Spectrum
from optenh.enhancers.base import ProcessingMode
from optenh.enhancers.dsp.array_model import ArrayModel, estimate_steering_vector
from optenh.enhancers.dsp.blind_estimates import (
    compute_band_powers,
    estimate_cleanness,
    estimate_t60,
)
from optenh.enhancers.dsp.blocked_psd import estimate_log_blocked_psd
from optenh.enhancers.dsp.doa import MusicDoaEstimator, compute_onset_weights
from optenh.enhancers.dsp.framing import concatenate_frames
from optenh.enhancers.dsp.power import compute_mean_power
from optenh.enhancers.dsp.spatial import covariance
from optenh.enhancers.dsp.spatial.sector import create_sector
from optenh.enhancers.dsp.spatial.segments import ModelSegment, estimate_model_segments
from optenh.enhancers.dsp.turns import MAX_STATIC_DURATION_S, find_turns
from optenh.enhancers.dsp.vad import VoiceActivityDetector

DOA_BLOCK_FRAMES = 64  # Frames for each direction estimate in a long turn.
DOA_TIME_CONSTANT_S = 1.0  # Of the covariance average: two-sided offline, one-sided if causal.
STEERING_CONTEXT_FRAMES = round(2 / HOP_S)  # On each side of a segment, for its estimated vector.
SPEECH_THRESHOLD_DB = 4.0  # Voice activity above which a frame counts as speech.
RESIDUAL_LOADING = np.float32(1e-3)  # Of the estimated noise covariance, for the residual's PSD.


class SteeringSegment(NamedTuple):
    """Consecutive frames with one talker direction.

    Attributes:
        frames: Their range.
        steering_vector: The plane wave from that direction, shape (channels, bins).
        turn: The range of frames, including `frames`, in which the same talker speaks.
    """

    frames: slice
    steering_vector: np.ndarray
    turn: slice


@dataclass(frozen=True, kw_only=True)
class FrameAnalysis:
    """Consecutive frames with their analysis. Offline, each part is computed on its first use.

    Attributes:
        spectrum: Shape (frames, channels, bins).
        power: Mean over channels, shape (frames, bins).
        t60_s: Blind estimate of the reverberation time.
        cleanness: From 0 for noisy or reverberant speech to 1 for clean speech.
        is_muted: Whether the frames contain digital silence, and must update no estimator. Only
            a causal analysis has such frames; offline, the silence is removed from the signal.
        is_steered: False without a beamformer, and until a causal analysis has detected speech.
        array_model: None if the microphone positions are unknown.
        activity_db: Level above the running minimum, shape (frames,).
        get_steering_segments: Returns a partition of the frames, with one talker direction for
            each part. It requires `array_model`.
        get_model_segments: Returns a partition of the frames, with one spatial model for each part.
            It requires `is_steered`.
        get_diffuseness: Returns how well a diffuse field describes the noise, from 0 to 1. It
            requires `array_model` and `is_steered`.
        smoothed_psds: Smoothing states of `log_diffuse_psd` and `log_residual_psd`, shape
            (2, bins). A causal analysis shares them with earlier frames.
    """

    spectrum: Spectrum
    power: np.ndarray
    t60_s: float
    cleanness: float
    is_muted: bool = False
    is_steered: bool = False
    array_model: ArrayModel | None = None
    activity_db: np.ndarray = field(default_factory=lambda: np.empty(0))
    get_steering_segments: Callable[[], list[SteeringSegment]] = list
    get_model_segments: Callable[[], list[ModelSegment]] = list
    get_diffuseness: Callable[[], float] = float
    smoothed_psds: np.ndarray = field(default_factory=lambda: np.empty(0))

    @cached_property
    def log_diffuse_psd(self) -> np.ndarray:
        """Natural logarithm of the diffuse PSD at the beamformer output, shape (frames, bins)."""
        assert self.array_model
        factor = self.array_model.diffuse_factor
        return concatenate_frames(
            [
                estimate_log_blocked_psd(
                    self.spectrum[frames], factor, steering_vector, self.smoothed_psds[0]
                )
                for frames, steering_vector, _ in self.get_steering_segments()
            ]
        )

    @cached_property
    def log_residual_psd(self) -> np.ndarray:
        """The same for the estimated noise covariance and RTF, in place of the geometric model."""
        log_psds = []
        for frames, model in self.get_model_segments():
            factor = covariance.factorize_matrix(model.noise_covariance, RESIDUAL_LOADING)
            log_psds.append(
                estimate_log_blocked_psd(
                    self.spectrum[frames], factor, model.rtf, self.smoothed_psds[1]
                )
            )
        return concatenate_frames(log_psds)

    @cached_property
    def estimated_steering_vectors(self) -> list[np.ndarray]:
        """For each steering segment, its plane wave refined from the signal's onsets."""
        weights = compute_onset_weights(self.power, np.zeros_like(self.power[0]))
        vectors = []
        for frames, plane_wave, turn in self.get_steering_segments():
            context = slice(
                max(frames.start - STEERING_CONTEXT_FRAMES, turn.start),
                min(frames.stop + STEERING_CONTEXT_FRAMES, turn.stop),
            )
            vectors.append(
                estimate_steering_vector(self.spectrum[context], weights[context], plane_wave)
            )
        return vectors


def analyze_offline(
    spectrum: Spectrum,
    fs: int,
    mics: np.ndarray | None,
    *,
    is_spatial: bool,
    padded_frame_count: int,
    mode: ProcessingMode,
) -> FrameAnalysis:
    """Analyse a complete recording.

    Args:
        spectrum: Shape (frames, channels, bins).
        fs: Sample rate in Hz.
        mics: Microphone positions in metres, shape (channels, 3), or None if they are unknown.
        is_spatial: Whether the frames will be beamformed.
        padded_frame_count: Number of initial frames that contain zero padding.
        mode: Gives the look, and whether the channels are the left and the right ear.
    """
    power = compute_mean_power(spectrum)
    band_powers = compute_band_powers(power, fs)
    t60_s = estimate_t60(band_powers)
    cleanness = estimate_cleanness(band_powers, t60_s)
    if not is_spatial:
        return FrameAnalysis(spectrum=spectrum, power=power, t60_s=t60_s, cleanness=cleanness)

    bin_count = spectrum.shape[2]
    array_model = None if mics is None else ArrayModel(mics, fs, bin_count, mode.binaural)
    activity_db = VoiceActivityDetector(fs, bin_count, padded_frame_count).step(power)
    is_speech = activity_db > SPEECH_THRESHOLD_DB

    @cache
    def get_model_segments() -> list[ModelSegment]:
        sector = create_sector(mode.look, array_model)
        return estimate_model_segments(spectrum, power, is_speech, fs=fs, sector=sector)

    @cache
    def get_steering_segments() -> list[SteeringSegment]:
        assert array_model
        if mode.look is None:
            return _find_steering_segments(spectrum, power, is_speech, fs, array_model)
        return [
            SteeringSegment(frames, model.direct_path, turn=frames)
            for frames, model in get_model_segments()
        ]

    @cache
    def get_diffuseness() -> float:
        assert array_model
        matrix = np.sum([model.noise_coherence for _, model in get_model_segments()], axis=0)
        return array_model.estimate_diffuseness(matrix)

    return FrameAnalysis(
        spectrum=spectrum,
        power=power,
        t60_s=t60_s,
        cleanness=cleanness,
        is_steered=True,
        array_model=array_model,
        activity_db=activity_db,
        get_steering_segments=get_steering_segments,
        get_model_segments=get_model_segments,
        get_diffuseness=get_diffuseness,
        smoothed_psds=np.zeros((2, bin_count), np.float32),
    )


def _find_steering_segments(
    spectrum: Spectrum, power: np.ndarray, is_speech: np.ndarray, fs: int, array_model: ArrayModel
) -> list[SteeringSegment]:
    """Divide the frames into turns, and find the direction in each by MUSIC."""
    estimator = MusicDoaEstimator(fs, spectrum.shape[2], array_model.mics, array_model.binaural)
    candidates = estimator.compute_coarse_steering_vectors()
    frame_weights = np.where(is_speech, 1, 0) + 1e-3
    segments = []
    for turn in find_turns(spectrum, power, is_speech, estimator.bins, candidates):
        if (turn.stop - turn.start) * HOP_S <= MAX_STATIC_DURATION_S:
            blocks = [turn]
            covariances = [estimator.step(spectrum[turn], power[turn])]
        else:
            block_starts = range(turn.start, turn.stop, DOA_BLOCK_FRAMES)
            blocks = [slice(start, stop) for start, stop in pairwise([*block_starts, turn.stop])]
            covariances = _smooth_covariances(
                [estimator.step(spectrum[b], power[b], frame_weights[b]) for b in blocks]
            )
        for block, block_covariance in zip(blocks, covariances, strict=True):
            direction = estimator.estimate_direction(block_covariance)
            steering_vector = array_model.compute_steering_vector(direction)
            segments.append(SteeringSegment(block, steering_vector, turn))
    return segments


def _smooth_covariances(covariances: list[np.ndarray]) -> list[np.ndarray]:
    """Smooth the covariances of consecutive blocks with a two-sided exponential window."""
    indices = np.arange(len(covariances))
    distances_s = np.abs(np.subtract.outer(indices, indices)) * DOA_BLOCK_FRAMES * HOP_S
    weights = np.exp(-distances_s / DOA_TIME_CONSTANT_S)
    return list(np.tensordot(weights, np.array(covariances), axes=1))
