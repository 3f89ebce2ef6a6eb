"""Test scenes in the reference data's six measured rooms, with its test talkers and recorded noise.

Each of the 14 talkers speaks once in each room. Half of the scenes have diffuse noise, and half
have noise from another measured position in the same room.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import h5py
import mixing
import numpy as np

MAX_FRONTAL_AZIMUTH_DEG = 15
MIN_LATERAL_AZIMUTH_DEG = 45


@dataclass(frozen=True, kw_only=True)
class Device:
    """An array, and the rooms that its user would describe in a study.

    Attributes:
        array: The study's `scenes.array`.
        condition: The study's one condition, apart from the SNR.
        mics: Positions in metres for the diffuse noise's coherence, shape (channels, 3).
        channels: The channels of the data set's RIRs that the device has.
    """

    array: dict | str
    condition: dict
    mics: np.ndarray
    channels: slice = slice(None)


DEVICES = {
    "air": Device(
        array={"shape": "line", "mics": 2, "spacing": 0.17},
        condition={"t60": [0.2, 0.9], "distance": [0.5, 3]},
        mics=mixing.create_line(2, 0.17),
    ),
    "polimi": Device(
        array={"shape": "line", "mics": 4, "spacing": 0.06},
        condition={"t60": [0.2, 0.5], "distance": [0.5, 1]},
        mics=mixing.create_line(4, 0.06),
        channels=slice(None, None, 2),
    ),
    "surrey": Device(
        array="ears",
        condition={"t60": [0.25, 0.5], "distance": 1.5},
        mics=mixing.create_line(2, 0.25),
    ),
}


@dataclass(frozen=True, kw_only=True)
class Room:
    """The RIRs, shape (samples, channels), of the positions for a talker and for a noise source."""

    name: str
    talker_rirs: list[np.ndarray]
    noise_rirs: list[np.ndarray]


@dataclass(frozen=True, kw_only=True)
class MeasuredScene:
    """A mixture at 16 kHz.

    Attributes:
        mixture: Shape (samples, channels).
        reference: The direct sound, shape (samples, 1), or (samples, 2) for two ears.
        metadata: The `talker`, `room` and `noise_recording`.
    """

    mixture: np.ndarray
    reference: np.ndarray
    metadata: dict[str, str]


def load_surrey_rirs() -> tuple[np.ndarray, np.ndarray]:
    """Return the RIRs, shape (sources, samples, 2), and each one's absolute azimuth in degrees."""
    with h5py.File(next(mixing.get_corpus_directory().glob("rirs/surrey/*.sofa"))) as file:
        azimuths_deg = (file["SourcePosition"][:, 0] + 180) % 360 - 180
        return file["Data.IR"][:].swapaxes(1, 2), np.abs(azimuths_deg)


def load_rooms(device_name: str) -> list[Room]:
    if device_name == "surrey":
        rirs, azimuths_deg = load_surrey_rirs()
        frontal_rirs = list(rirs[azimuths_deg <= MAX_FRONTAL_AZIMUTH_DEG])
        lateral_rirs = list(rirs[azimuths_deg >= MIN_LATERAL_AZIMUTH_DEG])
        return [Room(name=device_name, talker_rirs=frontal_rirs, noise_rirs=lateral_rirs)]
    rooms = []
    for name, full_rirs in mixing.load_rirs_by_room(device_name).items():
        rirs = [rir[:, DEVICES[device_name].channels] for rir in full_rirs]
        rooms.append(Room(name=name, talker_rirs=rirs, noise_rirs=rirs))
    return rooms


def generate_scenes(device_name: str, snr_range_db: Sequence[float]) -> Iterator[MeasuredScene]:
    """Yield a scene for each room and talker, the same on every call."""
    device = DEVICES[device_name]
    ear_count = 2 if device.array == "ears" else 1
    rng = np.random.default_rng(zlib.crc32(device_name.encode()))
    noise_paths = cycle(rng.permutation(mixing.list_noise_paths()))
    for room_index, room in enumerate(load_rooms(device_name)):
        for talker_index, talker_directory in enumerate(mixing.list_talker_directories("speech")):
            dry = mixing.pad_utterance(mixing.load_random_utterance(talker_directory, rng))
            rir = room.talker_rirs[rng.integers(len(room.talker_rirs))]
            speech = mixing.apply_rir(dry, rir)

            other_rirs = [other for other in room.noise_rirs if other is not rir]
            is_diffuse = (room_index + talker_index) % 2 == 0
            noise_rir = None if is_diffuse else other_rirs[rng.integers(len(other_rirs))]
            noise_path = next(noise_paths)
            noise = mixing.generate_noise(
                noise_path, len(dry), mics=device.mics, rir=noise_rir, rng=rng
            )
            mixture = speech + mixing.scale_to_snr(noise, speech, rng.uniform(*snr_range_db))
            scale = mixing.PEAK_AMPLITUDE / np.abs(mixture).max()
            yield MeasuredScene(
                mixture=scale * mixture,
                reference=scale * mixing.apply_direct_path(dry, rir[:, :ear_count]),
                metadata={
                    "talker": talker_directory.name,
                    "room": room.name,
                    "noise_recording": noise_path.stem,
                },
            )
