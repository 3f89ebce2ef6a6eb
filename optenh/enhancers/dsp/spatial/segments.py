"""The spatial models of a complete recording: one for each talker's turn, or part of a long one."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from optenh.audio.stft import HOP_S, Spectrum
from optenh.enhancers.dsp import turns
from optenh.enhancers.dsp.doa import compute_onset_weights, select_band_bins
from optenh.enhancers.dsp.mvdr_weights import WEIGHT_UPDATE_FRAMES
from optenh.enhancers.dsp.spatial import covariance
from optenh.enhancers.dsp.spatial.covariance import compute_beam_power
from optenh.enhancers.dsp.spatial.delays import DelayEstimator
from optenh.enhancers.dsp.spatial.estimator import (
    NOISE_SUBTRACTION,
    SpatialEstimator,
    SpatialModel,
)
from optenh.enhancers.dsp.spatial.masks import PresenceEstimator
from optenh.enhancers.dsp.spatial.sector import Sector

CONTEXT_FRAMES = round(2 / HOP_S)  # On each side of a segment.
MIXTURE_ITERATION_COUNT = 3
CANDIDATE_FRAMES = round(1 / HOP_S)  # For each candidate direct path.
MAX_CANDIDATE_COUNT = 64
# A candidate's contrast is the level of its onsets over that of the noise, both at the same input
# power and after a beamformer toward it. It is near 0 dB for the noise's own source.
CONTRAST_LOADING = np.float32(1e-2)
MIN_RELATIVE_CONTRAST = 0.4  # Of the highest contrast in dB.


class ModelSegment(NamedTuple):
    """A range of frames, and the model that applies to them."""

    frames: slice
    model: SpatialModel


def estimate_model_segments(
    spectrum: Spectrum, power: np.ndarray, is_speech: np.ndarray, *, fs: int, sector: Sector | None
) -> list[ModelSegment]:
    """Return a partition of the frames. Each part starts at an update of the beamformer's weights.

    Args:
        spectrum: Shape (frames, channels, bins).
        power: Its power averaged over channels, shape (frames, bins).
        is_speech: Whether each frame is loud enough for speech, shape (frames,).
        fs: Sample rate in Hz.
        sector: Where the talker is, or None to follow whoever speaks.
    """
    frame_count, _, bin_count = spectrum.shape
    presence = PresenceEstimator(bin_count).step(power)
    talker_turns = [slice(0, frame_count)]
    has_talker = np.ones(frame_count, bool)
    if sector is None:
        bins = select_band_bins(bin_count, fs)
        candidates, has_talker = _find_candidate_paths(spectrum, power, presence, fs)
        talker_turns = turns.find_turns(spectrum, power, is_speech, bins, candidates[bins])

    segments = []
    for turn in talker_turns:
        for frames in _split_turn(turn):
            start = max(frames.start - CONTEXT_FRAMES, 0)
            stop = min(frames.stop + CONTEXT_FRAMES, frame_count)
            estimator = SpatialEstimator(fs, bin_count, sector, MIXTURE_ITERATION_COUNT)
            for other in (slice(start, turn.start), slice(turn.stop, stop)):
                if other.start < other.stop:
                    estimator.add_noise(spectrum[other], power[other], presence[other])
            context = slice(max(start, turn.start), min(stop, turn.stop))
            model = estimator.step(
                spectrum[context], power[context], presence[context], has_talker[context]
            )
            segments.append(ModelSegment(frames, model))
    return segments


def _split_turn(turn: slice) -> list[slice]:
    """Divide a turn into parts of nearly equal length, of at most `MAX_STATIC_DURATION_S`."""
    frame_count = turn.stop - turn.start
    part_count = int(np.ceil(frame_count * HOP_S / turns.MAX_STATIC_DURATION_S))
    update_count = int(np.ceil(frame_count / part_count / WEIGHT_UPDATE_FRAMES))
    starts = range(turn.start, turn.stop, update_count * WEIGHT_UPDATE_FRAMES)
    return [slice(start, stop) for start, stop in pairwise([*starts, turn.stop])]


def _find_candidate_paths(
    spectrum: Spectrum, power: np.ndarray, presence: np.ndarray, fs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Find the direct path of the onsets in each second, and reject those of a source of noise.

    Returns:
        The remaining paths, shape (bins, channels, candidates), and whether each frame is in one
        of their seconds, shape (frames,).
    """
    bins = select_band_bins(power.shape[1], fs)
    delay_estimator = DelayEstimator(fs, power.shape[1])
    noise = covariance.estimate_covariance(spectrum, np.square(1 - presence) / power)
    noise_factor = covariance.factorize_matrix(noise, CONTRAST_LOADING)
    weights = presence * compute_onset_weights(power, np.zeros_like(power[0]))
    block_count = np.clip(len(spectrum) // CANDIDATE_FRAMES, 1, MAX_CANDIDATE_COUNT)
    paths, contrasts_db = [], []
    blocks = np.array_split(spectrum, block_count)
    for block, block_weights in zip(blocks, np.array_split(weights, block_count), strict=True):
        onsets = covariance.estimate_covariance(block, block_weights)
        path = delay_estimator.find_direct_path(onsets - NOISE_SUBTRACTION * noise)
        beam = covariance.solve_system(noise_factor, path)
        power_ratio = compute_beam_power(onsets, beam) / compute_beam_power(noise, beam)
        paths.append(path)
        contrasts_db.append(10 * np.log10(power_ratio[bins]).mean())
    min_contrast_db = min(max(contrasts_db), MIN_RELATIVE_CONTRAST * max(contrasts_db))
    is_talker = np.array(contrasts_db) >= min_contrast_db
    return np.array(paths)[is_talker].T, np.repeat(is_talker, [len(block) for block in blocks])
