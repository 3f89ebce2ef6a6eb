"""The runs and the saved view that a study logs to MLflow."""

import json
from dataclasses import replace

import pytest

import optenh
from optenh.scenes.dataset import sample_scene_splits
from optenh.search.trial import TrialRecord, TrialState
from optenh.study.tracking import StudyTracker
from optenh.tracking.client import open_tracker
from optenh.tracking.ui_state import VIEW_TAG

STUDY = {
    "name": "tiny",
    "enhancer": "se",
    "objective": "si_sdr",
    "guards": "none",
    "report": "none",
    "trials": 2,
    "tracking": "none",
    "scenes": {
        "array": {"mics": 2},
        "noise": "pink",
        "tune": 4,
        "test": 4,
        "conditions": [{"name": "near", "t60": 0.2, "distance": 0.7, "snr": 5}],
    },
}


def create_trial(number, mean, **fields):
    trial = TrialRecord(
        enhancer="se",
        number=number,
        state=TrialState.COMPLETE,
        is_feasible=True,
        params={"gain[0]": number, "gain(0)": "x" * 7000},
        means={"si_sdr": mean},
        scores={"si_sdr": [mean] * 4},
    )
    return replace(trial, **fields)


def list_runs_in_saved_view(output_directory):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{output_directory}/mlflow.db")
    experiment = client.get_experiment_by_name("tiny")
    view = json.loads(experiment.tags[VIEW_TAG])
    order = f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"
    return client.search_runs([experiment.experiment_id], order_by=[order])


@pytest.mark.slow
def test_exported_trial_is_first_and_estimates_have_separate_keys(tmp_path, caplog):
    result = optenh.run(STUDY, tmp_path, debug=True)
    splits = sample_scene_splits(result.study.scenes, result.study.seed)
    trials = [
        create_trial(0, -5.0),
        create_trial(1, -3.0),
        create_trial(2, 8.0, is_feasible=False),
        create_trial(3, 9.0, is_feasible=False, state=TrialState.PRUNED),
        create_trial(4, -1.0),
    ]
    # The defaults are exported, then the best trial, and after an extension a later one.
    stages = [(4, [0, 1]), (4, [1, 0]), (5, [4, 1, 0])]
    caplog.clear()

    with open_tracker(tmp_path) as client:
        for trial_count, expected_numbers in stages:
            tracker = StudyTracker(client, result.study, "id", splits)
            for trial in trials[:trial_count]:
                tracker.log_trial(trial)
            update = {"exported_trial": expected_numbers[0]}
            tracker.log_summary(result.study_summary.model_copy(update=update), result.folder)

            runs = list_runs_in_saved_view(tmp_path)
            names = [run.info.run_name for run in runs]
            tags = [run.data.tags.get("optenh.exported") for run in runs]
            assert names[: len(expected_numbers)] == [f"se/{number}" for number in expected_numbers]
            assert tags == ["true"] + [None] * trial_count  # One run is the summary.

    pruned_run = runs[names.index("se/3")].data
    assert pruned_run.metrics == {"estimate/si_sdr": 9, "estimate/si_sdr/near": 9, "scenes": 4}
    assert pruned_run.params["gain_0__2"] == "3"
    assert "MLflow" not in caplog.text
