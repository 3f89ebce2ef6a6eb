import pytest

import optenh
from optenh.predictors.config import load_training_config


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "name the measure to predict"),
        ({"target": "haspi"}, "depends on an audiogram"),
        ({"target": "stoi", "model": {"features": "encoder"}}, "openai/whisper-tiny"),
        ("pesq_smal", "did you mean 'pesq_small'"),
    ],
)
def test_train_predictor_rejects_invalid_config(config, message, tmp_path):
    with pytest.raises(optenh.InputError, match=message):
        optenh.train_predictor(config, tmp_path)


@pytest.mark.parametrize(
    ("model_config", "expected_ears"),
    [
        ({}, "first"),
        ({"audiogram": "embedding"}, "better"),
        ({"features": "ear_model", "ears": "first"}, "better"),
        ({"audiogram": "msbg", "ears": "mean"}, "mean"),
    ],
)
def test_model_with_audiogram_replaces_first_ear_with_better_ear(model_config, expected_ears):
    config = load_training_config({"target": "stoi", "model": model_config})

    assert config.model.ears == expected_ears
