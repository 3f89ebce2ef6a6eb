"""Evaluation of a predictor on data that it was not trained on, and Clarity submissions."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas

from optenh._internal.filesystem import create_output_directory, write_csv
from optenh._internal.progress import progress_bar
from optenh._internal.worker_process import resolve_worker_count
from optenh.config import yaml_io
from optenh.config.base import map_leaves, normalize_key
from optenh.config.loader import expand_includes
from optenh.errors import InputError
from optenh.measures import parse_measure_config
from optenh.neural.config import METADATA_FILE, SAMPLE_RATE_HZ, ModelMetadata, PredictionTarget
from optenh.neural.predictor import Predictor
from optenh.predictors.config import DataConfig, TrainingConfig
from optenh.predictors.dataset import (
    EMPTY_METADATA,
    GROUP_COLUMNS,
    Dataset,
    Example,
    generate_examples,
)
from optenh.predictors.metrics import BASELINE_MEASURES, compare_with_baselines, find_input_clusters
from optenh.predictors.model_directory import read_training_examples
from optenh.predictors.rated_audio import load_rated_dataset
from optenh.predictors.simulation import create_simulated_dataset
from optenh.ratings.columns import INTELLIGIBILITY
from optenh.ratings.config import RatingsConfig
from optenh.validation.result import replace_non_finite

TEST_SEED = 2**31  # Far from any likely training seed, so that the scenes are new.
MAX_TEST_UTTERANCE_S = 8
MIN_SUBSET_SIZE = 3


def evaluate_predictor(
    model_directory: Path,
    data_path: Path,
    *,
    scene_count: int,
    submission_path: Path | None,
    workers: int | None,
    quiet: bool,
    ratings_options: Mapping[str, Any],
) -> dict[str, Any]:
    """Compare a model's predictions with the labels of a test set.

    Args:
        model_directory: A trained model.
        data_path: A ratings file; or a speech directory or YAML file from which to simulate scenes.
        scene_count: The number of scenes to simulate.
        submission_path: A CSV file for the predictions, in the Clarity challenges' format.
        workers: The number of processes that generate examples; by default one for each core.
        quiet: Whether to hide the progress bar.
        ratings_options: Keys of `RatingsConfig`, for a ratings file.

    Returns:
        JSON data: the names of the `target` and of the `labels`; `trained_on`, the number of files
        excluded as training data; and `results`. Each result has the name of a subset (`part`),
        its size (`files`), the `population` that its intervals cover, and the metrics from
        `compare_with_baselines` (`rows`).
    """
    predictor = Predictor(model_directory)
    target = predictor.metadata.targets[0]
    if data_path.is_dir() or data_path.suffix.lower() in yaml_io.YAML_SUFFIXES:
        if submission_path or ratings_options:
            option = min(ratings_options, default="submission")
            raise InputError(f"--{option} applies only to ratings, not to {data_path}; omit it")
        dataset = _create_simulated_test_set(predictor.metadata, data_path, scene_count)
        label_name = target.name
    else:
        config = yaml_io.validate_config(RatingsConfig, {**ratings_options, "file": data_path})
        needs_audiogram = predictor.metadata.model.needs_audiogram
        dataset = load_rated_dataset(config, [], needs_audiogram=needs_audiogram)
        label_name = dataset.rating_scale

    table = _predict_dataset(predictor, dataset, workers, quiet)
    if submission_path:
        _write_submission(table, target, submission_path)
    elif table["label"].isna().all():
        raise InputError(f"{data_path} has no listeners' scores; add --submission to predict them")
    return _summarize_predictions(
        table, read_training_examples(model_directory), target, label_name
    )


def _create_simulated_test_set(metadata: ModelMetadata, source: Path, scene_count: int) -> Dataset:
    """Return scenes like those of the training, with the speech or the scenes from `source`."""
    stored_settings = metadata.training.get("settings")
    config = yaml_io.validate_config(TrainingConfig, stored_settings, METADATA_FILE)
    if config.data.ratings or not config.target:
        raise InputError(f"this model predicts listeners' scores; expected ratings, got {source}")
    overrides = {"count": scene_count, "vary": False, "seconds": MAX_TEST_UTTERANCE_S}
    source_override = {"speech": source} if source.is_dir() else {"scenes": _read_scenes(source)}
    data_settings = dict(config.data) | overrides | source_override
    return create_simulated_dataset(
        yaml_io.validate_config(DataConfig, data_settings, str(source)),
        [config.target],
        needs_audiogram=config.model.needs_audiogram,
        seed=TEST_SEED,
    )


def _read_scenes(path: Path) -> object:
    """Return the unvalidated `scenes` section of a study file, or the content of a scenes file."""
    content = yaml_io.read_yaml(path)
    if not isinstance(content, dict):
        return content
    content = expand_includes(content)
    sections = {normalize_key(key): value for key, value in content.items()}
    is_study = "scenes" in sections or "enhancer" in sections
    return sections.get("scenes", {}) if is_study else content


def _predict_dataset(
    predictor: Predictor, dataset: Dataset, workers: int | None, quiet: bool
) -> pandas.DataFrame:
    """Return a row for each example: its metadata, label, prediction and baseline scores."""
    rows = []
    with progress_bar("predicting", dataset.task_count, quiet=quiet) as progress:
        for examples in generate_examples(dataset.tasks, resolve_worker_count(workers)):
            rows += [_predict_example(predictor, example) for example in examples]
            progress.advance()
    columns = [*EMPTY_METADATA, "label", "predictor", *BASELINE_MEASURES]
    return pandas.DataFrame(rows).reindex(columns=columns)


def _predict_example(predictor: Predictor, example: Example) -> dict[str, object]:
    row: dict[str, object] = {**EMPTY_METADATA, **example.metadata, "label": example.labels[0]}
    for name in BASELINE_MEASURES:
        with suppress(InputError):  # A missing score becomes NaN in the table.
            scorer = parse_measure_config(name).measure.create_scorer(None, SAMPLE_RATE_HZ)
            row[name] = scorer(example.signal[:, example.live_channel])
    model_input = example.get_model_input(predictor.metadata.model)
    row["predictor"] = predictor.predict_score(model_input, example.listener)
    return row


def _summarize_predictions(
    table: pandas.DataFrame,
    training_examples: pandas.DataFrame,
    target: PredictionTarget,
    label_name: str,
) -> dict[str, Any]:
    is_training_file = table["audio"].isin(set(training_examples["audio"]) - {""})
    test_table = table[~is_training_file & table["label"].notna()]
    is_same_scale = label_name == target.name
    results = [
        {
            "part": name,
            "files": len(subset),
            "population": find_input_clusters(subset).describe_population(),
            "rows": compare_with_baselines(subset, target, is_same_scale=is_same_scale),
        }
        for name, subset in _select_subsets(test_table, training_examples).items()
        if len(subset) >= MIN_SUBSET_SIZE
    ]
    summary = {
        "target": target.name,
        "labels": label_name,
        "trained_on": int(is_training_file.sum()),
        "results": results,
    }
    return map_leaves(replace_non_finite, summary)


def _select_subsets(
    table: pandas.DataFrame, training_examples: pandas.DataFrame
) -> dict[str, pandas.DataFrame]:
    """Return all rows, and for each group column the rows whose group was not in the training."""
    subsets = {"all": table}
    for column in GROUP_COLUMNS:
        is_new = (table[column] != "") & ~table[column].isin(training_examples[column])
        if not is_new.all():  # Otherwise it would repeat "all".
            subsets[f"new {column}s"] = table[is_new]
    return subsets


def _write_submission(table: pandas.DataFrame, target: PredictionTarget, path: Path) -> None:
    """Write the predictions in percent. An index from 0 to 1, such as HASPI, is scaled by 100."""
    is_index = target.low >= -1 and target.high <= 1
    if target.direction == "lower" or not (is_index or target.name == INTELLIGIBILITY):
        raise InputError(
            f"--submission: this model predicts {target.name}; expected the percentage of words "
            "correct, or an intelligibility index from 0 to 1"
        )
    percentages = table["predictor"] * 100 if is_index else table["predictor"]
    submission = pandas.DataFrame(
        {"signal_ID": table["name"], "intelligibility_score": percentages.clip(0, 100).round(3)}
    )
    create_output_directory(path.parent)
    write_csv(path, list(submission.columns), submission.to_dict("records"))
