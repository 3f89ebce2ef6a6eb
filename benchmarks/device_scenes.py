"""Scenes for arrays like those of real devices, with recorded noise that is diffuse or a point.

The responses are measured (AIR and Polimi), or come from full image-source rooms with imperfect
microphones and a directional talker.
"""

from common import FS

# isort: split
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import mixing
import numpy as np
from joblib import Memory
from mixing import DIRECT_SOUND_SAMPLES, create_circle, create_line
from scipy.signal import butter, fftconvolve, sosfiltfilt

MAX_IMAGE_ORDER = 45
HIGH_BAND_HZ = 2500  # Above it, a room's reverberation decays faster.
HIGH_BAND_T60_RATIO = 0.75
POSITION_ERROR_M = 0.002
GAIN_ERROR_DB = 1.0
RESPONSE_RIPPLE = 0.03  # Standard deviation of the later taps of each microphone's filter.
SENSOR_SNR_DB = 45
INTERFERER_SEPARATION_DEG = (60, 120)
INTERFERER_LEVEL_DB = 5  # Relative to the talker.
INTERFERER_SCENE_SNR_DB = 25


@dataclass(frozen=True, kw_only=True)
class Setup:
    """An array in a noise field.

    Attributes:
        mics: Nominal positions in metres, shape (channels, 3).
        noise_field: `diffuse`, `point`, or `talker` for a louder second talker.
        snr_db: Of the reverberant speech.
        responses: The directory of measured responses, or None for image-source rooms.
        channels: The channels of the measured responses to use.
        is_on_ceiling: Whether the array is on the ceiling, and not on a table.
    """

    mics: np.ndarray
    noise_field: str
    snr_db: float
    t60_range_s: tuple[float, float] = (0.3, 0.7)
    responses: str | None = None
    channels: tuple[int, ...] = ()
    is_on_ceiling: bool = False


CEILING_MICS = np.vstack([create_circle(5, 0.6), np.zeros(3)])
AIR = {"mics": create_line(2, 0.17), "responses": "air", "channels": (0, 1)}
POLIMI_4 = {"mics": create_line(4, 0.06), "responses": "polimi", "channels": (0, 2, 4, 6)}
POLIMI_8 = {"mics": create_line(8, 0.03), "responses": "polimi", "channels": tuple(range(8))}
SETUPS = {
    "circle8-diffuse": Setup(mics=create_circle(8, 0.2), noise_field="diffuse", snr_db=15),
    "circle4-point": Setup(
        mics=create_circle(4, 0.1), noise_field="point", snr_db=0, t60_range_s=(0.2, 0.45)
    ),
    "ceiling6-point": Setup(mics=CEILING_MICS, noise_field="point", snr_db=5, is_on_ceiling=True),
    "line4-diffuse": Setup(mics=create_line(4, 0.04), noise_field="diffuse", snr_db=10),
    "air2-diffuse": Setup(**AIR, noise_field="diffuse", snr_db=10),
    "air2-point": Setup(**AIR, noise_field="point", snr_db=5),
    "polimi8-diffuse": Setup(**POLIMI_8, noise_field="diffuse", snr_db=10),
    "polimi4-point": Setup(**POLIMI_4, noise_field="point", snr_db=0),
}
TALKER_SETUPS = {
    "circle4-talker": Setup(
        mics=create_circle(4, 0.1),
        noise_field="talker",
        snr_db=INTERFERER_SCENE_SNR_DB,
        t60_range_s=(0.2, 0.45),
    ),
    "polimi4-talker": Setup(**POLIMI_4, noise_field="talker", snr_db=INTERFERER_SCENE_SNR_DB),
}
# The azimuths of Polimi's sources from the array's axis, by the positions in the corpus's README.
POLIMI_AZIMUTHS_DEG = [
    np.degrees(np.arctan2(x, y - 0.465)) for x in (0.33, 0.61, 0.9) for y in (0.09, 0.44, 0.78)
]
MIN_POLIMI_SEPARATION_DEG = 55


@dataclass(frozen=True, kw_only=True)
class DeviceScene:
    """`mixture` is (samples, channels), and `reference` is the direct sound in channel 0."""

    mixture: np.ndarray
    reference: np.ndarray
    mics: np.ndarray
    azimuth_deg: float | None


@dataclass(frozen=True, kw_only=True)
class Responses:
    """The responses, shape (samples, channels), to a talker and to a second source."""

    talker: np.ndarray
    interferer: np.ndarray
    azimuth_deg: float | None


def simulate_responses(setup: Setup, rng: np.random.Generator) -> Responses:
    """Return the responses of a random room, through microphones with random errors."""
    import pyroomacoustics as pra

    size = rng.uniform([5, 4.2, 2.6], [8, 6.5, 3.2])
    t60_s = rng.uniform(*setup.t60_range_s)
    centre = size * rng.uniform(0.42, 0.58, 3)
    centre[2] = size[2] - 0.05 if setup.is_on_ceiling else rng.uniform(0.8, 1.3)
    azimuth_deg = rng.uniform(0, 360)
    separation_deg = rng.choice([-1, 1]) * rng.uniform(*INTERFERER_SEPARATION_DEG)
    absorption, order = pra.inverse_sabine(t60_s, size)
    pra.random.seed(int(rng.integers(2**31)))
    room = pra.ShoeBox(
        size,
        fs=FS,
        materials=pra.Material(absorption),
        max_order=min(order, MAX_IMAGE_ORDER),
        use_rand_ism=True,
    )
    source_count = 1 if setup.noise_field == "diffuse" else 2
    for angle in np.radians([azimuth_deg, azimuth_deg + separation_deg])[:source_count]:
        position = centre + rng.uniform(0.8, 2.2) * np.array([np.cos(angle), np.sin(angle), 0])
        position[2] = rng.uniform(1.1, 1.7)
        room.add_source(np.clip(position, 0.3, size - 0.3))
    errors_m = POSITION_ERROR_M * rng.standard_normal(setup.mics.shape)
    room.add_microphone_array((centre + setup.mics + errors_m).T)
    room.compute_rir()

    mic_filters = RESPONSE_RIPPLE * rng.standard_normal((6, len(setup.mics)))
    mic_filters[0] = 10 ** (GAIN_ERROR_DB * rng.standard_normal(len(setup.mics)) / 20)
    rirs = []
    for index, source in enumerate(room.sources):
        length = min(len(channel[index]) for channel in room.rir)
        rir = np.column_stack([channel[index][:length] for channel in room.rir])
        rir = shape_decay(rir, t60_s, direct_gain_db=rng.uniform(0, 5))
        rirs.append(fftconvolve(rir, mic_filters, axes=0))
        if index == 0:
            x, y, _ = source.position - centre
            azimuth_deg = float(np.degrees(np.arctan2(y, x)))
    return Responses(talker=rirs[0], interferer=rirs[-1], azimuth_deg=azimuth_deg)


def shape_decay(rir: np.ndarray, t60_s: float, direct_gain_db: float) -> np.ndarray:
    """Raise the direct sound, as for a directional source, and shorten the high band's decay."""
    onsets = np.array([mixing.find_onset(channel[:, None]) for channel in rir.T])
    delays = np.arange(len(rir))[:, None] - onsets
    high_band = sosfiltfilt(butter(2, HIGH_BAND_HZ, "high", fs=FS, output="sos"), rir, axis=0)
    excess_decay = 10 ** (-3 * delays.clip(0) / FS / t60_s * (1 / HIGH_BAND_T60_RATIO - 1))
    gain_db = np.interp(
        delays, [DIRECT_SOUND_SAMPLES / 2, DIRECT_SOUND_SAMPLES], [direct_gain_db, 0]
    )
    return (rir - (1 - excess_decay) * high_band) * 10 ** (gain_db / 20)


def select_responses(setup: Setup, rng: np.random.Generator) -> Responses:
    """Return the measured responses to two random positions in one room."""
    assert setup.responses
    rooms = list(mixing.load_rirs_by_room(setup.responses).values())
    rirs = [rir[:, setup.channels] for rir in rooms[rng.integers(len(rooms))]]
    while True:
        talker, interferer = rng.choice(len(rirs), 2, replace=False)
        if setup.noise_field != "talker":
            return Responses(talker=rirs[talker], interferer=rirs[interferer], azimuth_deg=None)
        azimuth_deg = POLIMI_AZIMUTHS_DEG[talker]
        if abs(azimuth_deg - POLIMI_AZIMUTHS_DEG[interferer]) >= MIN_POLIMI_SEPARATION_DEG:
            return Responses(
                talker=rirs[talker], interferer=rirs[interferer], azimuth_deg=float(azimuth_deg)
            )


def create_scene(setup: Setup, corpus_name: str, seed: tuple[int, ...]) -> DeviceScene:
    """Return a random scene with a talker from `speech` or `speech72`."""
    rng = np.random.default_rng(seed)
    talker_directories = mixing.list_talker_directories(corpus_name)
    utterance, interfering_utterance = (
        mixing.load_random_utterance(talker_directories[index], rng)
        for index in rng.choice(len(talker_directories), 2, replace=False)
    )
    dry = mixing.pad_utterance(utterance)
    responses = (select_responses if setup.responses else simulate_responses)(setup, rng)
    speech = mixing.apply_rir(dry, responses.talker)
    reference = mixing.apply_direct_path(dry, responses.talker[:, :1])[:, 0]

    noise_paths = mixing.list_noise_paths()
    noise = mixing.generate_noise(
        noise_paths[rng.integers(len(noise_paths))],
        len(dry),
        mics=setup.mics,
        rir=responses.interferer if setup.noise_field == "point" else None,
        rng=rng,
    )
    mixture = speech + mixing.scale_to_snr(noise, speech, setup.snr_db)
    sensor_noise_rms = speech[mixing.LEAD_IN_SAMPLES :].std() * 10 ** (-SENSOR_SNR_DB / 20)
    mixture += sensor_noise_rms * rng.standard_normal(mixture.shape)
    if setup.noise_field == "talker":
        interfering_dry = np.resize(interfering_utterance, len(dry))
        interferer = mixing.apply_rir(interfering_dry, responses.interferer)
        mixture += mixing.scale_to_snr(interferer, speech, -INTERFERER_LEVEL_DB)
    scale = mixing.PEAK_AMPLITUDE / np.abs(mixture).max()
    return DeviceScene(
        mixture=(scale * mixture).astype(np.float32),
        reference=(scale * reference).astype(np.float32),
        mics=setup.mics,
        azimuth_deg=responses.azimuth_deg,
    )


def generate_scenes(
    name: str, setup: Setup, *, corpus_name: str, count: int, seed: int, cache: Path | None
) -> Iterator[DeviceScene]:
    """Yield the first `count` scenes of a setup, which are kept in the directory `cache`."""
    create = Memory(cache, verbose=0).cache(create_scene)
    for index in range(count):
        yield create(setup, corpus_name, (seed, zlib.crc32(name.encode()), index))
