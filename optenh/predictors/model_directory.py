"""The files that a training writes: its checkpoint, and the final model."""

import json
from pathlib import Path
from typing import Any

import pandas
import torch
from safetensors.torch import save_file

from optenh._internal.filesystem import atomic_write, write_csv, write_text
from optenh.config import yaml_io
from optenh.errors import InputError
from optenh.neural.config import CHECKPOINT_FILE, METADATA_FILE, WEIGHTS_FILE, ModelMetadata
from optenh.predictors.config import TrainingConfig
from optenh.predictors.dataset import GROUP_COLUMNS
from optenh.predictors.trainer import Trainer
from optenh.study.directory import find_differences

HISTORY_FILE = "curves.csv"
EXAMPLES_FILE = "examples.csv"
MODEL_FILES = {METADATA_FILE, WEIGHTS_FILE, CHECKPOINT_FILE, HISTORY_FILE, EXAMPLES_FILE}


def check_no_unrelated_files(model_directory: Path) -> None:
    """Raise `InputError` if `model_directory` has unrelated files and no finished model."""
    unrelated_names = {path.name for path in model_directory.glob("[!.]*")} - MODEL_FILES
    if unrelated_names and not (model_directory / METADATA_FILE).exists():
        raise InputError(
            f"{model_directory} contains {min(unrelated_names)}, which is not a model file; "
            "set a different name"
        )


def check_config_unchanged(
    stored_settings: dict[str, Any], config: TrainingConfig, model_directory: Path
) -> None:
    """Raise `InputError` unless `config` equals the settings stored in `model_directory`."""
    current_settings = json.loads(json.dumps(config.to_dict()))
    difference = next(find_differences(stored_settings, current_settings), None)
    if difference is not None:
        raise InputError(
            f"{model_directory} contains a different model: {difference.key} changed from "
            f"{difference.old} to {difference.new}. Revert the change, or set a different name "
            "or --out"
        )


def save_checkpoint(
    model_directory: Path, trainer: Trainer, config: TrainingConfig, training_id: str
) -> None:
    """Atomically write the state of `trainer`, with the `config` and ID that it belongs to."""
    checkpoint = trainer.get_state() | {"id": training_id, "settings": json.dumps(config.to_dict())}
    with atomic_write(model_directory / CHECKPOINT_FILE) as temporary_path:
        torch.save(checkpoint, temporary_path)


def load_checkpoint(model_directory: Path, config: TrainingConfig) -> dict[str, Any] | None:
    """Return the checkpoint, which must belong to `config`, or None if there is none."""
    path = model_directory / CHECKPOINT_FILE
    if not path.exists():
        return None
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # The exception type depends on where the file is corrupt.
        raise InputError(f"{path} is corrupt; delete it to restart the training") from None
    check_config_unchanged(json.loads(checkpoint["settings"]), config, model_directory)
    return checkpoint


def save_model(
    model_directory: Path,
    trainer: Trainer,
    *,
    config: TrainingConfig,
    metadata: ModelMetadata,
    examples: pandas.DataFrame,
) -> None:
    """Write the final model files, and delete the checkpoint.

    Args:
        model_directory: The output directory.
        trainer: Supplies the history and the best weights.
        config: Stored in `model.yaml`.
        metadata: Stored in `model.yaml`.
        examples: The table from `cache_features`, with the boolean column `is_held_out`.
    """
    history = [{"epoch": number} | metrics for number, metrics in enumerate(trainer.history, 1)]
    write_csv(model_directory / HISTORY_FILE, list(history[0]), history)
    example_columns = [*GROUP_COLUMNS, "audio", "is_held_out"]
    write_csv(model_directory / EXAMPLES_FILE, example_columns, examples.to_dict("records"))
    with atomic_write(model_directory / WEIGHTS_FILE) as temporary_path:
        save_file(trainer.best_weights, temporary_path)

    validation_count = int(examples["is_held_out"].sum())
    training_summary = {
        "examples": len(examples) - validation_count,
        "held_out": validation_count,
        **history[trainer.best_epoch_index],
        "settings": config.to_dict(),
    }
    content = metadata.model_dump(exclude_none=True) | {"training": training_summary}
    # model.yaml is written last, since it marks the model as complete. The JSON round trip
    # converts tuples and string subclasses to basic YAML types.
    write_text(model_directory / METADATA_FILE, yaml_io.dump_yaml(json.loads(json.dumps(content))))
    (model_directory / CHECKPOINT_FILE).unlink()


def read_training_examples(model_directory: Path) -> pandas.DataFrame:
    """Return the `GROUP_COLUMNS` and `audio` digest of the examples in the training split."""
    examples = pandas.read_csv(model_directory / EXAMPLES_FILE, dtype=str, keep_default_na=False)
    return examples[examples["is_held_out"] == "False"]
