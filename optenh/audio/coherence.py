"""Microphone positions, and the spatial coherence of a diffuse sound field between them."""

import reprlib

import numpy as np
from numpy.typing import ArrayLike

from optenh.audio import hrtf
from optenh.audio.signals import MAX_CHANNELS, SPEED_OF_SOUND
from optenh.errors import InputError

MAX_APERTURE_M = 3.0


def as_positions(mics: ArrayLike) -> np.ndarray:
    """Validate microphone positions in metres, and return them with shape (channels, 3).

    Raises:
        InputError: If the positions are malformed, too many, too far apart or not distinct.
    """
    try:
        positions = np.asarray(mics, dtype=float)
    except TypeError, ValueError:
        positions = np.empty(0)  # Fails the shape check below.
    if positions.shape[1:] != (3,) or len(positions) == 0 or not np.isfinite(positions).all():
        received = " ".join(reprlib.repr(mics).split())
        raise InputError(
            f"microphone positions must be one [x, y, z] in metres for each channel, got {received}"
        )
    if len(positions) > MAX_CHANNELS:
        raise InputError(
            f"an array can have at most {MAX_CHANNELS} microphones, got {len(positions)}"
        )
    distances_m = compute_mic_distances(positions)
    if distances_m.max() > MAX_APERTURE_M:
        raise InputError(
            f"the microphones are up to {distances_m.max():g} m apart, and the limit is "
            f"{MAX_APERTURE_M:g} m; give sizes in metres"
        )
    coincident_pairs = np.argwhere(np.triu(distances_m == 0, k=1))
    if len(coincident_pairs) > 0:
        position = positions[coincident_pairs[0, 0]].tolist()
        raise InputError(
            f"two microphones have the same position, {position}; the positions must be distinct"
        )
    return positions


def check_position_count(mics: np.ndarray, channel_count: int) -> None:
    """Raise InputError unless `mics`, shape (microphones, 3), has a position for each channel."""
    if channel_count != len(mics):
        noun = "channels" if channel_count > 1 else "channel"
        raise InputError(
            f"the array has {len(mics)} microphones but the audio has {channel_count} {noun}; "
            "expected one channel for each microphone"
        )


def compute_mic_distances(mics: np.ndarray) -> np.ndarray:
    """Return the distances, shape (channels, channels), for positions of shape (channels, 3)."""
    return np.linalg.norm(mics[:, None] - mics, axis=2)


def compute_diffuse_coherence(
    frequencies_hz: np.ndarray, mics: np.ndarray, head_size: float = 0
) -> np.ndarray:
    """Return the coherence of a spherically isotropic field, shape (channels, channels, bins).

    In free field it is sin(kd) / kd, for the wavenumber k and the microphone distance d.

    Args:
        frequencies_hz: Shape (bins,).
        mics: Positions in metres, shape (channels, 3).
        head_size: 0 for free field. Otherwise the two microphones are in the ears of a head of
            this size relative to KEMAR, and `mics` is ignored.
    """
    if head_size:
        return hrtf.compute_interaural_coherence(frequencies_hz, head_size)
    return np.sinc(2 * frequencies_hz * compute_mic_distances(mics)[..., None] / SPEED_OF_SOUND)
