"""The causal form of `frame_analysis`. Its estimates are updated about four times a second."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from optenh.audio.stft import HOP_S, Spectrum
from optenh.enhancers.base import ProcessingMode
from optenh.enhancers.dsp.array_model import ArrayModel
from optenh.enhancers.dsp.blind_estimates import (
    FALLBACK_T60_S,
    compute_band_powers,
    estimate_cleanness,
    estimate_t60,
)
from optenh.enhancers.dsp.doa import MusicDoaEstimator
from optenh.enhancers.dsp.frame_analysis import (
    DOA_TIME_CONSTANT_S,
    SPEECH_THRESHOLD_DB,
    FrameAnalysis,
    SteeringSegment,
)
from optenh.enhancers.dsp.power import compute_mean_power
from optenh.enhancers.dsp.spatial.estimator import SpatialModel
from optenh.enhancers.dsp.spatial.sector import create_sector
from optenh.enhancers.dsp.spatial.segments import ModelSegment
from optenh.enhancers.dsp.spatial.tracker import SpatialTracker
from optenh.enhancers.dsp.vad import VoiceActivityDetector

UPDATE_PERIOD_FRAMES = 16  # Between updates of the direction, the spatial model and the T60.
T60_HISTORY_FRAMES = round(8 / HOP_S)  # Input of the T60 estimate.
# Voice activity above which a frame updates the talker's spatial model. The masks reject the noise
# in such a frame, so it can be lower than the threshold for MUSIC.
MODEL_THRESHOLD_DB = 2.5


class CausalAnalyzer:
    """Analyses frames as they arrive. The result does not depend on the number in each step.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
        mics: Microphone positions in metres, shape (channels, 3), or None if they are unknown.
        is_spatial: Whether the frames will be beamformed.
        mode: Gives the initial look, and whether the channels are the left and the right ear.

    Attributes:
        band_powers: The last `T60_HISTORY_FRAMES` before the latest update that are not muted,
            shape (frames, bands).
        look: The talker's direction, or None. A change applies from the next update.
    """

    def __init__(
        self,
        fs: int,
        bin_count: int,
        mics: np.ndarray | None,
        *,
        is_spatial: bool,
        mode: ProcessingMode,
    ) -> None:
        self.band_powers = compute_band_powers(np.empty((0, bin_count), np.float32), fs)
        self.look = mode.look
        self._fs = fs
        self._is_spatial = is_spatial
        self._t60_s = FALLBACK_T60_S
        self._cleanness = 0.0
        self._analyses_since_update: list[FrameAnalysis] = []
        self._frames_until_update = UPDATE_PERIOD_FRAMES

        self._vad = VoiceActivityDetector(fs, bin_count)
        self._smoothed_psds = np.zeros((2, bin_count), np.float32)
        self._tracker = SpatialTracker(fs, bin_count)
        self._model: SpatialModel | None = None  # Until there is speech or a sector.
        self._diffuseness = 0.0
        self._array_model = None
        self._direction_tracker = None
        if is_spatial and mics is not None:
            self._array_model = ArrayModel(mics, fs, bin_count, mode.binaural)
            self._direction_tracker = _DirectionTracker(fs, self._array_model)
        self._sector_look = mode.look
        self._sector = create_sector(mode.look, self._array_model)

    def step(self, spectrum: Spectrum, is_muted: np.ndarray) -> Iterator[FrameAnalysis]:
        """Yield the analysis of the next frames, split at each update and around muted frames.

        Args:
            spectrum: Shape (frames, channels, bins).
            is_muted: Whether each frame contains digital silence, shape (frames,).
        """
        start = 0
        while start < len(spectrum):
            block_mask = is_muted[start : start + self._frames_until_update]
            frame_count = int((block_mask != block_mask[0]).argmax()) or len(block_mask)
            analysis = self._analyze_block(
                spectrum[start : start + frame_count], bool(block_mask[0])
            )
            if not analysis.is_muted:
                self._analyses_since_update.append(analysis)
            start += frame_count
            self._frames_until_update -= frame_count
            if self._frames_until_update == 0:
                self._update_estimates()
            yield analysis

    def _analyze_block(self, spectrum: Spectrum, is_muted: bool) -> FrameAnalysis:
        power = compute_mean_power(spectrum)
        create_analysis = partial(
            FrameAnalysis,
            spectrum=spectrum,
            power=power,
            t60_s=self._t60_s,
            cleanness=self._cleanness,
            is_muted=is_muted,
        )
        if not self._is_spatial:
            return create_analysis()
        frames = slice(0, len(spectrum))
        model_segments = [ModelSegment(frames, self._model)] if self._model else []
        diffuseness = self._diffuseness
        steering_segments = []
        if self._direction_tracker:
            steering_vector = self._direction_tracker.steering_vector
            steering_segments = [SteeringSegment(frames, steering_vector, turn=frames)]
        analysis = create_analysis(
            is_steered=self._model is not None,
            array_model=self._array_model,
            # With infinite activity, no threshold takes a muted frame for noise.
            activity_db=np.full(len(power), np.inf) if is_muted else self._vad.step(power),
            get_steering_segments=lambda: steering_segments,
            get_model_segments=lambda: model_segments,
            get_diffuseness=lambda: diffuseness,
            smoothed_psds=self._smoothed_psds,
        )
        # The blocks share the smoothing states, so the cached properties are evaluated in order.
        if steering_segments and not is_muted:
            _ = analysis.log_diffuse_psd
        if model_segments and not is_muted:
            _ = analysis.log_residual_psd
        return analysis

    def _update_estimates(self) -> None:
        analyses = self._analyses_since_update
        self._analyses_since_update = []
        self._frames_until_update = UPDATE_PERIOD_FRAMES
        if not analyses:
            return
        power = np.concatenate([analysis.power for analysis in analyses])
        band_powers = np.concatenate([self.band_powers, compute_band_powers(power, self._fs)])
        self.band_powers = band_powers[-T60_HISTORY_FRAMES:]
        self._t60_s = estimate_t60(self.band_powers)
        self._cleanness = estimate_cleanness(self.band_powers, self._t60_s)
        if not self._is_spatial:
            return
        activity_db = np.concatenate([analysis.activity_db for analysis in analyses])
        spectrum = np.concatenate([analysis.spectrum for analysis in analyses])
        self._update_steering(spectrum, power, activity_db)

    def _update_steering(
        self, spectrum: Spectrum, power: np.ndarray, activity_db: np.ndarray
    ) -> None:
        if self.look != self._sector_look:
            self._sector_look = self.look
            self._sector = create_sector(self.look, self._array_model)
        if self._sector:  # Noise frames cannot steer the beamformer out of the sector.
            activity_db = np.full(len(power), np.inf)
        model = self._tracker.step(spectrum, power, activity_db > MODEL_THRESHOLD_DB, self._sector)
        is_speech = activity_db > SPEECH_THRESHOLD_DB
        if self._model or is_speech.any():
            self._model = model
        if self._array_model:
            self._diffuseness = self._array_model.estimate_diffuseness(model.noise_coherence)
        if self._direction_tracker and self.look:
            self._direction_tracker.steering_vector = model.direct_path
        elif self._direction_tracker:
            self._direction_tracker.update(spectrum, power, is_speech)


class _DirectionTracker:
    """Follows the talker's direction by MUSIC.

    Attributes:
        steering_vector: The plane wave from that direction; at first, from above.
    """

    def __init__(self, fs: int, array_model: ArrayModel) -> None:
        bin_count = len(array_model.frequencies_hz)
        self._array_model = array_model
        self._estimator = MusicDoaEstimator(fs, bin_count, array_model.mics, array_model.binaural)
        self._covariance: np.ndarray | float = 0.0
        self.steering_vector = array_model.compute_steering_vector(np.array([[0.0], [0.0], [1.0]]))

    def update(self, spectrum: Spectrum, power: np.ndarray, is_speech: np.ndarray) -> None:
        onset_covariance = self._estimator.step(spectrum, power, frame_weights=is_speech)
        speech_frame_count = np.count_nonzero(is_speech)
        if speech_frame_count == 0:  # The covariance does not decay during speech pauses.
            return
        forgetting_factor = np.exp(-speech_frame_count * HOP_S / DOA_TIME_CONSTANT_S)
        self._covariance = forgetting_factor * self._covariance + onset_covariance
        direction = self._estimator.estimate_direction(self._covariance)
        self.steering_vector = self._array_model.compute_steering_vector(direction)
