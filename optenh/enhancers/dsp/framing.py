"""The STFT framing of MVDR and SE, shared by `enhance` and `Stream`.

Low-latency mode uses an asymmetric window (Mauler and Martin, EUSIPCO 2007) and a hop of 4 ms. The
estimators are designed for a hop of 16 ms, so the frames are divided among four polyphase branches,
each with estimators of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from optenh.audio import Signal
from optenh.audio.stft import (
    HOP_S,
    Spectrum,
    get_hop_length,
    istft,
    pad_signal,
    stft,
    transform_frames,
)
from optenh.enhancers.base import ProcessingMode
from optenh.enhancers.dsp import silence

LOW_LATENCY_BRANCH_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class Framing:
    """The frame geometry of an STFT.

    Attributes:
        hop: Hop length in samples.
        overlap: Frame length in hops.
        branch_count: Number of polyphase branches. Frame n belongs to branch n % `branch_count`.
        asymmetric_window: Whether only the last two hops of each frame are synthesised.
    """

    hop: int
    overlap: int
    branch_count: int = 1
    asymmetric_window: bool = False

    @classmethod
    def from_mode(cls, mode: ProcessingMode, fs: int) -> Self:
        """Return the framing, with frames of 32 ms, for a mode and a sample rate in Hz."""
        if not mode.low_latency:
            return cls(hop=get_hop_length(fs), overlap=2)
        return cls(
            hop=int(HOP_S / LOW_LATENCY_BRANCH_COUNT * fs),
            overlap=2 * LOW_LATENCY_BRANCH_COUNT,
            branch_count=LOW_LATENCY_BRANCH_COUNT,
            asymmetric_window=True,
        )

    @property
    def bin_count(self) -> int:
        """Number of frequency bins."""
        return self.hop * self.overlap // 2 + 1

    @property
    def padding_length(self) -> int:
        """Number of zeros that precede the signal in the first frame."""
        return (self.overlap - 1) * self.hop

    @property
    def padded_frame_count(self) -> int:
        """Number of initial frames of each branch that are treated as containing padding."""
        return self.overlap // self.branch_count - 1

    def transform_signal(self, signal: Signal, gain: float = 1.0) -> Spectrum:
        """Return the STFT of `gain` times a complete signal of shape (samples, channels)."""
        return stft(signal, self.hop, self.overlap, gain, self.asymmetric_window)

    def pad_signal(self, signal: Signal) -> np.ndarray:
        """Return the buffer, shape (channels, samples), whose frames `transform_signal` returns."""
        return pad_signal(signal, self.hop, self.overlap)

    def transform_buffer(self, samples: np.ndarray) -> Spectrum:
        """Return the spectrum of each complete frame in `samples`, shape (channels, samples)."""
        return transform_frames(samples, self.hop, self.overlap, self.asymmetric_window)

    def find_muted_frames(self, samples: np.ndarray, fs: int) -> np.ndarray:
        """Return whether each frame of `transform_buffer` contains digital silence."""
        return silence.find_muted_frames(
            silence.find_silent_runs(samples.T, fs, full_scale=1),
            fs,
            frame_count=(samples.shape[1] - self.padding_length) // self.hop,
            frame_length=self.overlap * self.hop,
            hop=self.hop,
        )

    def synthesize_signal(self, spectrum: Spectrum, gain: float = 1.0) -> Signal:
        """Return `gain` times the inverse STFT, shape (samples, channels)."""
        return istft(spectrum, self.hop, self.overlap, gain, self.asymmetric_window)

    def deinterleave_frames(self, frames: np.ndarray) -> list[np.ndarray]:
        """Split frames by branch, in the order of their first frames. Omits empty branches."""
        offsets = range(min(self.branch_count, len(frames)))
        return [np.ascontiguousarray(frames[offset :: self.branch_count]) for offset in offsets]

    def interleave_frames(self, branch_spectra: Sequence[Spectrum]) -> Spectrum:
        """Invert `deinterleave_frames`."""
        if len(branch_spectra) == 1:
            return branch_spectra[0]
        frame_count = sum(map(len, branch_spectra))
        spectrum = np.empty((frame_count, *branch_spectra[0].shape[1:]), np.complex64)
        for offset, branch_spectrum in enumerate(branch_spectra):
            spectrum[offset :: self.branch_count] = branch_spectrum
        return spectrum


def concatenate_frames(spectra: Sequence[Spectrum]) -> Spectrum:
    """Concatenate spectra over frames. A single spectrum is returned without a copy."""
    return spectra[0] if len(spectra) == 1 else np.concatenate(spectra)
