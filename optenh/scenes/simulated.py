"""Scenes in simulated rooms.

`rir` imports pyroomacoustics, which is slow to import, so it is imported only for rendering.
"""

from dataclasses import dataclass

import numpy as np

from optenh.audio import Signal
from optenh.audio.signals import pad_or_truncate
from optenh.errors import InputError
from optenh.scenes.base import Scene
from optenh.scenes.config import ConditionConfig, RoomConfig
from optenh.scenes.geometry import (
    RoomGeometry,
    sample_geometry,
    sample_interferer_geometry,
    sample_point_noise_geometry,
)
from optenh.scenes.mixing import CommonSceneFields, MixedSceneSpec

MIC_GAIN_STD_DB = 1.0
# Talkers are directional: an omnidirectional source has too low a direct-to-reverberant ratio.
DIRECT_GAIN_RANGE_DB = (0, 6)
MAX_IMAGE_ORDER = 200  # About ten million images.
MAX_PLACEMENT_ATTEMPTS = 200  # To find a position of the array that leaves room for an interferer.

# The means and spreads below follow measured rooms: see benchmarks/room_statistics.py.
BANDS_HZ = (125, 250, 500, 1000, 2000, 4000, 8000, 16000)
MID_BANDS = slice(2, 4)  # Their mean T60 is the configured one (ISO 3382).
WALL_T60_RATIOS = np.array([1.4, 1.12, 1, 1, 1.08, 1.15, 1.15, 1.15])
MAX_T60_SLOPE = 0.13  # Of the natural logarithm, per octave, in either direction.
T60_LOG_STD = 0.06
AIR_ATTENUATION_DB_PER_S = np.array([0.1, 0.4, 1, 1.6, 3.4, 10, 36, 125])  # 20 °C, 50 % humidity.
T60_RATIO_RANGE = (0.1, 2)  # Relative to the mid bands.
MIN_TAIL_DECAY_DB = 45  # In the band with the longest T60.
# Relative to the mid bands. A source radiates less to its sides as the frequency rises.
REFLECTION_GAINS_DB = np.array([7, 3.5, 0, 0, -3.5, -4.5, -4.5, -4.5])
REFLECTION_GAIN_SCALE_RANGE = (0.5, 1.5)
REFLECTION_GAIN_STD_DB = 1


@dataclass(frozen=True, kw_only=True)
class SimulatedSceneSpec(MixedSceneSpec):
    """A scene in a simulated shoebox room.

    Attributes:
        geometry: The room, the talker and the true microphone positions.
        room_model: The value of `RoomConfig.model`.
        t60: Reverberation time in the mid bands, in seconds.
        band_t60s: The same in each of `BANDS_HZ`.
        reflection_gains_db: Gain of the reflections in each of `BANDS_HZ`.
        distance: From the talker to the centre of the array, in metres.
        direct_gain_db: Gain of the direct path, which models the talker's mid-band directivity.
        mic_gains_db: Gain error of each microphone, shape (channels,).
        interferer_geometry: `geometry` with the interferer as the source, if there is one.
        point_noise_geometry: The same for the point source of the noise.
    """

    geometry: RoomGeometry
    room_model: str
    t60: float
    band_t60s: np.ndarray
    reflection_gains_db: np.ndarray
    distance: float
    direct_gain_db: float
    mic_gains_db: np.ndarray
    interferer_geometry: RoomGeometry | None = None
    point_noise_geometry: RoomGeometry | None = None

    def get_metadata(self) -> dict[str, object]:
        """Add the room's parameters and the sources' directions."""
        metadata = super().get_metadata()
        length, width, height = self.geometry.dimensions
        parameters = {
            "t60": self.t60,
            "distance": self.distance,
            "azimuth": self.geometry.azimuth_deg,
            "elevation": self.geometry.elevation_deg,
            "length": length,
            "width": width,
            "height": height,
        }
        if self.interferer_geometry:
            parameters["interferer_azimuth"] = self.interferer_geometry.azimuth_deg
        if self.point_noise_geometry:
            parameters["point_noise_azimuth"] = self.point_noise_geometry.azimuth_deg
        return metadata | {name: round(float(value), 3) for name, value in parameters.items()}

    def render_audio(self) -> Scene:
        """Simulate the RIRs, convolve the sources with them, and mix the results."""
        rng = np.random.default_rng(self.seed)
        rirs, direct_paths = self.simulate_talker_rirs(rng)
        interferer_rirs, point_noise_rirs = (
            None if geometry is None else self.simulate_rir(geometry, rng)
            for geometry in (self.interferer_geometry, self.point_noise_geometry)
        )
        return self.mix_sources(
            rirs=rirs,
            reference_rirs=direct_paths[: self.reference_channel_count],
            mics=self.geometry.mics,
            mic_gains=(10 ** (self.mic_gains_db / 20)).astype(np.float32),
            head_size=self.geometry.head_size,
            rng=rng,
            interferer_rirs=interferer_rirs,
            point_noise_rirs=point_noise_rirs,
        )

    def simulate_talker_rirs(self, rng: np.random.Generator) -> tuple[Signal, Signal]:
        """Return the talker's RIRs and their direct paths, each of shape (channels, samples)."""
        direct_paths, reflections = self._simulate_rir_parts(self.geometry, rng)
        direct_paths *= 10 ** (self.direct_gain_db / 20)
        return direct_paths + reflections, direct_paths

    def simulate_rir(self, geometry: RoomGeometry, rng: np.random.Generator) -> Signal:
        """Return the RIR of another source in this scene's room, shape (channels, samples)."""
        direct_paths, reflections = self._simulate_rir_parts(geometry, rng)
        return direct_paths + reflections

    def _simulate_rir_parts(
        self, geometry: RoomGeometry, rng: np.random.Generator
    ) -> tuple[Signal, Signal]:
        """Return the direct paths and the reflections, each of shape (channels, samples)."""
        from optenh.scenes import rir

        if self.room_model == "images":
            rirs = rir.simulate_image_source_rir(geometry, self.t60, self.fs)
        else:
            tail_duration_s = max(self.t60, self.band_t60s.max() * MIN_TAIL_DECAY_DB / 60)
            rirs = rir.simulate_diffuse_tail_rir(geometry, self.t60, self.fs, rng, tail_duration_s)
        direct_paths = pad_or_truncate(rir.simulate_direct_path(geometry, self.fs), rirs.shape[1])
        reflections = rir.apply_band_decays(
            rirs - direct_paths,
            geometry,
            self.fs,
            t60=self.t60,
            centers_hz=BANDS_HZ,
            band_t60s=self.band_t60s,
            band_gains_db=self.reflection_gains_db,
        )
        return direct_paths, reflections


def sample_simulated_scene(
    common_fields: CommonSceneFields,
    room: RoomConfig,
    condition: ConditionConfig,
    rng: np.random.Generator,
) -> SimulatedSceneSpec:
    """Sample the acoustic parameters of one scene.

    Args:
        common_fields: The scene's labels, sources, levels and array.
        room: Bounds of the room's dimensions, and the room model.
        condition: Bounds of the T60, the distance and the azimuths.
        rng: Random number generator. The order of the draws determines the scene.

    Raises:
        InputError: `condition` cannot be realised in `room`.
    """
    assert condition.t60 and condition.distance  # `SceneConfig` has checked this.
    t60 = rng.uniform(*condition.t60)
    distance = rng.uniform(*condition.distance)
    error_prefix = f"scenes.conditions: '{condition.name}'"
    point_noise_geometry = None
    try:
        geometry, interferer_geometry = _sample_source_geometries(
            common_fields, room, condition, distance, rng
        )
        if common_fields["point_noise_fraction"]:
            point_noise_geometry = sample_point_noise_geometry(geometry, rng)
    except InputError as error:
        raise InputError(f"{error_prefix}: {error}") from None
    if room.model == "images" and geometry.compute_image_order(t60) > MAX_IMAGE_ORDER:
        raise InputError(
            f"{error_prefix}: a T60 of {t60:.2f} s needs too many image sources in rooms of this "
            f"size (an order above {MAX_IMAGE_ORDER}); remove scenes.room.model"
        )
    return SimulatedSceneSpec(
        **common_fields,
        geometry=geometry,
        room_model=room.model,
        t60=t60,
        band_t60s=_sample_band_t60s(t60, rng),
        reflection_gains_db=_sample_reflection_gains_db(rng),
        distance=distance,
        direct_gain_db=rng.uniform(*DIRECT_GAIN_RANGE_DB),
        mic_gains_db=rng.normal(0, MIC_GAIN_STD_DB, len(geometry.mics)),
        interferer_geometry=interferer_geometry,
        point_noise_geometry=point_noise_geometry,
    )


def _sample_source_geometries(
    common_fields: CommonSceneFields,
    room: RoomConfig,
    condition: ConditionConfig,
    distance_m: float,
    rng: np.random.Generator,
) -> tuple[RoomGeometry, RoomGeometry | None]:
    mics = common_fields["nominal_mics"]
    if mics is None:
        mics = np.zeros((1, 3))
    azimuth_deg, interferer_azimuth_deg = (
        None if bounds is None else rng.uniform(*bounds)
        for bounds in (condition.azimuth, condition.interferer_azimuth)
    )
    is_binaural = common_fields["is_binaural"]
    for _ in range(MAX_PLACEMENT_ATTEMPTS):
        geometry = sample_geometry(
            room, mics, distance_m, rng, is_binaural=is_binaural, azimuth_deg=azimuth_deg
        )
        if not condition.interferer:
            return geometry, None
        if interferer_geometry := sample_interferer_geometry(geometry, interferer_azimuth_deg, rng):
            return geometry, interferer_geometry
    raise InputError("the talker and an interferer don't fit in the room; change scenes.room")


def _sample_band_t60s(t60: float, rng: np.random.Generator) -> np.ndarray:
    """Return a T60 in seconds for each of `BANDS_HZ`, whose mid-band mean is `t60`."""
    slope = rng.uniform(-MAX_T60_SLOPE, MAX_T60_SLOPE)
    log_ratios = slope * np.log2(BANDS_HZ) + rng.normal(0, T60_LOG_STD, len(BANDS_HZ))
    ratios = WALL_T60_RATIOS * np.exp(log_ratios)
    wall_t60s = t60 * ratios / ratios[MID_BANDS].mean()
    band_t60s = 60 / (60 / wall_t60s + AIR_ATTENUATION_DB_PER_S)
    return t60 * np.clip(band_t60s / band_t60s[MID_BANDS].mean(), *T60_RATIO_RANGE)


def _sample_reflection_gains_db(rng: np.random.Generator) -> np.ndarray:
    """Return a gain for each of `BANDS_HZ`, whose mid-band mean is 0 dB."""
    gains_db = REFLECTION_GAINS_DB * rng.uniform(*REFLECTION_GAIN_SCALE_RANGE)
    gains_db += rng.normal(0, REFLECTION_GAIN_STD_DB, len(BANDS_HZ))
    return gains_db - gains_db[MID_BANDS].mean()
