"""The presentation level reaches a model whose encoder normalises it."""

import pytest
from pytest import approx

from optenh.config.yaml_io import dump_yaml
from optenh.hearing import Listener
from optenh.neural.config import METADATA_FILE, WEIGHTS_FILE, ModelMetadata
from tests.support import FS, load_speech

pytestmark = pytest.mark.neural

TARGET = {"name": "haspi", "direction": "higher", "margin": 0.1, "low": -9, "high": 9}


def predict_at_levels(directory, extra_metadata):
    """Return the predictions at 50 and 80 dB SPL of a model with random weights."""
    import torch
    import transformers
    from safetensors.torch import save_file

    from optenh.neural.network import PredictorNetwork
    from optenh.neural.predictor import Predictor

    torch.manual_seed(0)
    encoder_config = transformers.Wav2Vec2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, conv_dim=[8] * 7
    )
    transformers.Wav2Vec2Model(encoder_config).save_pretrained(directory / "encoder")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory / "encoder")
    model = {"features": "encoder", "encoder": str(directory / "encoder"), "audiogram": "embedding"}
    targets = [TARGET | {"mean": 0, "spread": 1}]
    metadata = {"model": model, "targets": targets, "layers": [2, 32]} | extra_metadata
    (directory / METADATA_FILE).write_text(dump_yaml(metadata))
    network = PredictorNetwork(ModelMetadata.model_validate(metadata))
    save_file(network.state_dict(), directory / WEIGHTS_FILE)
    predictor = Predictor(directory)
    return [
        predictor.predict_score(
            load_speech()[: 2 * FS, None],
            Listener.from_options(audiogram="mild", level=level, full_scale=None),
        )
        for level in (50, 80)
    ]


def test_prediction_depends_on_level(tmp_path):
    quiet_score, loud_score = predict_at_levels(tmp_path, {"level_input": True})

    assert quiet_score != approx(loud_score, abs=1e-3)


def test_model_without_level_input_keeps_ignoring_level(tmp_path):
    quiet_score, loud_score = predict_at_levels(tmp_path, {})

    assert quiet_score == approx(loud_score, abs=1e-4)
