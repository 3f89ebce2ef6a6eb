"""`MicrophoneFault`: the report of a faulty channel, or of a wrong channel order."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

logger = logging.getLogger(__name__)


class FaultKind(StrEnum):
    """What is wrong with a channel, or with the order of all channels."""

    DEAD = "dead"
    WEAK = "weak"
    HISS = "hiss"
    DUPLICATE = "duplicate"
    ORDER = "order"


@dataclass(kw_only=True)
class MicrophoneFault:
    """One occurrence of a fault.

    Attributes:
        kind: It compares equal to `dead`, `weak`, `hiss`, `duplicate` or `order`.
        channel: The index of the channel, from 0. None for a wrong order.
        original_channel: For a duplicate, the index of the channel that it copies.
        start_s: The last time at which the channel was known to work.
        end_s: The time from which it worked again, or None. A stream sets it on recovery.
    """

    kind: FaultKind
    channel: int | None = None
    original_channel: int | None = None
    start_s: float = 0.0
    end_s: float | None = None

    def format_message(self, channel_numbers: Sequence[int] | None = None) -> str:
        """Return a sentence without a full stop.

        Args:
            channel_numbers: The number by which to call each channel; by default its index.
        """
        if self.channel is None:
            return (
                "the channel order contradicts the microphone positions, so the positions and any "
                "look direction are ignored; check the channel order"
            )

        def format_channel(index: int) -> str:
            return f"channel {index if channel_numbers is None else channel_numbers[index]}"

        condition = {
            FaultKind.DEAD: "is dead",
            FaultKind.WEAK: "is much weaker than the other channels",
            FaultKind.HISS: "has hiss that the other channels do not have",
            FaultKind.DUPLICATE: f"is a duplicate of {format_channel(self.original_channel or 0)}",
        }[self.kind]
        start = f" from {self.start_s:.1f} s" if self.start_s > 0 else ""
        end = "" if self.end_s is None else f" until {self.end_s:.1f} s"
        return f"{format_channel(self.channel)} {condition}{start}{end}, and is left out"


type FaultHandler = Callable[[MicrophoneFault], object]


def log_fault(fault: MicrophoneFault) -> None:
    """Log the description of `fault` as a warning."""
    logger.warning(f"Microphone check: {fault.format_message()}.")


class RecordingFaults:
    """Passes the first fault of each kind in each channel of a recording to `on_fault`."""

    def __init__(self, on_fault: FaultHandler | None) -> None:
        self._on_fault = on_fault
        self._reported: set[tuple[FaultKind, int | None]] = set()

    def report_fault(self, fault: MicrophoneFault) -> None:
        """Report `fault`, unless it repeats an earlier one."""
        if self._on_fault and (fault.kind, fault.channel) not in self._reported:
            self._reported.add((fault.kind, fault.channel))
            self._on_fault(fault)

    def report_window_fault(self, block_times_s: list[int], fault: MicrophoneFault) -> None:
        """Report a fault in a window, whose seconds start at `block_times_s` in the recording."""

        def convert_time(time_s: float) -> float:
            index = min(int(time_s), len(block_times_s) - 1)
            return block_times_s[index] + time_s - index

        end_s = None if fault.end_s is None else convert_time(fault.end_s)
        self.report_fault(replace(fault, start_s=convert_time(fault.start_s), end_s=end_s))
