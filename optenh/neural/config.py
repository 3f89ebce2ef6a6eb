"""The architecture options of a predictor, and its `model.yaml`. Field names are YAML keys."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from optenh.config import yaml_io
from optenh.config.base import CaseInsensitive, ConfigError, ConfigModel, ensure_list, resolve_path
from optenh.errors import InputError, require_extra

METADATA_FILE = "model.yaml"
WEIGHTS_FILE = "model.safetensors"
CHECKPOINT_FILE = "checkpoint.pt"
FORMAT_VERSION = 1

SAMPLE_RATE_HZ = 16_000
MIN_DURATION_S = 0.5

FeatureName = Annotated[Literal["spectrum", "waveform", "encoder", "ear_model"], CaseInsensitive]
HeadName = Annotated[Literal["cnn", "blstm", "cnn+blstm", "transformer"], CaseInsensitive]
AudiogramMode = Annotated[Literal["none", "embedding", "msbg"], CaseInsensitive]
EarPooling = Annotated[Literal["first", "mean", "better"], CaseInsensitive]


class ModelConfig(ConfigModel):
    """The architecture of a predictor: the `model` section of its configuration.

    Attributes:
        features: One or a list of `spectrum` (80 mel bands), `waveform` (learned filters),
            `encoder` (the frozen layers of `encoder`, mixed by learned weights) and `ear_model`
            (HASPI's envelopes).
        encoder: A Whisper or wav2vec 2.0 model: its directory, or its name on huggingface.co.
        audiogram: How the audiogram enters: not at all, as an embedding that is joined to each
            frame, or through the MSBG hearing loss simulation.
        head: The sequence model. A BLSTM is followed by self-attention.
        width: The size of the hidden state.
        ears: What is scored of two channels: the `first` that is not dead, or the `mean` or the
            `better` of both. With an audiogram, `first` becomes `better`.
    """

    features: Annotated[list[FeatureName], BeforeValidator(ensure_list)] = Field(
        ["spectrum"], min_length=1
    )
    encoder: str | None = None
    audiogram: AudiogramMode = "none"
    head: HeadName = "cnn+blstm"
    width: int = Field(64, ge=8, le=1024, multiple_of=8)
    ears: EarPooling = Field("first", validate_default=True)

    @field_validator("encoder", mode="before")
    @classmethod
    def _resolve_encoder_path(cls, encoder: object) -> object:
        if isinstance(encoder, str | Path) and resolve_path(encoder).is_dir():
            return str(resolve_path(encoder))
        return encoder

    @field_validator("ears")
    @classmethod
    def _resolve_ear_pooling(cls, ears: str, info: ValidationInfo) -> str:
        # A field that failed validation is missing from `info.data`.
        features = info.data.get("features", [])
        audiogram_mode = info.data.get("audiogram", "none")
        if ears == "first" and _requires_audiogram(features, audiogram_mode):
            return "better"
        return ears

    @model_validator(mode="after")
    def _require_encoder(self) -> Self:
        if "encoder" in self.features and not self.encoder:
            raise ConfigError(
                "this key is required when features includes encoder; expected a model name "
                "such as openai/whisper-tiny, or a directory",
                "encoder",
            )
        return self

    @property
    def needs_audiogram(self) -> bool:
        """Whether the prediction depends on the listener."""
        return _requires_audiogram(self.features, self.audiogram)

    @property
    def needs_level_feature(self) -> bool:
        """Whether the level matters, and enters a pretrained encoder that may normalise it."""
        return self.needs_audiogram and "encoder" in self.features


def _requires_audiogram(features: Collection[str], audiogram_mode: str) -> bool:
    return audiogram_mode != "none" or "ear_model" in features


class PredictionTarget(ConfigModel):
    """A predicted quantity. The network outputs the z-score `(value - mean) / spread`.

    Attributes:
        name: A measure, or a rating scale.
        direction: Which values are better.
        margin: The non-inferiority margin when the predictor is used as a measure.
        low: The lower bound to which predictions are clipped.
        high: The upper bound to which predictions are clipped.
        mean: The mean of the training labels.
        spread: The standard deviation of the training labels.
    """

    name: str
    direction: Literal["higher", "lower"]
    margin: float
    low: float
    high: float
    mean: float
    spread: float


class ModelMetadata(ConfigModel):
    """The content of `model.yaml`: all that is needed to build the network for the weights.

    Attributes:
        format: The version of the file format.
        model: The architecture.
        targets: The network's outputs. The first is the score; a second only aids training.
        layers: The encoder's layer count and hidden size; empty without an encoder.
        level_input: Whether the network has an input for the feature `level`.
        systems: The class count of the auxiliary system classifier; 0 without one.
        training: The metrics of the best epoch, and the training configuration under `settings`.
    """

    format: int = FORMAT_VERSION
    model: ModelConfig
    targets: list[PredictionTarget] = Field(min_length=1)
    layers: list[int] = []
    level_input: bool = False
    systems: int = 0
    training: dict[str, Any] = {}

    @classmethod
    def from_directory(cls, model_directory: Path) -> Self:
        """Read the metadata of the fully trained model in `model_directory`."""
        metadata_path = model_directory / METADATA_FILE
        if metadata_path.is_file() and (model_directory / WEIGHTS_FILE).is_file():
            return cls._parse_file_content(metadata_path, metadata_path.read_bytes())
        if (model_directory / CHECKPOINT_FILE).exists():
            problem = "is not fully trained"
        else:
            problem = "contains no trained model"
        raise InputError(
            f"{model_directory} {problem}: expected {METADATA_FILE} and {WEIGHTS_FILE}. "
            "Run `optenh predictor train` on its configuration"
        )

    @classmethod
    @lru_cache(maxsize=16)  # Parsing takes longer than a prediction.
    def _parse_file_content(cls, path: Path, content: bytes) -> Self:
        data = yaml_io.parse_yaml(content, f"{path}, line {{}}", path.parent)
        if isinstance(data, dict) and data.get("format", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(
                f"{path} has format {data['format']}; expected {FORMAT_VERSION}. Upgrade optenh"
            )
        return yaml_io.validate_config(cls, data, str(path))


def require_neural_extra() -> None:
    """Raise an error with the install command unless the extra `neural` is installed."""
    require_extra("neural", "a predictor", "torch", "transformers", "safetensors")
