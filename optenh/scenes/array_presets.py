"""The geometry and the channel layout of commercial microphone arrays.

The figures are from published configurations. None was measured on a device.
"""

from dataclasses import dataclass

import numpy as np

from optenh.audio.channel_map import ChannelMap
from optenh.config.base import normalize_name

ODAS_SOURCE = "github.com/introlab/odas"


@dataclass(frozen=True, kw_only=True)
class ArrayPreset:
    """A horizontal array.

    Attributes:
        device: The product's name.
        positions_mm: The (x, y) of each microphone, in the order of their channels.
        first_channel: The index of the first microphone's channel. The others follow it.
        channel_count: The number of channels in a capture.
        source: Where the figures are published.
    """

    device: str
    positions_mm: tuple[tuple[float, float], ...]
    first_channel: int = 0
    channel_count: int
    source: str = ODAS_SOURCE

    @property
    def channel_map(self) -> ChannelMap:
        """The channels of the microphones in a capture."""
        end_channel = self.first_channel + len(self.positions_mm)
        return ChannelMap(tuple(range(self.first_channel, end_channel)), self.channel_count)

    def compute_positions(self) -> np.ndarray:
        """Return the microphone positions in metres, shape (microphones, 3)."""
        return np.array([(x / 1000, y / 1000, 0) for x, y in self.positions_mm]).round(9)


# fmt: off
ARRAY_PRESETS = {
    "respeaker-usb-4": ArrayPreset(
        device="ReSpeaker USB Mic Array v2.0, 6-channel firmware",
        positions_mm=((-32, 0), (0, -32), (32, 0), (0, 32)),
        first_channel=1,
        channel_count=6,
    ),
    "respeaker-xvf3800": ArrayPreset(
        device="ReSpeaker XVF3800, 6-channel firmware",
        positions_mm=((33, -33), (33, 33), (-33, 33), (-33, -33)),
        first_channel=2,
        channel_count=6,
        source="the maker's repository",
    ),
    "respeaker-hat-4": ArrayPreset(
        device="ReSpeaker 4-Mic Array for Raspberry Pi",
        positions_mm=((-40.5, 0), (0, 40.5), (40.5, 0), (0, -40.5)),
        channel_count=4,
    ),
    "respeaker-hat-6": ArrayPreset(
        device="ReSpeaker 6-Mic Circular Array for Raspberry Pi",
        positions_mm=(
            (-23.2, 40.1), (-46.3, 0), (-23.2, -40.1), (23.2, -40.1), (46.3, 0), (23.2, 40.1),
        ),
        channel_count=8,
    ),
    "minidsp-uma-8": ArrayPreset(
        device="miniDSP UMA-8, raw mode",
        positions_mm=((0, 0), (0, 43), (37, 21), (37, -21), (0, -43), (-37, -21), (-37, 21)),
        channel_count=8,
    ),
    "matrix-creator": ArrayPreset(
        device="MATRIX Creator",
        positions_mm=(
            (20.1, -48.5), (-20.1, -48.5), (-48.5, -20.1), (-48.5, 20.1),
            (-20.1, 48.5), (20.1, 48.5), (48.5, 20.1), (48.5, -20.1),
        ),
        channel_count=8,
    ),
    "matrix-voice": ArrayPreset(
        device="MATRIX Voice",
        positions_mm=(
            (0, 0), (-38.1, 3.6), (-21, 32), (12, 36.4),
            (35.9, 13.3), (32.8, -19.8), (5, -38), (-26.6, -27.6),
        ),
        channel_count=8,
    ),
    "ps-eye": ArrayPreset(
        device="PlayStation Eye",
        positions_mm=((-30, 0), (10, 0), (-10, 0), (30, 0)),
        channel_count=4,
    ),
    "kinect": ArrayPreset(
        device="Kinect for Xbox 360",
        positions_mm=((-113, 0), (36, 0), (76, 0), (113, 0)),
        channel_count=4,
        source="github.com/kkumatani/distant_speech_recognition",
    ),
}
# fmt: on


def find_preset_name(text: str) -> str | None:
    """Return the key of `ARRAY_PRESETS` that equals `text` but for case and punctuation."""
    matches = (name for name in ARRAY_PRESETS if normalize_name(name) == normalize_name(text))
    return next(matches, None)
