import shutil

import pytest

import optenh


@pytest.fixture(scope="session")
def training_config():
    """A STOI predictor that trains in seconds. Tests must not modify the dict."""
    return {
        "name": "small",
        "target": "stoi",
        "model": {"width": 32},
        "data": {
            "count": 36,
            "versions": 3,
            "seconds": 1.5,
            "enhancers": {"unprocessed": 1, "se": 2},
            "scenes": {
                "array": {"mics": 1},
                "conditions": {"t60": 0.15, "distance": 0.4, "snr": [-12, 25]},
            },
        },
        "batch": 8,
        "epochs": 20,
        "patience": 20,
    }


@pytest.fixture(scope="session")
def model_directory(training_config, tmp_path_factory):
    """The model trained with `training_config`. Tests must not modify it."""
    output_directory = tmp_path_factory.mktemp("models")
    return optenh.train_predictor(training_config, output_directory, workers=1, quiet=True)


@pytest.fixture
def model_directory_copy(model_directory, tmp_path):
    """A copy of the trained model that a test may modify."""
    return shutil.copytree(model_directory, tmp_path / model_directory.name)


@pytest.fixture
def in_process_examples(monkeypatch):
    """Generate examples without worker processes, which take seconds to start."""
    monkeypatch.setattr(
        "optenh.predictors.dataset.parallel_map",
        lambda function, items, worker_count: map(function, items),
    )
