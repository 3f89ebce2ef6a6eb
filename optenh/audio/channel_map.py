"""Which channels of a device's capture are its microphones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from optenh.audio.signals import MAX_CHANNELS, Signal

ChannelIndex = Annotated[int, Field(ge=0, lt=MAX_CHANNELS, strict=True)]


@dataclass(frozen=True)
class ChannelMap:
    """The channel of each microphone in a capture. The default leaves every signal unchanged.

    Attributes:
        channels: The index of each microphone's channel, from 0, in the order of the array.
        channel_count: The number of channels in a capture, or None if it is unknown.
    """

    channels: tuple[int, ...] = ()
    channel_count: int | None = None

    def format_channels(self) -> str:
        """Return text such as `1,2,3,4 of 6`."""
        indices = ",".join(map(str, self.channels))
        return f"{indices} of {self.channel_count}" if self.channel_count else indices

    def get_indices(self, channel_count: int) -> list[int] | None:
        """Return the channels to use from audio with `channel_count` channels.

        Returns:
            `channels` if the audio is a capture. Otherwise None: it is used as it is, as when it
            has only the microphones.
        """
        if not self.channels or channel_count <= max(self.channels):
            return None
        return list(self.channels) if self.channel_count in (None, channel_count) else None

    def select_channels(self, signal: Signal) -> Signal:
        """Return the channels of `signal`, shape (samples, channels), that `get_indices` gives."""
        indices = self.get_indices(signal.shape[1])
        return signal if indices is None else signal[:, indices]

    def arrange_as_capture(self, signal: Signal) -> Signal:
        """Invert `select_channels` for shape (samples, microphones). Other channels are zero."""
        if not self.channels:
            return signal
        channel_count = self.channel_count or max(self.channels) + 1
        capture = np.zeros((len(signal), channel_count), signal.dtype)
        capture[:, list(self.channels)] = signal
        return capture


def check_channel_list(channels: Sequence[int], mic_count: int) -> None:
    """Raise ValueError unless `channels` has a distinct index for each of `mic_count` mics."""
    if len(channels) != mic_count or len(set(channels)) != mic_count:
        raise ValueError(
            f"expected one distinct channel index, counted from 0, for each of the {mic_count} "
            f"microphones; got {list(channels)}"
        )
