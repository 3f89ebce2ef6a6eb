"""Validation of signals and sample rates, and basic operations on signals."""

from numbers import Real
from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from optenh.errors import InputError

type Signal = NDArray[np.floating[Any]]

SPEED_OF_SOUND = 343.0  # m/s
MIN_SAMPLE_RATE_HZ = 8_000
MAX_SAMPLE_RATE_HZ = 192_000
MAX_CHANNELS = 64
PCM16_FULL_SCALE = 2**15
MIN_PCM16_PEAK = 0.03  # A lower peak would use fewer than 11 of the 16 bits.


def as_signal(samples: ArrayLike, name: str = "the signal") -> Signal:
    """Validate samples and convert them to floats of shape (samples, channels).

    Args:
        samples: Shape (samples,) or (samples, channels); an array, list or tensor. Integers of
            up to 32 bits are PCM, and are scaled to full scale ±1. float32 is preserved; every
            other type becomes float64.
        name: The name of the argument or file, for error messages.

    Raises:
        InputError: If the array is empty, not real, not finite, has an invalid shape, or has
            integers whose full scale is unknown.
    """
    array = _convert_to_array(samples, name)
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must be an array of real numbers, got dtype {array.dtype}")
    if array.size == 0:
        raise InputError(f"{name} is empty")
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] > MAX_CHANNELS:
        raise InputError(
            f"{name} has shape {array.shape}; expected (samples,) or (samples, channels), "
            f"with at most {MAX_CHANNELS} channels. Transpose it if the channels come first"
        )
    if array.dtype.kind in "iu":
        _check_integer_scale(array, name)
        limits = np.iinfo(array.dtype)
        full_scale = (limits.max - limits.min + 1) / 2
        return (array - (limits.min + full_scale)) / full_scale
    if not np.isfinite(array).all():
        raise InputError(f"{name} has NaN or infinite samples")
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def _convert_to_array(samples: Any, name: str) -> np.ndarray:
    if hasattr(samples, "detach"):  # A torch tensor may have a gradient, or be on a GPU.
        samples = samples.detach().cpu()
        if samples.is_floating_point() and samples.element_size() < 4:
            samples = samples.float()  # NumPy has no bfloat16.
    try:
        return np.asarray(samples)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} can't be converted to a NumPy array: {error}") from None


def _check_integer_scale(array: np.ndarray, name: str) -> None:
    """Raise InputError if the integer type is wider than the PCM that it holds."""
    is_16_bit_in_int32 = (
        array.itemsize == 4
        and len(array) >= MIN_SAMPLE_RATE_HZ  # A short block of a stream may be nearly silent.
        and array.min() >= -PCM16_FULL_SCALE
        and array.max() < PCM16_FULL_SCALE
        and (array & 0xFF).any()  # Quiet 24-bit PCM has a zero low byte.
    )
    if array.itemsize == 8 or is_16_bit_in_int32:
        raise InputError(
            f"{name} has {array.dtype} values from {array.min()} to {array.max()}, whose full "
            f"scale is unknown; divide them by it ({PCM16_FULL_SCALE} for 16-bit audio)"
        )


def as_rate(fs: float | None) -> int:
    """Return the sample rate `fs` in Hz as an int, or raise InputError if it is unsupported."""
    is_in_range = isinstance(fs, Real) and MIN_SAMPLE_RATE_HZ <= fs <= MAX_SAMPLE_RATE_HZ
    if fs is None or not is_in_range or fs != int(fs):
        raise InputError(
            f"the sample rate must be an integer from {MIN_SAMPLE_RATE_HZ} to "
            f"{MAX_SAMPLE_RATE_HZ} Hz, got {fs!r}"
        )
    return int(fs)


def resample(signal: Signal, fs: int, new_fs: int) -> Signal:
    """Resample the first axis of `signal` from `fs` to `new_fs` Hz, without adding a delay."""
    return signal if fs == new_fs else soxr.resample(signal, fs, new_fs)


def match_rms(signal: Signal, reference: Signal) -> Signal:
    """Scale `signal` to the RMS of `reference`, which has the same number of samples.

    A signal that is silent or not finite is returned unchanged.
    """
    signal_norm = np.linalg.norm(signal.astype(np.float64, copy=False))
    if 0 < signal_norm < np.inf:
        return signal * float(np.linalg.norm(reference) / signal_norm)
    return signal


def compute_pcm16_gain(signal: Signal) -> float:
    """Return the gain to apply before quantising `signal` to 16 bits.

    It is 1 unless the signal would clip or lose too much resolution; then it sets the peak to 0.5.
    """
    peak = compute_peak(signal)
    if peak == 0 or MIN_PCM16_PEAK <= peak <= 1:
        return 1
    return 0.5 / peak


def pad_or_truncate(signals: Signal, length: int) -> Signal:
    """Return a float32 copy of `signals` with its last axis zero-padded or cut to `length`."""
    output = np.zeros((*signals.shape[:-1], length), np.float32)
    output[..., : signals.shape[-1]] = signals[..., :length]
    return output


def compute_peak(signal: Signal) -> float:
    """Return the largest absolute sample value, without allocating a temporary array."""
    return float(max(signal.max(), -signal.min()))
