"""Segmentation of a recording into turns, in each of which the talker has one direction.

Every speech onset votes for the directions whose steering vectors match it. The Viterbi algorithm
finds the sequence of directions with the most votes, less a penalty for each change. A stationary
talker therefore gives a single turn.
"""

from itertools import pairwise

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio.stft import HOP_S, Spectrum
from optenh.enhancers.dsp.doa import compute_onset_weights
from optenh.enhancers.dsp.mvdr_weights import WEIGHT_UPDATE_FRAMES

MAX_STATIC_DURATION_S = 9.5  # A turn up to this long gets a single estimate of the direction.
# The penalty for a change of direction is the recording's average number of votes in this time.
CHANGE_PENALTY_S = 0.8
# A vote of 1 is a frame in which every bin is an onset from exactly that direction. The lower limit
# exceeds the votes of noise, and the upper one those of a weak talker in the target's pauses.
CHANGE_PENALTY_RANGE = (0.05, 0.3)
MIN_POWER_RATIO = 16  # To a bin's lower quartile; stationary noise seldom exceeds it.
MIN_ONSET_WEIGHT = np.float32(0.05)  # Weaker onsets are skipped, for speed.


def find_turns(
    spectrum: Spectrum,
    power: np.ndarray,
    is_speech: np.ndarray,
    bins: np.ndarray,
    steering_vectors: np.ndarray,
) -> list[slice]:
    """Return a partition of the frames. Each turn starts at an update of the beamformer's weights.

    Args:
        spectrum: Shape (frames, channels, bins).
        power: Its power averaged over channels, shape (frames, bins).
        is_speech: The frames in which every onset votes, shape (frames,).
        bins: The indices of the frequency bins that vote, called the band bins.
        steering_vectors: The candidate directions, shape (band bins, channels, directions).
    """
    band_power = np.ascontiguousarray(power[:, bins])
    onset_weights = compute_onset_weights(band_power, np.zeros_like(band_power[0])) * band_power
    # In loud noise, speech is detected in single bins only.
    is_strong = band_power > MIN_POWER_RATIO * np.quantile(band_power, 0.25, axis=0)
    onset_weights *= is_speech[:, None] | is_strong
    votes = _count_votes(
        spectrum=spectrum,
        bins=bins,
        band_power=band_power,
        onset_weights=onset_weights,
        steering_real=np.ascontiguousarray(steering_vectors.real, np.float32),
        steering_imag=np.ascontiguousarray(steering_vectors.imag, np.float32),
        block_frames=WEIGHT_UPDATE_FRAMES,
    )
    votes_per_s = votes.max(axis=1).sum() / (len(spectrum) * HOP_S)
    change_penalty = float(np.clip(CHANGE_PENALTY_S * votes_per_s, *CHANGE_PENALTY_RANGE))
    starts = [WEIGHT_UPDATE_FRAMES * index for index in _find_turn_starts(votes, change_penalty)]
    return [slice(start, stop) for start, stop in pairwise([*starts, len(spectrum)])]


def _find_turn_starts(votes: np.ndarray, change_penalty: float) -> list[int]:
    """Return the first block of each turn, for `votes` of shape (blocks, directions)."""
    scores = np.zeros(votes.shape[1])
    # For the best path that ends in each direction, the first block of its last turn.
    turn_starts = np.zeros(votes.shape[1], int)
    best_turn_starts = []
    for block_index, block_votes in enumerate(votes):
        change_score = scores.max() - change_penalty
        turn_starts[scores <= change_score] = block_index
        scores = np.maximum(scores, change_score) + block_votes
        best_turn_starts.append(int(turn_starts[scores.argmax()]))
    starts = [best_turn_starts[-1]]
    while starts[-1] > 0:
        starts.append(best_turn_starts[starts[-1] - 1])
    return starts[::-1]


@kernel
def _count_votes(
    spectrum: Spectrum,
    bins: np.ndarray,
    band_power: np.ndarray,
    onset_weights: np.ndarray,
    steering_real: np.ndarray,
    steering_imag: np.ndarray,
    block_frames: int,
) -> np.ndarray:
    """Return the votes of each block of frames, shape (blocks, directions).

    An onset's vote is its weight times cos⁴ of the angle between it and the steering vector. The
    steering vectors have shape (band bins, channels, directions).
    """
    band_bin_count, channel_count, direction_count = steering_real.shape
    block_count = (len(spectrum) + block_frames - 1) // block_frames
    votes = np.zeros((block_count, direction_count), np.float32)
    real, imag = np.empty(direction_count, np.float32), np.empty(direction_count, np.float32)
    for frame in range(len(spectrum)):
        block_votes = votes[frame // block_frames]
        for k in range(band_bin_count):
            if onset_weights[frame, k] < MIN_ONSET_WEIGHT:
                continue
            for n in range(direction_count):
                real[n] = imag[n] = 0
            for m in range(channel_count):
                x = spectrum[frame, m, bins[k]]
                for n in range(direction_count):
                    real[n] += steering_real[k, m, n] * x.real + steering_imag[k, m, n] * x.imag
                    imag[n] += steering_real[k, m, n] * x.imag - steering_imag[k, m, n] * x.real
            scale = np.float32(1 / (channel_count**2 * band_power[frame, k]))
            weight = np.float32(onset_weights[frame, k] / band_bin_count)
            for n in range(direction_count):
                squared_cosine = scale * (real[n] * real[n] + imag[n] * imag[n])
                block_votes[n] += weight * squared_cosine * squared_cosine
    return votes
