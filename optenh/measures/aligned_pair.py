"""Time alignment and resampling of a recording and its reference before scoring."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from optenh.audio import Signal, as_rate, as_signal, resample
from optenh.audio.alignment import align_pair
from optenh.audio.drift import Synchronization, synchronize_clock
from optenh.audio.io import AudioReader
from optenh.errors import InputError
from optenh.hearing import Listener
from optenh.measures.base import NO_METADATA, Measure, Metadata

MIN_DURATION_S = 0.1
MAX_DURATION_S = 3_600

# A channel is dead if it is this far below the loudest one,
DEAD_CHANNEL_LEVEL_DB = -60
# or if it is this far below it and stationary, like the hiss of an unconnected input.
HISS_CHANNEL_LEVEL_DB = -20
MAX_HISS_RANGE_DB = 3  # Between the 10th and 90th percentiles of the blocks' powers.


@dataclass(frozen=True)
class Recording:
    """The channels of a recording that are scored: both of two, or otherwise the first live one.

    Attributes:
        samples: float64, shape (samples, 1 or 2).
        fs: Sample rate in Hz.
        live_channel: Index in `samples` of the first channel that has more than hiss.
    """

    samples: Signal
    fs: int
    live_channel: int = 0

    @classmethod
    def from_array(cls, samples: ArrayLike, fs: int | None, name: str) -> Self:
        """Validate an array of samples.

        Args:
            samples: Shape (samples,) or (samples, channels).
            fs: Sample rate in Hz. None is an error.
            name: How error messages refer to the audio, such as "the reference".
        """
        signal = as_signal(samples, name)
        fs = as_rate(fs)
        _check_duration(len(signal) / fs, name)
        if not signal.any():
            raise InputError(f"{name} is silent; a score needs non-zero samples")
        channel_count = signal.shape[1]
        channel = find_live_channel(signal, fs)
        if channel_count == 2:
            return cls(np.ascontiguousarray(signal, np.float64), fs, channel)
        return cls(np.ascontiguousarray(signal[:, channel : channel + 1], np.float64), fs)

    @classmethod
    def from_file(cls, path: Path, name: str, channels: Sequence[int] | None = None) -> Self:
        """Read and validate a file, or only its `channels`. Errors refer to it as `name`."""
        with AudioReader(path, channels) as reader:
            _check_duration(reader.length / reader.fs, name)
            if reader.channel_count <= 2:
                return cls.from_array(reader.read(dtype=np.float64), reader.fs, name)
            powers = [_compute_block_powers(block, reader.fs) for block in reader.iterate_blocks()]
            live_channel = reader.channel_indices[_select_live_channel(np.concatenate(powers))]
        with AudioReader(path, channels=[live_channel]) as reader:
            return cls.from_array(reader.read(dtype=np.float64), reader.fs, name)


@dataclass(frozen=True, kw_only=True)
class AlignedPair:
    """A signal and its optional reference, aligned and of equal length and sample rate.

    Attributes:
        signal: Shape (samples, 1 or 2).
        reference: Shape (samples, 1 or 2), or None.
        fs: Sample rate in Hz.
        delay_ms: Delay that was removed from the signal, or None without a reference.
        drift_ppm: Clock drift that was removed from the signal, or None without a reference.
        signal_channel: The channel of `signal` that monaural measures score.
        reference_channel: The channel of `reference` that they compare it with.
    """

    signal: Signal
    reference: Signal | None = None
    fs: int
    delay_ms: float | None = None
    drift_ppm: float | None = None
    signal_channel: int = 0
    reference_channel: int = 0

    @classmethod
    def from_recordings(
        cls, signal: Recording, reference: Recording | None, align: bool = True
    ) -> Self:
        """Align `signal` with `reference` and resample both to the lower of their rates.

        If `align` is false, the delay and the clock drift are taken to be 0.
        """
        if reference is None:
            return cls(signal=signal.samples, fs=signal.fs, signal_channel=signal.live_channel)
        # Shift at the signal's rate, where its delay is an integer number of samples. Then
        # compare only the frequency band that both recordings contain.
        fs = signal.fs
        common_fs = min(signal.fs, reference.fs)
        reference_samples = resample(reference.samples, reference.fs, fs)
        if align:
            synchronized = synchronize_clock(
                signal.samples,
                reference_samples[:, reference.live_channel],
                fs,
                signal.live_channel,
            )
        else:
            synchronized = Synchronization(signal.samples, delay=0, drift_ppm=0.0)
        aligned_signal, aligned_reference = align_pair(
            synchronized.signal, reference_samples, synchronized.delay, fs
        )
        return cls(
            signal=resample(aligned_signal, fs, common_fs),
            reference=resample(aligned_reference, fs, common_fs),
            fs=common_fs,
            delay_ms=1000 * synchronized.delay / fs,
            drift_ppm=round(synchronized.drift_ppm, 2),
            signal_channel=signal.live_channel,
            reference_channel=reference.live_channel,
        )

    def compute_score(
        self, measure: Measure, listener: Listener, metadata: Metadata = NO_METADATA
    ) -> float:
        """Return the score of the live channel, or of both channels for a binaural measure."""

        def select_channels(samples: Signal, channel: int) -> Signal:
            return samples if measure.is_binaural else samples[:, channel : channel + 1]

        reference = self.reference
        if reference is not None:
            reference = select_channels(reference, self.reference_channel)
        scorer = measure.create_scorer(reference, self.fs, metadata)
        return scorer(select_channels(self.signal, self.signal_channel), listener)


def find_live_channel(signal: Signal, fs: int) -> int:
    """Return the first channel of `signal`, shape (samples, channels), that has more than hiss."""
    return _select_live_channel(_compute_block_powers(signal, fs)) if signal.shape[1] > 1 else 0


def _compute_block_powers(signal: Signal, fs: int) -> np.ndarray:
    """Return the variance in each whole block of MIN_DURATION_S, shape (blocks, channels)."""
    block_length = int(MIN_DURATION_S * fs)
    block_count = len(signal) // block_length
    channels = signal[: block_count * block_length].T
    return np.column_stack(
        [channel.reshape(block_count, block_length).var(axis=1) for channel in channels]
    )


def _select_live_channel(block_powers: np.ndarray) -> int:
    """Return the first channel that has more than hiss, given `_compute_block_powers`."""
    powers = block_powers.mean(axis=0)
    low_powers, high_powers = np.quantile(block_powers, [0.1, 0.9], axis=0)
    is_stationary = high_powers <= low_powers * 10 ** (MAX_HISS_RANGE_DB / 10)
    thresholds_db = np.where(is_stationary, HISS_CHANNEL_LEVEL_DB, DEAD_CHANNEL_LEVEL_DB)
    return int(np.argmax(powers > powers.max() * 10 ** (thresholds_db / 10)))


def _check_duration(duration_s: float, name: str) -> None:
    if duration_s < MIN_DURATION_S:
        problem = f"lasts {1000 * duration_s:.0f} ms" if duration_s else "is empty"
        raise InputError(f"{name} {problem}; a score needs at least {1000 * MIN_DURATION_S:.0f} ms")
    if duration_s > MAX_DURATION_S:
        raise InputError(
            f"{name} lasts {duration_s:.0f} s, over an hour; split it into segments of at most "
            f"{MAX_DURATION_S} s"
        )
