"""`MicrophoneMonitor`: the faults that the evidence of consecutive blocks confirms."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optenh._internal.blas import limit_blas_threads
from optenh.audio import Signal, as_rate, as_signal
from optenh.audio.coherence import as_positions, check_position_count
from optenh.enhancers.microphones import order
from optenh.enhancers.microphones.evidence import BlockEvidence, classify_channels
from optenh.enhancers.microphones.faults import FaultKind, MicrophoneFault
from optenh.enhancers.microphones.features import (
    BlockFeatures,
    get_block_length,
    iterate_block_features,
)

# Numbers of blocks with evidence, and none with contrary evidence between them.
CONFIRMATION_BLOCKS = {
    FaultKind.DEAD: 2,
    FaultKind.DUPLICATE: 2,
    FaultKind.HISS: 2,
    FaultKind.WEAK: 3,
}
RECOVERY_BLOCKS = 8
# The order is checked when this many blocks have had sound in every channel that is in use.
ORDER_CHECK_BLOCKS = (5, 8, 12, 18, 32, 64, 128)


class ChannelSelection(NamedTuple):
    """The input that the stages use.

    Attributes:
        channels: Indices in ascending order. For two ears, a faulty one has the other's index.
        uses_geometry: False if the order of the channels contradicts their positions.
    """

    channels: tuple[int, ...]
    uses_geometry: bool = True

    def select_channels(self, signal: Signal) -> Signal:
        """Return these channels of `signal`, shape (samples, channels); no copy if it is all."""
        is_complete = self.channels == tuple(range(signal.shape[1]))
        return signal if is_complete else signal.take(self.channels, axis=1)

    def select_positions(self, mics: np.ndarray | None) -> np.ndarray | None:
        """Return the positions of these channels, or None if a beamformer cannot use them."""
        if mics is None or not self.uses_geometry or len(self.channels) < 2:
            return None
        return mics if len(self.channels) == len(mics) else mics[list(self.channels)]


@dataclass
class _ChannelState:
    """The recent evidence on one channel, and its current fault."""

    fault: MicrophoneFault | None = None
    faulty_block_count: int = 0
    healthy_block_count: int = 0
    healthy_start_s: float = 0.0
    healthy_end_s: float = 0.0


class MicrophoneMonitor:
    """Finds faults in consecutive blocks of one signal, from past input only.

    Args:
        fs: Sample rate in Hz.
        channel_count: Number of channels.
        mics: Positions in metres, shape (channels, 3), or None to skip the check of the order.
        binaural: Whether the channels are the left and the right ear.

    Attributes:
        block_length: Number of samples from one decision to the next.
    """

    def __init__(
        self, fs: int, channel_count: int, mics: np.ndarray | None, binaural: bool
    ) -> None:
        self.block_length = get_block_length(fs)
        self._new_faults: list[MicrophoneFault] = []
        self._fs = fs
        self._mics = mics
        self._binaural = binaural
        self._states = [_ChannelState() for _ in range(channel_count)]
        self._channel_priority = list(range(channel_count))
        self._block_count = 0
        self._total_faulty_blocks: Counter[int] = Counter()
        self._uses_geometry = True
        self._recent_coherence: deque[np.ndarray] = deque(maxlen=2)
        self._coherence_average = order.CoherenceAverage(list(range(channel_count)))

    @limit_blas_threads()
    def step(self, samples: Signal) -> list[MicrophoneFault]:
        """Analyse the complete blocks of `samples`, (samples, channels); return the new faults."""
        self._new_faults = []
        if len(self._states) == 1:
            return []
        for features in iterate_block_features(samples, self._fs):
            self._recent_coherence.append(features.coherence)
            evidence = classify_channels(features, self._channel_priority, self._binaural)
            self._block_count += 1
            for channel in evidence.healthy_channels:
                self._record_healthy_block(channel)
            for channel in evidence.faults:
                self._record_faulty_block(channel, evidence)
            if not self._list_usable_channels():
                self._restore_channels(evidence)
            self._check_order(features, evidence)
        return self._new_faults

    def get_current_selection(self) -> ChannelSelection:
        """Return the channels that have no fault now."""
        return self._create_selection(self._list_usable_channels())

    def get_overall_selection(self) -> ChannelSelection:
        """Return the channels without a fault in the last step, or else the least faulty one."""
        channels = range(len(self._states))
        faulty_channels = {fault.channel for fault in self._new_faults}
        usable_channels = [channel for channel in channels if channel not in faulty_channels]
        return self._create_selection(
            usable_channels or [min(channels, key=self._total_faulty_blocks.__getitem__)]
        )

    def _create_selection(self, channels: list[int]) -> ChannelSelection:
        if self._binaural:
            return ChannelSelection((channels[0], channels[-1]))
        return ChannelSelection(tuple(channels), self._uses_geometry)

    def _list_usable_channels(self) -> list[int]:
        return [channel for channel, state in enumerate(self._states) if state.fault is None]

    def _record_healthy_block(self, channel: int) -> None:
        state = self._states[channel]
        block_s = self.block_length / self._fs
        state.healthy_end_s = self._block_count * block_s
        if state.healthy_block_count == 0:
            state.healthy_start_s = state.healthy_end_s - block_s
        state.healthy_block_count += 1
        state.faulty_block_count = 0
        if state.fault and state.healthy_block_count >= RECOVERY_BLOCKS:
            self._end_fault(state, state.healthy_start_s)

    def _record_faulty_block(self, channel: int, evidence: BlockEvidence) -> None:
        state = self._states[channel]
        kind = evidence.faults[channel]
        state.healthy_block_count = 0
        state.faulty_block_count += 1
        self._total_faulty_blocks[channel] += 1
        is_dead_from_start = kind == FaultKind.DEAD and self._block_count == 1
        is_confirmed = is_dead_from_start or state.faulty_block_count >= CONFIRMATION_BLOCKS[kind]
        if state.fault or not is_confirmed:
            return
        original = evidence.originals.get(channel)
        if original is not None and self._is_true_original(channel, original, evidence):
            channel, original = original, channel
            self._channel_priority.remove(channel)
            self._channel_priority.append(channel)
        fault = MicrophoneFault(
            kind=kind, channel=channel, original_channel=original, start_s=state.healthy_end_s
        )
        self._states[channel].fault = fault
        self._states[channel].healthy_block_count = 0
        self._new_faults.append(fault)

    def _is_true_original(self, duplicate: int, original: int, evidence: BlockEvidence) -> bool:
        """Return whether the signal of two identical channels is from the duplicate's position."""
        channels = [c for c in self._list_usable_channels() if c not in evidence.faults]
        if self._mics is None or original not in channels:
            return False
        coherence = np.mean(self._recent_coherence, axis=0)[:, channels][:, :, channels]
        swapped_channels = [duplicate if c == original else c for c in channels]
        return order.fits_better(coherence, self._mics[swapped_channels], self._mics[channels])

    def _end_fault(self, state: _ChannelState, end_s: float) -> None:
        assert state.fault
        state.fault.end_s = end_s
        state.fault = None

    def _restore_channels(self, evidence: BlockEvidence) -> None:
        """End the faults that the latest block does not confirm, so that a channel is in use."""
        for channel in evidence.healthy_channels or [self._channel_priority[0]]:
            state = self._states[channel]
            # In a silent room, a channel seems dead beside one that is now known to hiss.
            if FaultKind.HISS in evidence.faults.values():
                self._new_faults = [fault for fault in self._new_faults if fault is not state.fault]
            self._end_fault(state, self._block_count * self.block_length / self._fs)

    def _check_order(self, features: BlockFeatures, evidence: BlockEvidence) -> None:
        channels = self._list_usable_channels()
        has_sound = set(channels) <= set(evidence.healthy_channels)
        if self._mics is None or not self._uses_geometry or not has_sound:
            return
        if self._coherence_average.channels != channels:
            self._coherence_average = order.CoherenceAverage(channels)
        average = self._coherence_average
        if average.block_count >= ORDER_CHECK_BLOCKS[-1]:
            return
        average.add_block(features.coherence)
        is_due = average.block_count in ORDER_CHECK_BLOCKS
        if is_due and order.is_order_wrong(average.get_coherence(), self._mics[channels]):
            self._uses_geometry = False
            self._new_faults.append(MicrophoneFault(kind=FaultKind.ORDER))


def check_microphones(
    signal: ArrayLike, fs: int, mics: ArrayLike | None = None, *, binaural: bool = False
) -> list[MicrophoneFault]:
    """Return the faults of the microphones in a recording, in the order of their detection.

    Args:
        signal: Shape (samples, channels).
        fs: Sample rate in Hz.
        mics: Positions in metres, shape (channels, 3), to check the channel order as well.
        binaural: The two channels are the left and the right ear.
    """
    samples = as_signal(signal)
    positions = None if mics is None else as_positions(mics)
    if positions is not None:
        check_position_count(positions, samples.shape[1])
    monitor = MicrophoneMonitor(as_rate(fs), samples.shape[1], positions, binaural)
    return monitor.step(samples)
