import shutil

import pandas
import pytest

import optenh
from optenh.scenes.clips import DATA_DIRECTORY
from tests.support import ROOT, write_clarity_dataset

pytestmark = pytest.mark.neural


def index_results_by_subset(summary):
    return {result["part"]: result for result in summary["results"]}


@pytest.mark.usefixtures("in_process_examples")
def test_predictor_generalizes_to_held_out_talker(model_directory, tmp_path):
    examples = pandas.read_csv(model_directory / "examples.csv")
    (talker,) = examples.talker[examples.is_held_out].unique()
    assert talker not in set(examples.talker[~examples.is_held_out])
    for name in ("first", "second"):  # A speech directory needs two subdirectories.
        shutil.copytree(DATA_DIRECTORY / "speech" / talker, tmp_path / name)

    summary = optenh.evaluate_predictor(model_directory, tmp_path, scenes=12)

    rows = index_results_by_subset(summary)["all"]["rows"]
    metrics = rows["predictor"]
    assert 0 < metrics["pearson_low"] < metrics["pearson"] < metrics["pearson_high"]
    assert metrics["rmse"] < rows["training mean"]["rmse"]


@pytest.mark.usefixtures("in_process_examples")
def test_evaluate_predictor_simulates_scenes_from_study_file(model_directory):
    summary = optenh.evaluate_predictor(
        model_directory, ROOT / "studies/noisereduce.yaml", scenes=8
    )

    # Each scene has 1 to 3 outputs, since repeats of the unprocessed signal are skipped.
    assert 8 <= index_results_by_subset(summary)["all"]["files"] <= 8 * 3


@pytest.mark.usefixtures("in_process_examples")
def test_model_trained_on_ratings_is_tested_on_new_files_and_writes_submission(tmp_path):
    ratings_path = write_clarity_dataset(tmp_path, challenge=3, count=36)
    overrides = [
        f"data.ratings={ratings_path}",
        "second_target=sii",
        "epochs=30",
        "patience=30",
        "batch=8",
        "tracking=none",
    ]
    directory = optenh.train_predictor("hasa_net", tmp_path, overrides=overrides, quiet=True)

    summary = optenh.evaluate_predictor(directory, ratings_path, submission=tmp_path / "team.csv")

    is_held_out = pandas.read_csv(directory / "examples.csv").is_held_out
    results = index_results_by_subset(summary)
    assert summary["trained_on"] == (~is_held_out).sum()
    assert results["all"]["files"] == is_held_out.sum()
    assert {"new listeners", "new systems"} <= results.keys()
    submission = pandas.read_csv(tmp_path / "team.csv")
    responses = pandas.read_json(ratings_path)
    assert list(submission.columns) == ["signal_ID", "intelligibility_score"]
    assert list(submission.signal_ID) == list(responses.signal)
    assert submission.intelligibility_score.corr(responses.correctness) > 0.7
