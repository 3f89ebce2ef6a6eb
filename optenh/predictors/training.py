"""A resumable training run: examples, features, epochs with checkpoints, and the final model."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas
import torch

from optenh._internal.filesystem import create_output_directory, lock_directory
from optenh._internal.progress import progress_bar
from optenh._internal.worker_process import resolve_worker_count
from optenh.errors import InputError
from optenh.measures import Direction, MeasureConfig
from optenh.neural.config import METADATA_FILE, ModelMetadata, PredictionTarget
from optenh.neural.features import load_encoder
from optenh.predictors.config import TrainingConfig
from optenh.predictors.dataset import Dataset, compute_cache_key
from optenh.predictors.feature_cache import cache_features, load_batch
from optenh.predictors.model_directory import (
    HISTORY_FILE,
    check_config_unchanged,
    check_no_unrelated_files,
    load_checkpoint,
    save_checkpoint,
    save_model,
)
from optenh.predictors.rated_audio import load_rated_dataset
from optenh.predictors.simulation import create_simulated_dataset
from optenh.predictors.splits import select_validation_rows
from optenh.predictors.trainer import Trainer
from optenh.tracking.client import Tracker, open_tracker

FEATURE_CACHE_DIRECTORY = ".features"
RATING_MARGIN_STDS = 0.1


def train_predictor(
    config: TrainingConfig, output_directory: Path, *, workers: int | None, quiet: bool
) -> Path:
    """Train a predictor, or resume from its checkpoint. A finished model is left unchanged.

    Args:
        config: The training configuration.
        output_directory: Receives the model directory, the feature cache and MLflow's database.
        workers: The number of processes that generate examples; by default one for each core.
        quiet: Whether to hide the progress bars.

    Returns:
        The model directory, `output_directory / config.name`.
    """
    worker_count = resolve_worker_count(workers)
    model_directory = output_directory / config.name
    device = "cuda" if torch.cuda.is_available() else "cpu"
    _check_dependencies(config, device)
    check_no_unrelated_files(model_directory)
    dataset = _create_dataset(config)
    create_output_directory(model_directory)
    lock_error = f"another optenh process is training in {model_directory}; wait until it finishes"
    with lock_directory(model_directory, lock_error):
        if (model_directory / METADATA_FILE).exists():
            training_summary = ModelMetadata.from_directory(model_directory).training
            check_config_unchanged(training_summary.get("settings", {}), config, model_directory)
        else:
            _run_training(
                config,
                dataset,
                output_directory,
                worker_count=worker_count,
                device=device,
                quiet=quiet,
            )
    return model_directory


def _check_dependencies(config: TrainingConfig, device: str) -> None:
    """Fail before any example is generated if a measure or the encoder is unavailable."""
    for measure_config in config.label_measures:
        measure_config.measure.check()
    if "encoder" in config.model.features:
        load_encoder(str(config.model.encoder), device)


def _create_dataset(config: TrainingConfig) -> Dataset:
    needs_audiogram = config.model.needs_audiogram
    if config.data.ratings:
        return load_rated_dataset(
            config.data.ratings, config.label_measures, needs_audiogram=needs_audiogram
        )
    return create_simulated_dataset(
        config.data, config.label_measures, needs_audiogram=needs_audiogram, seed=config.seed
    )


def _run_training(
    config: TrainingConfig,
    dataset: Dataset,
    output_directory: Path,
    *,
    worker_count: int,
    device: str,
    quiet: bool,
) -> None:
    """Train to completion. The caller holds the lock on the model directory."""
    model_directory = output_directory / config.name
    checkpoint = load_checkpoint(model_directory, config)
    with open_tracker(output_directory, config.tracking.uri) as tracker:
        examples = cache_features(
            dataset,
            config.model,
            output_directory / FEATURE_CACHE_DIRECTORY,
            worker_count=worker_count,
            device=device,
            quiet=quiet,
        )
        examples["is_held_out"] = select_validation_rows(examples, config.held_out, config.seed)
        # The names of the cache files are hashes of the data.
        training_id = compute_cache_key(config.to_dict(), [path.name for path in examples["path"]])
        metadata = _create_metadata(config, dataset.rating_scale, examples)
        trainer = Trainer(config, metadata, examples, device)
        if checkpoint:
            if checkpoint["id"] != training_id:
                raise InputError(
                    f"cannot resume {model_directory}: the training data has changed since the "
                    "checkpoint. Restore the data, or set a different name"
                )
            trainer.load_state(checkpoint)
        tracker.select_experiment(config.tracking.experiment or config.name, training_id)
        _run_epochs(trainer, config, tracker, model_directory, training_id=training_id, quiet=quiet)
        save_model(model_directory, trainer, config=config, metadata=metadata, examples=examples)
        tracker.finish_training([model_directory / METADATA_FILE, model_directory / HISTORY_FILE])


def _run_epochs(
    trainer: Trainer,
    config: TrainingConfig,
    tracker: Tracker,
    model_directory: Path,
    *,
    training_id: str,
    quiet: bool,
) -> None:
    """Train the remaining epochs, with a checkpoint and an MLflow update after each."""
    flat_settings = pandas.json_normalize(config.to_dict()).iloc[0].to_dict()
    total_steps = config.epochs * trainer.steps_per_epoch
    completed_steps = len(trainer.history) * trainer.steps_per_epoch
    status_text = ""
    with progress_bar("training", total_steps, completed=completed_steps, quiet=quiet) as progress:
        tracker.log_training_history(config.name, flat_settings, list(trainer.history))
        while not trainer.is_finished:
            trainer.train_epoch(on_step=partial(progress.advance, status_text))
            metrics = trainer.history[-1]
            status_text = (
                f"held out: RMSE {metrics['held_out_rmse']:.3g}, "
                f"Pearson {metrics['held_out_pearson']:.3f}"
            )
            save_checkpoint(model_directory, trainer, config, training_id)
            tracker.log_training_history(config.name, flat_settings, list(trainer.history))


def _create_metadata(
    config: TrainingConfig, rating_scale: str, examples: pandas.DataFrame
) -> ModelMetadata:
    """Derive the targets' statistics and the network's dimensions from the examples."""
    training_labels = np.array(list(examples["labels"][~examples["is_held_out"]]))
    if not np.isfinite(training_labels).all():
        raise InputError("some training labels are missing; expected one for every example")
    if not training_labels.std(axis=0).all():
        raise InputError("the training labels of a target are all equal; expected varying labels")
    label_columns = list(training_labels.T)
    targets = []
    if rating_scale:
        targets.append(_create_rating_target(rating_scale, label_columns.pop(0)))
    for measure_config, labels in zip(config.label_measures, label_columns, strict=True):
        targets.append(_create_measure_target(measure_config, labels))
    features = load_batch(examples.head(1), crop_position=0)
    return ModelMetadata(
        model=config.model,
        targets=targets,
        layers=list(features["encoder"].shape[-2:]) if "encoder" in features else [],
        level_input=config.model.needs_level_feature,
        systems=examples["kind"].nunique() if config.loss.system else 0,
    )


def _create_rating_target(rating_scale: str, ratings: np.ndarray) -> PredictionTarget:
    """Return a target whose range is that of the training `ratings`."""
    return PredictionTarget(
        name=rating_scale,
        direction="higher",
        margin=float(f"{RATING_MARGIN_STDS * ratings.std():.1g}"),  # One significant digit.
        low=ratings.min(),
        high=ratings.max(),
        mean=ratings.mean(),
        spread=ratings.std(),
    )


def _create_measure_target(measure_config: MeasureConfig, scores: np.ndarray) -> PredictionTarget:
    """Return a target whose range extends at most one standard deviation beyond `scores`."""
    measure = measure_config.measure
    low, high = measure.range
    return PredictionTarget(
        name=measure_config.name,
        direction="higher" if measure.direction == Direction.HIGHER else "lower",
        margin=measure.margin,
        low=max(low, scores.min() - scores.std()),
        high=min(high, scores.max() + scores.std()),
        mean=scores.mean(),
        spread=scores.std(),
    )
