"""Measures that run a trained predictor. PyTorch is imported only when a scorer is created."""

from pathlib import Path
from typing import Literal

from optenh.audio import Signal
from optenh.hearing import Listener
from optenh.measures.base import DEFAULT_LISTENER, UNBOUNDED_RANGE, Direction, Measure, Scorer
from optenh.neural.config import (
    METADATA_FILE,
    MIN_DURATION_S,
    SAMPLE_RATE_HZ,
    WEIGHTS_FILE,
    ModelMetadata,
    require_neural_extra,
)

# One channel, both ears, or both ears and an audiogram.
type ModelInput = Literal["mono", "ears", "audiogram"]


def read_model_settings(model_directory: Path) -> dict[str, object]:
    """Return the settings `takes`, `direction` and `margin` from a model's metadata.

    A study stores them, so that it can still be loaded after the model is deleted.
    """
    metadata = ModelMetadata.from_directory(model_directory)
    if metadata.model.needs_audiogram:
        model_input = "audiogram"
    elif metadata.model.ears == "first":
        model_input = "mono"
    else:
        model_input = "ears"
    target = metadata.targets[0]
    return {"takes": model_input, "direction": target.direction, "margin": target.margin}


def create_model_measure(
    name: str,
    model_directory: Path,
    *,
    model_input: ModelInput,
    direction: Direction,
    margin: float,
) -> Measure:
    """Return a measure that predicts a model's first target, without reading any file yet.

    Args:
        name: Name and label of the measure.
        model_directory: Directory with the model's metadata and weights.
        model_input: The input that the model was trained on.
        direction: Whether higher or lower predictions are better.
        margin: Non-inferiority margin, in the target's unit.
    """

    def check_model() -> None:
        require_neural_extra()
        ModelMetadata.from_directory(model_directory)

    def create_scorer(reference: Signal | None, fs: int) -> Scorer:
        from optenh.neural.predictor import load_predictor

        predictor = load_predictor(model_directory)

        def compute_score(signal: Signal, listener: Listener = DEFAULT_LISTENER) -> float:
            if reference is not None:
                listener = listener.calibrate_to(reference)
            return predictor.predict_score(signal.reshape(len(signal), -1), listener)

        return compute_score

    needs_audiogram = model_input == "audiogram"
    return Measure(
        name=name,
        label=name,
        summary="A trained predictor",
        direction=direction,
        range=UNBOUNDED_RANGE,
        margin=margin,
        rates=(SAMPLE_RATE_HZ,),
        # The model is non-intrusive. A reference only calibrates the level for a listener.
        needs_reference=None if needs_audiogram else False,
        needs_audiogram=needs_audiogram,
        is_binaural=model_input != "mono",
        min_seconds=MIN_DURATION_S,
        narrow_band="srmr_norm",
        check=check_model,
        files=lambda: [model_directory / METADATA_FILE, model_directory / WEIGHTS_FILE],
        prepare=create_scorer,
    )
