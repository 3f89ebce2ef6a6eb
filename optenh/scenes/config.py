"""The `scenes` section of a study."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from optenh.audio import hrtf
from optenh.audio.channel_map import ChannelIndex, ChannelMap, check_channel_list
from optenh.audio.coherence import as_positions
from optenh.audio.signals import MAX_CHANNELS, MAX_SAMPLE_RATE_HZ, MIN_SAMPLE_RATE_HZ
from optenh.config.base import (
    CaseInsensitive,
    ConfigError,
    ConfigModel,
    ResolvedPath,
    StrippedString,
    ensure_list,
    find_key_spelling,
    normalize_key,
    resolve_path,
)
from optenh.errors import InputError, format_unknown_name
from optenh.scenes.array_presets import ARRAY_PRESETS, find_preset_name
from optenh.scenes.base import Split

BUILTIN = "builtin"
BUILTIN_NOISES = ("pink", "speech_shaped", "babble")
LIBRISPEECH = "librispeech"
DEMAND = "demand"
TALKER_INTERFERER = "talker"
NOISE_INTERFERER = "noise"
# The keywords that each key accepts instead of a path.
SOURCE_KEYWORDS = {
    "speech": (BUILTIN, LIBRISPEECH),
    "noise": (BUILTIN, *BUILTIN_NOISES, DEMAND),
    "interferer": (TALKER_INTERFERER, NOISE_INTERFERER),
}
MAX_SCENES = 2_000
DEFAULT_SAMPLE_RATE_HZ = 16_000
ARRAY_SHAPES = ("circle", "line", "ears")
DEFAULT_MIC_COUNT = 8
DEFAULT_DIAMETER_M = 0.2

DEFAULT_CONDITIONS = [
    {"name": "medium-near", "t60": 0.5, "distance": 0.5},
    {"name": "medium-far", "t60": 0.5, "distance": 2.0},
    {"name": "large-near", "t60": 0.7, "distance": 1.0},
    {"name": "large-far", "t60": 0.7, "distance": 2.5},
]
DEFAULT_MEASURED_CONDITION = {"name": "measured"}
# For the simulated fallback scenes of recordings that have no references.
DEFAULT_FALLBACK_CONDITION = {
    "name": "simulated",
    "t60": [0.3, 0.8],
    "distance": [0.5, 2.5],
    "snr": [5, 25],
}

# (low, high) of a uniform distribution that is sampled for each scene.
Bounds = tuple[float, float]


def _create_bounds_annotations(
    minimum: float, maximum: float, unit: str, order_hint: str = ""
) -> Any:
    """Return the validator and serialiser of `Bounds` written as a number or as [low, high].

    `order_hint` is appended to the error message for bounds in descending order.
    """

    def parse_bounds(value: Any) -> Bounds:
        try:
            low, high = map(float, value if isinstance(value, list | tuple) else (value, value))
        except TypeError, ValueError:
            raise ValueError(
                f"expected a number of {unit}, or a pair [low, high], got {value!r}"
            ) from None
        if not (minimum <= low <= maximum and minimum <= high <= maximum):
            raise ValueError(f"expected {unit} from {minimum:g} to {maximum:g}, got {value}")
        if low > high:
            raise ValueError(
                f"expected the lower bound first, got {value}; write [{high:g}, {low:g}]"
                + order_hint
            )
        return low, high

    def serialize_bounds(bounds: Bounds) -> Any:
        low, high = bounds
        return low if low == high else [low, high]

    number: Any = Annotated[float, Field(ge=minimum, le=maximum)]
    validator = BeforeValidator(parse_bounds, json_schema_input_type=number | tuple[number, number])
    return [validator, PlainSerializer(serialize_bounds)]


DecibelBounds = Annotated[Bounds, *_create_bounds_annotations(-20, 80, "decibels")]
FractionBounds = Annotated[Bounds, *_create_bounds_annotations(0, 1, "linear power ratio")]
AzimuthBounds = Annotated[
    Bounds,
    *_create_bounds_annotations(
        -360, 360, "degrees", ". A sector across 0° has a negative lower bound, as in [-20, 20]"
    ),
]


def _resolve_source(value: object, info: ValidationInfo) -> str:
    """Return one of the field's `SOURCE_KEYWORDS`, or an absolute path."""
    keywords = SOURCE_KEYWORDS[str(info.field_name)]
    if not isinstance(value, str | Path) or value == "":
        raise ValueError(f"expected {', '.join(keywords)} or a directory's path, got {value!r}")
    return normalize_key(value) if normalize_key(value) in keywords else str(resolve_path(value))


KeywordOrPath = Annotated[str, BeforeValidator(_resolve_source)]


class ConditionConfig(ConfigModel):
    """An acoustic situation. Each numeric value may be a range `[low, high]`, sampled per scene.

    Attributes:
        name: The condition's label in the results. By default `condition-N`.
        t60: The reverberation time in seconds. Required in simulated rooms, and not allowed with
            `responses`.
        distance: The distance from the talker to the array's centre, in metres. Required in
            simulated rooms, and not allowed with `responses`.
        azimuth: The talker's direction, in degrees anticlockwise from the array's x axis. By
            default it is within `look`, or else any direction, or in front with `array: ears`.
        snr: The ratio of reverberant speech to noise during the utterance, in dB.
        point_noise: The fraction of the noise power that comes from a point source. By default,
            half of the scenes have 0.2 to 0.9; with `pink`, `speech_shaped` or `babble`, none has.
        interferer: The signal of a competing point source: `talker`, `noise`, or the path of an
            audio file or directory. It requires `sir`.
        interferer_azimuth: The interferer's direction in degrees. By default it is at least 45°
            from the talker.
        sir: The ratio of reverberant speech to the interferer, in dB.
    """

    name: StrippedString = ""
    t60: Annotated[Bounds, *_create_bounds_annotations(0.05, 3, "seconds")] | None = None
    distance: Annotated[Bounds, *_create_bounds_annotations(0.05, 30, "metres")] | None = None
    azimuth: AzimuthBounds | None = None
    snr: DecibelBounds = (20.0, 20.0)
    point_noise: FractionBounds | None = None
    interferer: KeywordOrPath | None = None
    interferer_azimuth: AzimuthBounds | None = None
    sir: DecibelBounds | None = None

    @model_validator(mode="after")
    def _check_interferer(self) -> Self:
        if bool(self.interferer) != bool(self.sir):
            raise ConfigError(
                "expected interferer (talker, noise or a path) and sir (the signal-to-interferer "
                "ratio in dB) together, got only one",
                "sir" if self.sir else "interferer",
            )
        if self.interferer_azimuth and not self.interferer:
            raise ConfigError(
                "there is no interferer; add interferer and sir", "interferer_azimuth"
            )
        return self


class ResponsesConfig(ConfigModel):
    """Measured room impulse responses. A string is a shorthand for `path`.

    Attributes:
        path: The directory of the audio, MAT or SOFA files.
        room: A regular expression that extracts the room's name from each file's relative path.
            By default, the rooms are inferred from the names of the subdirectories and files.
        condition: A regular expression that extracts a condition's name from each relative path.
    """

    path: ResolvedPath
    room: str | None = None
    condition: str | None = None

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Expand a path to a mapping with that path."""
        return {"path": value} if isinstance(value, str | Path) else value

    @field_validator("room", "condition")
    @classmethod
    def _check_pattern(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.PatternError as error:
            raise ValueError(f"expected a regular expression, got {pattern!r}: {error}") from None
        return pattern

    @model_serializer(mode="wrap")
    def _serialize_shorthand(self, handler: SerializerFunctionWrapHandler) -> Any:
        return self.path if self.room is None and self.condition is None else handler(self)


class ArrayConfig(ConfigModel):
    """A microphone array. A string is a shorthand for `preset` or `shape`.

    Attributes:
        preset: A device that `optenh list arrays` lists. It sets the positions and `channels`.
        shape: A uniform horizontal circle (the default), a line along the x axis, or the two ears
            of a listener.
        mics: The number of microphones of a circle or line. By default the length of `channels`,
            or else 8.
        diameter: The diameter of a circle or the length of a line, in metres. By default 0.2.
        spacing: The distance between adjacent microphones of a line, in metres. It is an
            alternative to `diameter`.
        positions: The `[x, y, z]` of each microphone in metres, with z up. It is an alternative to
            a shape.
        channels: The index of each microphone's channel in the device's recordings, from 0.
    """

    preset: str | None = None
    shape: Annotated[Literal["circle", "line", "ears"] | None, CaseInsensitive] = None
    mics: int | None = Field(None, ge=1, le=MAX_CHANNELS)
    diameter: float | None = Field(None, gt=0)
    spacing: float | None = Field(None, gt=0)
    positions: list[list[float]] | None = None
    channels: list[ChannelIndex] | None = None

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Expand a string to a mapping with that shape or preset. `shape` may name a preset."""
        if isinstance(value, str):
            return {"shape" if normalize_key(value) in ARRAY_SHAPES else "preset": value}
        if isinstance(value, Mapping):
            shape_key = find_key_spelling(value, "shape")
            has_preset_key = find_key_spelling(value, "preset") in value
            if find_preset_name(str(value.get(shape_key))) and not has_preset_key:
                return {"preset" if key == shape_key else key: item for key, item in value.items()}
        return value

    @field_validator("preset")
    @classmethod
    def _normalize_preset(cls, text: str) -> str:
        if name := find_preset_name(text):
            return name
        message = format_unknown_name("array", text, [*ARRAY_PRESETS, *ARRAY_SHAPES])
        raise ValueError(f"{message} (see `optenh list arrays`)")

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        keys = self.model_fields_set - {"channels"}
        key_list = ", ".join(sorted(keys))
        if self.preset and keys != {"preset"}:
            raise ValueError(
                f"{self.preset} has a fixed geometry, and takes no other key than channels; "
                f"got {key_list}"
            )
        if self.shape == "ears" and keys != {"shape"}:
            raise ValueError(
                f"ears has one microphone in each ear, and takes no other key; got {key_list}"
            )
        if self.positions is not None and keys != {"positions"}:
            raise ValueError(
                f"expected either positions, or a shape with its mics and size; got {key_list}"
            )
        if self.spacing and (self.diameter or self.shape != "line"):
            raise ConfigError(
                "spacing is for a line; expected shape: line and no diameter", "spacing"
            )
        mic_count = len(self.compute_positions())  # Validates them.
        if self.channels is not None:
            try:
                check_channel_list(self.channels, mic_count)
            except ValueError as error:
                raise ConfigError(str(error), "channels") from None
        return self

    @property
    def channel_map(self) -> ChannelMap:
        """The channels of the microphones in the device's captures."""
        if self.channels is not None:
            return ChannelMap(tuple(self.channels))
        return ARRAY_PRESETS[self.preset].channel_map if self.preset else ChannelMap()

    def fill_defaults(self) -> Self:
        """Return a configuration with explicit `shape`, `mics` and size for a circle or line."""
        if self.preset or self.positions is not None or self.shape == "ears":
            return self
        update = {"shape": self.shape or "circle", "mics": self._count_mics()}
        if self.spacing:
            return self.model_copy(update=update)
        return self.model_copy(update=update | {"diameter": self.diameter or DEFAULT_DIAMETER_M})

    def compute_positions(self) -> np.ndarray:
        """Return the nominal microphone positions in metres, shape (channels, 3)."""
        if self.preset:
            return ARRAY_PRESETS[self.preset].compute_positions()
        if self.positions is not None:
            return as_positions(self.positions)
        if self.shape == "ears":
            return hrtf.EAR_POSITIONS_M
        mic_count = self._count_mics()
        diameter = self.diameter or DEFAULT_DIAMETER_M
        # Points in the horizontal plane, as x + iy.
        if self.shape == "line":
            spacing = self.spacing or diameter / max(mic_count - 1, 1)
            points = spacing * (np.arange(mic_count) - (mic_count - 1) / 2)
        else:
            points = diameter / 2 * np.exp(2j * np.pi * np.arange(mic_count) / mic_count)
        positions = np.stack([points.real, points.imag, np.zeros(mic_count)], axis=1)
        return as_positions(positions.round(9) + 0.0)  # Adding 0.0 turns -0.0 into 0.0.

    def _count_mics(self) -> int:
        return self.mics or len(self.channels or ()) or DEFAULT_MIC_COUNT


class RoomConfig(ConfigModel):
    """The simulated rectangular rooms. A dimension is a number or a range `[low, high]`.

    Attributes:
        length: The room's length in metres.
        width: The room's width in metres.
        height: The room's height in metres.
        model: `diffuse_tail` uses image sources for the first 50 ms, and then diffuse noise.
            `images` uses image sources for the entire decay, which is much slower.
    """

    length: Annotated[Bounds, *_create_bounds_annotations(2, 50, "metres")] = (5.0, 9.0)
    width: Annotated[Bounds, *_create_bounds_annotations(2, 50, "metres")] = (4.0, 7.0)
    height: Annotated[Bounds, *_create_bounds_annotations(2, 20, "metres")] = (2.6, 3.5)
    model: Annotated[Literal["diffuse_tail", "images"], CaseInsensitive] = "diffuse_tail"


# Pydantic passes these default factories the validated values of the preceding fields.


def _read_default_sample_rate(fields: dict[str, Any]) -> int:
    if not fields.get("recordings"):
        return DEFAULT_SAMPLE_RATE_HZ
    from optenh.scenes.recording_table import read_first_sample_rate  # Imports pandas.

    return read_first_sample_rate(Path(fields["recordings"]))


def _create_default_array(fields: dict[str, Any]) -> ArrayConfig | None:
    if fields.get("responses") or fields.get("recordings"):
        return None
    return ArrayConfig().fill_defaults()


def _create_default_conditions(fields: dict[str, Any]) -> list[ConditionConfig]:
    if fields.get("responses"):
        return [ConditionConfig.model_validate(DEFAULT_MEASURED_CONDITION)]
    if fields.get("recordings"):
        return [ConditionConfig.model_validate(DEFAULT_FALLBACK_CONDITION)]
    return [ConditionConfig.model_validate(condition) for condition in DEFAULT_CONDITIONS]


class SceneConfig(ConfigModel):
    """The scenes of a study. Rooms are simulated unless `responses` or `recordings` is set.

    Attributes:
        responses: Measured room impulse responses: a directory, or a mapping with its `path`.
        recordings: The path of a CSV file that lists your recordings and any clean references.
        sample_rate: The study's sample rate in Hz. By default 16000, or that of the first
            recording.
        speech: The dry speech: `builtin`, `librispeech`, or a directory with one subdirectory for
            each talker.
        noise: The noise: `builtin`, `pink`, `speech_shaped`, `babble`, `demand`, or the path of an
            audio file or directory.
        array: The microphone array: a preset's name, `ears`, or a mapping. By default it is a
            circle of 8 microphones, or unknown with `responses` or `recordings`.
        room: The dimensions and the model of the simulated rooms.
        conditions: One acoustic condition or a list of them. They occur equally often. By default
            four, with a T60 of 0.5 or 0.7 s, a distance of 0.5 to 2.5 m, and 20 dB SNR.
        tune: The total number of tuning scenes.
        test: The total number of held-out scenes, on which the verdict is based.
    """

    responses: ResponsesConfig | None = None
    recordings: ResolvedPath | None = None
    sample_rate: int = Field(
        default_factory=_read_default_sample_rate, ge=MIN_SAMPLE_RATE_HZ, le=MAX_SAMPLE_RATE_HZ
    )
    speech: KeywordOrPath = BUILTIN
    noise: KeywordOrPath = BUILTIN
    array: ArrayConfig | None = Field(default_factory=_create_default_array)
    room: RoomConfig = RoomConfig()
    conditions: Annotated[list[ConditionConfig], BeforeValidator(ensure_list)] = Field(
        default_factory=_create_default_conditions, min_length=1
    )
    tune: int = Field(32, ge=1, le=MAX_SCENES)
    test: int = Field(48, ge=2, le=MAX_SCENES)

    @property
    def mics(self) -> np.ndarray | None:
        """Nominal microphone positions in metres, shape (channels, 3), or None if unknown."""
        return self.array.compute_positions() if self.array else None

    @property
    def channel_map(self) -> ChannelMap:
        """The channels of the microphones in recordings and measured RIRs."""
        return self.array.channel_map if self.array else ChannelMap()

    @property
    def is_binaural(self) -> bool:
        """Whether the microphones are in a listener's ears."""
        return self.array is not None and self.array.shape == "ears"

    def get_scene_count(self, split: Split) -> int:
        """Return the requested number of scenes in `split`."""
        return self.tune if split is Split.TUNE else self.test

    @field_validator("recordings")
    @classmethod
    def _check_no_responses(cls, recordings: str, info: ValidationInfo) -> str:
        if info.data.get("responses"):
            raise ValueError("expected responses or recordings, not both")
        return recordings

    @field_validator("array")
    @classmethod
    def _fill_array_defaults(cls, array: ArrayConfig) -> ArrayConfig:
        return array.fill_defaults()

    @field_validator("conditions")
    @classmethod
    def _assign_condition_names(cls, conditions: list[ConditionConfig]) -> list[ConditionConfig]:
        conditions_by_name: dict[str, ConditionConfig] = {}
        for index, condition in enumerate(conditions):
            name = condition.name or f"condition-{index + 1}"
            if name in conditions_by_name:
                raise ConfigError(f"two conditions are named '{name}'; rename one", index, "name")
            conditions_by_name[name] = condition.model_copy(update={"name": name})
        return list(conditions_by_name.values())

    @model_validator(mode="wrap")
    @classmethod
    def _locate_default_errors(cls, data: object, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """Turn an error in `_read_default_sample_rate` into a validation error with a location."""
        try:
            return handler(data)
        except InputError as error:
            raise ConfigError(str(error)) from None

    @model_validator(mode="after")
    def _check_conditions(self) -> Self:
        for index, condition in enumerate(self.conditions):
            for key in ("t60", "distance", "azimuth", "interferer_azimuth"):
                is_set = getattr(condition, key) is not None
                if self.responses and is_set:
                    message = "the measured responses determine this value; remove the key"
                    raise ConfigError(message, "conditions", index, key)
                if not self.responses and not is_set and key in ("t60", "distance"):
                    raise ConfigError("this key is required; add it", "conditions", index, key)
        condition_count = len(self.conditions)
        for split in Split:
            scene_count = self.get_scene_count(split)
            if scene_count < condition_count:
                raise ConfigError(
                    f"{scene_count} scenes can't cover {condition_count} conditions; "
                    f"expected {condition_count} or more",
                    split.value,
                )
        return self
