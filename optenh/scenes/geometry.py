"""Random placement of the sources and the microphone array in a shoebox room."""

from dataclasses import dataclass, replace

import numpy as np

from optenh.audio import SPEED_OF_SOUND, hrtf
from optenh.errors import InputError
from optenh.scenes.config import RoomConfig

MIN_WALL_DISTANCE_M = 0.4  # A quarter of this for the floor and the ceiling.
MIN_SOURCE_MIC_DISTANCE_M = 0.04
MIC_POSITION_STD_M = 0.002  # On each axis.
ARRAY_HEIGHT_RANGE_M = (0.8, 1.5)
ARRAY_ELEVATION_RANGE_DEG = (0, 25)
HEAD_HEIGHT_RANGE_M = (1.1, 1.7)
HEAD_ELEVATION_RANGE_DEG = (-10, 10)
HEAD_SIZE_RANGE = (0.92, 1.08)  # Enhancers assume KEMAR's head, which no real listener has.
INTERFERER_DISTANCE_RANGE_M = (1.0, 3.0)
MIN_INTERFERER_SEPARATION_DEG = 45
POINT_NOISE_DISTANCE_RANGE_M = (0.5, 3.0)
POINT_NOISE_ELEVATION_RANGE_DEG = (-20, 30)
MAX_ATTEMPTS = 10_000  # Of rejection sampling.
MAX_INTERFERER_ATTEMPTS = 20  # For one placement of the array.


@dataclass(frozen=True, kw_only=True)
class RoomGeometry:
    """A room with one source and an array. Positions are in metres from a corner of the room.

    Attributes:
        dimensions: Length, width and height, shape (3,).
        source: Source position, shape (3,).
        mics: True microphone positions, shape (channels, 3).
        azimuth_deg: Azimuth of the source in the array's coordinates.
        elevation_deg: Elevation of the source in the array's coordinates.
        rotation_rad: Angle from the room's x axis to the array's.
        head_size: Relative to KEMAR's, or 0 for a free-field array.
    """

    dimensions: np.ndarray
    source: np.ndarray
    mics: np.ndarray
    azimuth_deg: float
    elevation_deg: float
    rotation_rad: float = 0
    head_size: float = 0

    def compute_image_order(self, duration_s: float) -> int:
        """Return an image-source order that includes every reflection up to `duration_s`."""
        return int(np.ceil(SPEED_OF_SOUND * duration_s * np.linalg.norm(1 / self.dimensions))) + 2


def sample_geometry(
    room: RoomConfig,
    nominal_mics: np.ndarray,
    distance_m: float,
    rng: np.random.Generator,
    *,
    is_binaural: bool = False,
    azimuth_deg: float | None = None,
) -> RoomGeometry:
    """Sample a room, a rotated array with position errors, and the talker's position.

    Args:
        room: Bounds of the room's dimensions.
        nominal_mics: Microphone positions in metres, shape (channels, 3).
        distance_m: From the centre of the array to the talker.
        rng: Random number generator.
        is_binaural: Whether the array is a listener's head, which roughly faces the talker.
        azimuth_deg: Of the talker in the array's coordinates, or None to sample it.

    Raises:
        InputError: No sampled room contains both the array and the talker.
    """
    position_errors = rng.normal(0, MIC_POSITION_STD_M, nominal_mics.shape)
    mic_offsets = nominal_mics - nominal_mics.mean(axis=0) + position_errors
    min_dimensions, max_dimensions = np.transpose([room.length, room.width, room.height])
    min_height, max_height = HEAD_HEIGHT_RANGE_M if is_binaural else ARRAY_HEIGHT_RANGE_M
    elevation_range_deg = HEAD_ELEVATION_RANGE_DEG if is_binaural else ARRAY_ELEVATION_RANGE_DEG
    head_size = rng.uniform(*HEAD_SIZE_RANGE) if is_binaural else 0
    max_diagonal = np.linalg.norm(max_dimensions)
    for _ in range(MAX_ATTEMPTS if distance_m < max_diagonal else 0):
        dimensions = np.asarray(rng.uniform(min_dimensions, max_dimensions))
        center = rng.uniform([0, 0, min_height], [*dimensions[:2], max_height])
        rotation, azimuth = rng.uniform(0, 2 * np.pi, 2)
        if azimuth_deg is not None:
            azimuth = np.radians(azimuth_deg)
        elif is_binaural:
            azimuth = (azimuth / np.pi - 1) * np.radians(hrtf.MAX_TALKER_AZIMUTH_DEG)
        elevation = np.radians(rng.uniform(*elevation_range_deg))
        source_offset = distance_m * _compute_unit_vector(azimuth, elevation)
        points = center + rotate_points(np.vstack([source_offset, mic_offsets]), rotation)
        source, mics = points[0], points[1:]
        if _is_valid_placement(source, mics, dimensions):
            return RoomGeometry(
                dimensions=dimensions,
                source=source,
                mics=mics,
                azimuth_deg=np.degrees(azimuth),
                elevation_deg=np.degrees(elevation),
                rotation_rad=rotation,
                head_size=head_size,
            )
    max_size = " × ".join(f"{dimension:g}" for dimension in max_dimensions)
    raise InputError(
        f"a talker {distance_m:.2f} m from this array doesn't fit in a room of up to "
        f"{max_size} m; change the distance, or scenes.room"
    )


def sample_interferer_geometry(
    talker: RoomGeometry, azimuth_deg: float | None, rng: np.random.Generator
) -> RoomGeometry | None:
    """Return `talker` with the source moved to the array's height, or None if it doesn't fit.

    Args:
        talker: The room, the array and the talker.
        azimuth_deg: In the array's coordinates, or None for any that is distinct from the talker's.
        rng: Random number generator.
    """
    for _ in range(MAX_INTERFERER_ATTEMPTS):
        separation_deg = rng.uniform(
            MIN_INTERFERER_SEPARATION_DEG, 360 - MIN_INTERFERER_SEPARATION_DEG
        )
        separated_azimuth_deg = (talker.azimuth_deg + separation_deg) % 360
        if geometry := _move_source(
            talker,
            distance_m=rng.uniform(*INTERFERER_DISTANCE_RANGE_M),
            azimuth_deg=separated_azimuth_deg if azimuth_deg is None else azimuth_deg,
            elevation_deg=0,
        ):
            return geometry
    return None


def sample_point_noise_geometry(talker: RoomGeometry, rng: np.random.Generator) -> RoomGeometry:
    """Return `talker` with the source moved to a random position in any direction.

    Raises:
        InputError: No such position is inside the room.
    """
    for _ in range(MAX_ATTEMPTS):
        if geometry := _move_source(
            talker,
            distance_m=rng.uniform(*POINT_NOISE_DISTANCE_RANGE_M),
            azimuth_deg=rng.uniform(0, 360),
            elevation_deg=rng.uniform(*POINT_NOISE_ELEVATION_RANGE_DEG),
        ):
            return geometry
    raise InputError("a noise source doesn't fit in the room; set point_noise: 0")


def rotate_points(points: np.ndarray, angle_rad: float) -> np.ndarray:
    """Rotate points of shape (..., 3) anticlockwise about the z axis."""
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def _move_source(
    geometry: RoomGeometry, *, distance_m: float, azimuth_deg: float, elevation_deg: float
) -> RoomGeometry | None:
    """Place the source in the array's coordinates. Return None if that position is invalid."""
    offset = distance_m * _compute_unit_vector(np.radians(azimuth_deg), np.radians(elevation_deg))
    source = geometry.mics.mean(axis=0) + rotate_points(offset, geometry.rotation_rad)
    if not _is_valid_placement(source, geometry.mics, geometry.dimensions):
        return None
    return replace(geometry, source=source, azimuth_deg=azimuth_deg, elevation_deg=elevation_deg)


def _compute_unit_vector(azimuth_rad: float, elevation_rad: float) -> np.ndarray:
    direction = np.array([np.cos(azimuth_rad), np.sin(azimuth_rad), np.tan(elevation_rad)])
    return np.cos(elevation_rad) * direction


def _is_valid_placement(source: np.ndarray, mics: np.ndarray, dimensions: np.ndarray) -> bool:
    points = np.vstack([source, mics])
    clearance = np.array([MIN_WALL_DISTANCE_M, MIN_WALL_DISTANCE_M, MIN_WALL_DISTANCE_M / 4])
    is_inside = (points > clearance).all() and (points < dimensions - clearance).all()
    nearest_mic_distance = np.linalg.norm(mics - source, axis=1).min()
    return bool(is_inside and nearest_mic_distance > MIN_SOURCE_MIC_DISTANCE_M)
