import numpy as np
import pytest
import soundfile

from optenh.neural.config import ModelConfig
from optenh.predictors.rated_audio import load_rated_dataset
from optenh.ratings.config import RatingsConfig
from tests.support import FS, load_speech


@pytest.mark.parametrize(("ears", "expected_channels"), [("first", [1]), ("mean", [0, 1])])
def test_single_channel_model_gets_first_live_channel(tmp_path, ears, expected_channels):
    speech = load_speech().astype(np.float32)
    samples = np.column_stack([np.zeros_like(speech), speech])
    soundfile.write(tmp_path / "a.wav", samples, FS, "FLOAT")
    (tmp_path / "ratings.csv").write_text("file,rating\na.wav,3\n")
    config = RatingsConfig(file=[str(tmp_path / "ratings.csv")])

    (task,) = load_rated_dataset(config, [], needs_audiogram=False).tasks
    (example,) = task.create_examples()

    model_input = example.get_model_input(ModelConfig(ears=ears))
    np.testing.assert_array_equal(model_input, samples[:, expected_channels])
