"""The training configuration of a predictor. Field names are YAML keys: see docs/predictors.md."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from optenh.config import yaml_io
from optenh.config.base import (
    CONFIGS_DIRECTORY,
    CaseInsensitive,
    ConfigError,
    ConfigModel,
    ensure_list,
)
from optenh.config.loader import ConfigSource, load_config
from optenh.enhancers import build_enhancer
from optenh.errors import InputError, format_unknown_name
from optenh.evaluation.tasks import BaselineSystem
from optenh.measures.config import MeasureConfig, PortableMeasureConfig
from optenh.neural.config import SAMPLE_RATE_HZ, ModelConfig
from optenh.ratings.config import RatingsConfig
from optenh.scenes.config import SceneConfig
from optenh.study.config import DirectoryName
from optenh.tracking.config import TrackingConfig

UNPROCESSED = BaselineSystem.UNPROCESSED.value

WIDE_RANGE_CONDITION = {"name": "any", "t60": [0.15, 1.0], "distance": [0.3, 2.8], "snr": [-5, 32]}
# The wide range gives mostly low scores, but a search must also rank high-quality outputs.
HIGH_QUALITY_CONDITION = {
    "name": "good",
    "t60": [0.15, 0.6],
    "distance": [0.25, 1.2],
    "snr": [5, 40],
}
INTERFERER_CONDITION = WIDE_RANGE_CONDITION | {
    "name": "rival",  # Stored in model.yaml, and compared when a training resumes.
    "snr": [10, 30],
    "interferer": "talker",
    "sir": [3, 25],
}
# Conditions are sampled in rotation, so a repeated condition has a greater weight.
DEFAULT_CONDITIONS = [
    WIDE_RANGE_CONDITION,
    WIDE_RANGE_CONDITION | {"name": "any-2"},
    WIDE_RANGE_CONDITION | {"name": "any-3"},
    HIGH_QUALITY_CONDITION,
    HIGH_QUALITY_CONDITION | {"name": "good-2"},
    INTERFERER_CONDITION,
]
DEFAULT_ARRAYS = (
    {"mics": 4},
    {"mics": 8},
    {"mics": 4, "diameter": 0.07},
    {"shape": "line", "mics": 2, "spacing": 0.1},
)
DEFAULT_SCENES = [
    SceneConfig.model_validate({"array": array, "conditions": DEFAULT_CONDITIONS})
    for array in DEFAULT_ARRAYS
]
DEFAULT_ENHANCER_WEIGHTS = {UNPROCESSED: 1, "se": 2, "mvdr": 1, "mvdr+se": 4, "wpe+mvdr+se": 0.3}


class DataConfig(ConfigModel):
    """The `data` section: listeners' ratings, or else simulated scenes.

    Attributes:
        ratings: Listeners' ratings to train on, as under `ratings` in a study. They replace
            `target`, and the other keys of this section are then ignored.
        scenes: A `scenes` section as in a study, or a list of them, which are used in turn. The
            default has four arrays and a wide range of rooms, distances and noise levels.
        speech: The speech for all of `scenes`, such as a directory.
        count: The number of scenes.
        versions: The number of processed outputs of each scene.
        enhancers: How often each enhancer is used, as relative weights. The default is 1 for
            `unprocessed`, 2 for `se`, 1 for `mvdr`, 4 for `mvdr+se` and 0.3 for `wpe+mvdr+se`.
        vary: Whether to derive new utterances, voices and noises from the given ones.
        seconds: The maximum duration of an utterance, in seconds.
    """

    ratings: RatingsConfig | None = None
    scenes: Annotated[list[SceneConfig], BeforeValidator(ensure_list)] = Field(
        DEFAULT_SCENES, min_length=1
    )
    speech: Any = None  # Not `str`: conversion would drop the base directory of a LocatedString.
    count: int = Field(600, ge=4, le=1_000_000)
    versions: int = Field(8, ge=1, le=100)
    enhancers: dict[str, Annotated[float, Field(gt=0)]] = Field(
        DEFAULT_ENHANCER_WEIGHTS, min_length=1
    )
    vary: bool = True
    seconds: float = Field(3, ge=1.5, le=8)

    @field_validator("speech")
    @classmethod
    def _resolve_speech(cls, speech: object) -> str:
        return yaml_io.validate_config(SceneConfig, {"speech": speech}).speech

    @model_validator(mode="after")
    def _check_enhancers(self) -> Self:
        for name in self.enhancers:
            if name == UNPROCESSED:
                continue
            enhancer = build_enhancer(name)
            if enhancer.has_compressor or enhancer.list_source_files():
                message = f"expected unprocessed, or stages from wpe, mvdr and se; got '{name}'"
                raise ConfigError(message, "enhancers", name)
        return self

    @model_validator(mode="after")
    def _check_scenes(self) -> Self:
        for scene_config in self.scenes:
            if scene_config.recordings:
                raise ConfigError("expected simulated or measured rooms, got recordings", "scenes")
            if scene_config.sample_rate != SAMPLE_RATE_HZ:
                message = f"expected sample_rate {SAMPLE_RATE_HZ}, got {scene_config.sample_rate}"
                raise ConfigError(message, "scenes")
        return self


class LossConfig(ConfigModel):
    """The `loss` section. Weights are relative to the utterance-level loss of the first target.

    Attributes:
        utterance: The loss function of all regression terms.
        frame: The weight of the frame-level errors.
        within: The weight of the error differences between outputs of one input.
        second: The weight of the second target.
        system: The weight of the auxiliary system classifier's cross-entropy.
    """

    utterance: Annotated[Literal["mse", "huber"], CaseInsensitive] = "mse"
    frame: float = Field(0, ge=0)
    within: float = Field(0, ge=0)
    second: float = Field(0.5, ge=0)
    system: float = Field(0, ge=0)


class TrainingConfig(ConfigModel):
    """The content of a predictor's configuration file.

    Attributes:
        name: The name of the model directory.
        model: The network's architecture.
        target: The measure that labels the examples, unless `data.ratings` is set.
        second_target: A measure that is learned as an auxiliary task.
        loss: The terms of the training loss.
        data: The training examples.
        held_out: The fraction of the talkers and rooms, or of the rated utterances, listeners and
            systems, that is used only to select the best epoch.
        epochs: The maximum number of passes over the training examples.
        patience: The number of epochs without a lower validation RMSE before training stops.
        batch: The batch size.
        learning_rate: The peak learning rate.
        seed: Determines the scenes, the validation split and the initial weights.
        tracking: Where MLflow records the training, as in a study.
    """

    name: DirectoryName = "predictor"
    model: ModelConfig = ModelConfig()
    target: PortableMeasureConfig | None = None
    second_target: PortableMeasureConfig | None = None
    loss: LossConfig = LossConfig()
    data: DataConfig = DataConfig()
    held_out: float = Field(0.15, gt=0, le=0.5)
    epochs: int = Field(15, ge=1, le=10_000)
    patience: int = Field(5, ge=1)
    batch: int = Field(32, ge=1, le=4_096)
    learning_rate: float = Field(0.002, gt=0, le=1)
    seed: int = Field(0, ge=0)
    tracking: TrackingConfig = TrackingConfig()

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if not (self.target or self.data.ratings):
            raise ConfigError(
                "this key is required; name the measure to predict, or set data.ratings", "target"
            )
        for measure_config in self.label_measures:
            if measure_config.measure.needs_audiogram and not self.model.needs_audiogram:
                message = (
                    f"{measure_config.name} depends on an audiogram; "
                    "expected embedding or msbg, got none"
                )
                raise ConfigError(message, "model", "audiogram")
        return self

    @property
    def label_measures(self) -> list[MeasureConfig]:
        """The measures that label the examples. Ratings replace `target`."""
        measure_configs = []
        if self.target and not self.data.ratings:
            measure_configs.append(self.target)
        if self.second_target:
            measure_configs.append(self.second_target)
        return measure_configs

    def to_dict(self) -> dict[str, Any]:
        """Return all settings on which the trained weights depend."""
        settings = self.model_dump(exclude={"name", "tracking"}, exclude_none=True)
        if self.data.ratings:
            settings["data"] = {"ratings": self.data.ratings.model_dump(exclude_unset=True)}
        return settings


def load_training_config(source: ConfigSource, overrides: Iterable[str] = ()) -> TrainingConfig:
    """Load and validate a training configuration.

    Args:
        source: A YAML file, its content as a mapping, or the name of a bundled configuration.
        overrides: Changes of the form `KEY=VALUE`, with dots between nested keys.
    """
    if not isinstance(source, Mapping) and not Path(source).suffix:
        source = _find_bundled_config(str(source))
    description = "a predictor's configuration: expected keys such as 'target: stoi'"
    return load_config(TrainingConfig, source, overrides, description=description)


def _find_bundled_config(name: str) -> Path:
    paths = {path.stem: path for path in (CONFIGS_DIRECTORY / "predictors").glob("*.yaml")}
    if name not in paths:
        raise InputError(format_unknown_name("bundled configuration", name, sorted(paths)))
    return paths[name]
