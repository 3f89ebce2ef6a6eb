"""One configuration class for each kind of measure.

Parsing a configuration never runs user code. The serialised form is written to study.yaml and
hashed into the study ID, so its keys and their order are part of the file format.
"""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_serializer, model_validator

from optenh._internal import commands, user_functions
from optenh.audio.signals import MAX_SAMPLE_RATE_HZ, MIN_SAMPLE_RATE_HZ
from optenh.config.base import (
    CaseInsensitive,
    ConfigError,
    ConfigModel,
    ResolvedPath,
    normalize_key,
    resolve_path,
)
from optenh.errors import InputError
from optenh.measures.adapters.command import (
    DEFAULT_TIMEOUT_S,
    LAST_NUMBER_PATTERN,
    PRESET_SCORE_RANGE,
    PRESETS,
    SIGNAL_PLACEHOLDER,
    ExternalCommand,
)
from optenh.measures.adapters.composite import create_composite_measure
from optenh.measures.adapters.function import UserFunction
from optenh.measures.adapters.hearing_loss import add_hearing_loss_simulation
from optenh.measures.adapters.learned import ModelInput, create_model_measure, read_model_settings
from optenh.measures.base import UNBOUNDED_RANGE, Direction, Measure
from optenh.measures.builtin.wer import DEFAULT_MODEL, create_wer_measure
from optenh.measures.registry import MEASURES, get_measure, match_measure_name
from optenh.neural.config import WEIGHTS_FILE
from optenh.neural.recognizer_files import CONFIG_FILE

DEFAULT_MARGIN = 0.1
USER_MEASURE_SUMMARY = "Your own measure"
MSBG_PREFIX = "msbg_"
MSBG_PREFIX_PATTERN = re.compile(r"msbg[-_+ ]+", re.IGNORECASE)
NAME_PATTERN = re.compile(r"\w[\w-]{0,49}")
HUB_MODEL_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# Users who computed these before they were built in have given their own measures these names.
SHADOWABLE_NAMES = ("distill_mos", "wer")
# Other columns of the tables in which each measure has a column.
RESERVED_COLUMN_NAMES = {
    *("file", "reference", "delay_ms", "drift_ppm", "error", "rating", "listener", "audiogram"),
    *("trial", "enhancer", "state", "eligible", "front", "scenes", "reason", "system"),
    *("scene", "condition", "talker", "utterance", "noise", "snr", "interferer", "sir"),
    *("room", "response", "t60", "distance", "azimuth", "elevation", "length", "width", "height"),
    *("split", "noise_recording"),
    *("interferer_azimuth", "interferer_recording", "interferer_response"),
    *("point_noise", "point_noise_azimuth", "point_noise_response"),
}

DirectionName = Annotated[Literal["higher", "lower"], CaseInsensitive]
SampleRate = Annotated[int, Field(ge=MIN_SAMPLE_RATE_HZ, le=MAX_SAMPLE_RATE_HZ)]


class BaseMeasureConfig(ConfigModel):
    """The settings of every kind of measure. Create instances with `parse_measure_config`.

    Attributes:
        name: The measure's name, which heads its column in tables. With `msbg`, it gets the
            prefix `msbg_`.
        margin: The smallest loss that matters, in the score's unit. By default it is the measure's
            own, or 0.1 for a function, a program or a composite.
        msbg: Whether the signal first passes through the MSBG hearing-loss simulation. The
            prefix `msbg_` in `name` also enables it.
    """

    kind: ClassVar[str]  # For error messages.

    name: str = ""
    margin: float | None = Field(None, gt=0)
    msbg: bool = False

    @property
    def base_name(self) -> str:
        """`name` without the MSBG prefix."""
        return remove_msbg_prefix(self.name)

    @cached_property
    def measure(self) -> Measure:
        """The configured measure, including any hearing-loss simulation."""
        measure = self._build_base_measure()
        if not self.msbg:
            return measure
        if measure.needs_audiogram:
            raise InputError(f"{measure.name} models the hearing loss itself; remove msbg")
        return add_hearing_loss_simulation(measure, self.name)

    def to_portable(self) -> Self:
        """Return an equivalent configuration that another process or a later run can load."""
        return self

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Expand a string to a mapping with that name."""
        return {"name": value} if isinstance(value, str) else value

    @model_serializer
    def _serialize_settings(self) -> Any:
        """Return a dict of the name and the explicit settings, or the name if there are none."""
        # The name's prefix encodes `msbg`, and `about` does not affect the scores.
        keys = (self.model_fields_set - {"about", "msbg"}) | {"name"}
        settings = {key: value for key, value in self if key in keys}
        return settings if len(settings) > 1 else self.name

    @abstractmethod
    def _resolve_base_name(self) -> str:
        """Return the canonical spelling of `base_name`, or a default if that is empty."""

    @abstractmethod
    def _build_base_measure(self) -> Measure:
        """Return the measure without hearing-loss simulation."""

    @model_validator(mode="after")
    def _canonicalize_name(self) -> Self:
        base_name = self._resolve_base_name()
        may_be_builtin = isinstance(self, BuiltinMeasureConfig)
        may_be_builtin |= match_measure_name(base_name, SHADOWABLE_NAMES) is not None
        if not may_be_builtin and _is_reserved_name(base_name):
            raise ConfigError(
                f"the name '{base_name}' is taken by a built-in measure or a table column; "
                "set a different name",
                "name",
            )
        if not NAME_PATTERN.fullmatch(base_name):
            raise ConfigError(
                f"invalid name '{base_name}'; expected up to 50 letters, digits, _ and -", "name"
            )
        uses_msbg = self.msbg or bool(MSBG_PREFIX_PATTERN.match(self.name))
        name = MSBG_PREFIX + base_name if uses_msbg else base_name
        if name == self.name and uses_msbg == self.msbg:
            return self
        return self.model_copy(update={"name": str(name), "msbg": uses_msbg})

    def __getstate__(self) -> dict[Any, Any]:
        """Omit the cached measure, whose closures cannot be pickled."""
        state = super().__getstate__()
        fields = {key: value for key, value in state["__dict__"].items() if key != "measure"}
        return state | {"__dict__": fields}


class BuiltinMeasureConfig(BaseMeasureConfig):
    """A measure that is built in, or added by a plug-in."""

    kind = "built-in"

    def _resolve_base_name(self) -> str:
        if not self.base_name:
            raise ValueError("expected a measure's name, a command or a function, got none")
        return get_measure(self.base_name, extra_suggestions=PRESETS).name

    def _build_base_measure(self) -> Measure:
        measure = get_measure(self.base_name)
        return replace(measure, margin=self.margin or measure.margin)


class CommandMeasureConfig(BaseMeasureConfig):
    """An external program that prints a score. A licensed program's `name` sets the defaults.

    Attributes:
        direction: Whether higher or lower scores are better.
        sample_rate: Rate in Hz of the files that the program reads; by default the audio's rate.
        command: The program and its arguments, with `{signal}` and optionally `{reference}` for
            the files. `{bandwidth}` becomes `NB` for audio below 16 kHz, and otherwise `SWB`.
        program: The path of a licensed program. It replaces the first element of the command.
        pattern: Regular expression whose only group is the score. The last match is used. By
            default, the score is the number at the end of the output.
        format: WAV, or headerless in native byte order. Both are 16-bit PCM.
        timeout: Time limit for one call, in seconds.
        licence_status: Exit status that indicates a licence error, which stops the whole run.
        run_in: Working directory: a temporary one that holds the files, or the program's.
        about: Free-form notes, which optenh ignores.
    """

    kind = "command"

    direction: DirectionName = "higher"
    sample_rate: SampleRate | None = None
    command: list[str] | None = Field(None, min_length=1)
    program: str | None = None
    pattern: str = LAST_NUMBER_PATTERN
    format: Annotated[Literal["wav", "raw"], CaseInsensitive] = "wav"
    timeout: float = Field(DEFAULT_TIMEOUT_S, gt=0, le=86_400)
    licence_status: int | None = None
    run_in: Annotated[Literal["temporary", "program"], CaseInsensitive] = "temporary"
    about: Any = None

    @field_validator("program", mode="before")
    @classmethod
    def _resolve_program(cls, program: object) -> str:
        return commands.resolve_argument(program, is_program=True)

    @field_validator("command", mode="before")
    @classmethod
    def _parse_command(cls, command: object) -> list[str]:
        return commands.parse_command(command, [SIGNAL_PLACEHOLDER])

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str) -> str:
        try:
            group_count = re.compile(pattern).groups
        except re.error as error:
            raise ValueError(f"'{pattern}' is not a regular expression: {error}") from None
        if group_count != 1:
            raise ValueError(
                f"'{pattern}' has {group_count} groups; expected exactly one group, around the "
                "score, as in 'MOS: (\\S+)'"
            )
        return pattern

    def _resolve_base_name(self) -> str:
        preset_name = match_measure_name(self.base_name, PRESETS)
        return preset_name or self.base_name or commands.get_command_name(self.command or [])

    def _build_base_measure(self) -> Measure:
        preset = PRESETS.get(self.base_name)
        command = self._apply_overrides(
            preset.command if preset else ExternalCommand(name=self.base_name)
        )
        return Measure(
            name=self.base_name,
            label=preset.label if preset else self.base_name,
            summary=preset.summary if preset else USER_MEASURE_SUMMARY,
            direction=Direction[self.direction.upper()],
            range=PRESET_SCORE_RANGE if preset else UNBOUNDED_RANGE,
            margin=self.margin or DEFAULT_MARGIN,
            needs_reference=command.needs_reference,
            check=command.find_program,
            files=command.list_files,
            prepare=command.create_scorer,
        )

    def _apply_overrides(self, defaults: ExternalCommand) -> ExternalCommand:
        """Return `defaults` with the explicitly set fields of this configuration."""
        arguments = self.command or defaults.arguments
        if arguments and self.program:
            arguments = [self.program, *arguments[1:]]
        keys = self.model_fields_set & {"pattern", "format", "timeout", "licence_status", "run_in"}
        overrides = {key: getattr(self, key) for key in keys}
        sample_rate = self.sample_rate or defaults.sample_rate
        return replace(defaults, arguments=arguments, sample_rate=sample_rate, **overrides)


class FunctionMeasureConfig(BaseMeasureConfig):
    """A user-defined Python function.

    Attributes:
        direction: Whether higher or lower scores are better.
        sample_rate: Rate in Hz of the signals that it receives; by default the audio's rate.
        function: A callable, `file.py:function` or `module:function`.
        options: Keyword arguments for the function.
    """

    kind = "function"

    direction: DirectionName = "higher"
    sample_rate: SampleRate | None = None
    function: user_functions.FunctionReference
    options: dict[str, Any] = {}

    def to_portable(self) -> Self:
        """Return a configuration that refers to the function by its import path."""
        if not callable(self.function):
            return self
        import_path = user_functions.get_import_path(self.function)
        return self.model_validate(self.model_dump() | {"function": import_path})

    def _resolve_base_name(self) -> str:
        return self.base_name or user_functions.get_function_name(self.function)

    def _build_base_measure(self) -> Measure:
        assert self.function
        function = UserFunction(name=self.base_name, source=self.function, options=self.options)
        return Measure(
            name=self.base_name,
            label=self.base_name,
            summary=USER_MEASURE_SUMMARY,
            direction=Direction[self.direction.upper()],
            range=UNBOUNDED_RANGE,
            margin=self.margin or DEFAULT_MARGIN,
            rates=(self.sample_rate,) if self.sample_rate else (),
            needs_reference=None,
            uses_metadata=True,
            check=function.load_function,
            files=function.list_files,
            prepare=function.create_scorer,
        )


class CompositeMeasureConfig(BaseMeasureConfig):
    """A weighted sum of built-in or plug-in measures, as `optenh validate --fit` writes it.

    Attributes:
        weights: Weight of each measure, by name.
        offset: Constant that is added to the sum.
        about: Free-form notes, which optenh ignores.
    """

    kind = "composite"

    weights: dict[str, float] = Field(min_length=1)
    offset: float = 0
    about: Any = None

    @field_validator("weights")
    @classmethod
    def _canonicalize_weight_names(cls, weights: dict[str, float]) -> dict[str, float]:
        return {get_measure(name).name: weight for name, weight in weights.items()}

    def _resolve_base_name(self) -> str:
        return self.base_name or "composite"

    def _build_base_measure(self) -> Measure:
        return create_composite_measure(
            self.base_name, self.weights, offset=self.offset, margin=self.margin or DEFAULT_MARGIN
        )


class ModelMeasureConfig(BaseMeasureConfig):
    """A trained predictor.

    Attributes:
        direction: Whether higher or lower scores are better.
        model: The model's directory, or the path of its weights file.
        takes: Internal: the model's input. If it is omitted, it is read from the model's metadata,
            as are the defaults of `direction` and `margin`.
    """

    kind = "model"

    direction: DirectionName = "higher"
    model: ResolvedPath
    takes: ModelInput

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Complete the settings from the model's metadata, unless `takes` is set."""
        if not isinstance(value, Mapping):
            return value
        settings = {normalize_key(key): setting for key, setting in value.items()}
        if "takes" in settings or not isinstance(settings.get("model"), str | Path):
            return value
        path = resolve_path(settings["model"])
        directory = path.parent if path.name == WEIGHTS_FILE else path
        defaults = {"name": make_unreserved_name(directory.name)} | read_model_settings(directory)
        return defaults | settings | {"model": directory / WEIGHTS_FILE}

    def _resolve_base_name(self) -> str:
        return self.base_name

    def _build_base_measure(self) -> Measure:
        return create_model_measure(
            self.base_name,
            Path(self.model).parent,
            model_input=self.takes,
            direction=Direction[self.direction.upper()],
            margin=self.margin or DEFAULT_MARGIN,
        )


class RecognizerMeasureConfig(BaseMeasureConfig):
    """The word error rate of a particular speech recogniser. Its name is `wer` or `wer_*`.

    Attributes:
        model: A Whisper or wav2vec 2.0 model: its name on huggingface.co, its directory, or the
            path of its config.json.
        language: The code of the spoken language, such as `de`. By default, Whisper detects it.
    """

    kind = "wer"

    model: str = DEFAULT_MODEL
    language: str | None = None

    @field_validator("model", mode="before")
    @classmethod
    def _resolve_model(cls, model: object) -> object:
        if not isinstance(model, str | Path):
            return model
        path = resolve_path(model)
        if isinstance(model, str) and HUB_MODEL_PATTERN.fullmatch(model) and not path.exists():
            return model
        return str(path if path.name == CONFIG_FILE else path / CONFIG_FILE)

    @field_validator("language")
    @classmethod
    def _normalize_language(cls, language: str | None) -> str | None:
        return language and language.strip().lower()

    def _resolve_base_name(self) -> str:
        return match_measure_name(self.base_name, ["wer"]) or self.base_name

    def _build_base_measure(self) -> Measure:
        measure = create_wer_measure(self.base_name, self.model, self.language)
        return replace(measure, margin=self.margin or measure.margin)


def make_unreserved_name(preferred_name: str) -> str:
    """Return a valid name for a user-defined measure that resembles `preferred_name`."""
    name = re.sub(r"\W", "_", preferred_name)[:40]
    return f"{name}_fitted" if _is_reserved_name(name) else name


def _is_reserved_name(name: str) -> bool:
    return name in RESERVED_COLUMN_NAMES or match_measure_name(name, MEASURES) is not None


def remove_msbg_prefix(name: str) -> str:
    """Return `name` without a leading `msbg_`, in any letter case and with any separator."""
    prefix = MSBG_PREFIX_PATTERN.match(name)
    return name[prefix.end() :] if prefix else name
