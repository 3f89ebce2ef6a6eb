"""User-defined Python functions as measures."""

import numpy as np
import pytest
import soundfile

import optenh
from optenh.evaluation.config import EvaluationConfig
from optenh.evaluation.evaluator import SceneEvaluator
from optenh.evaluation.tasks import BaselineSystem, ScoreTask
from optenh.measures import parse_measure_config
from optenh.scenes.config import SceneConfig
from optenh.scenes.dataset import sample_scene_splits
from tests.support import FS, load_speech

SPEECH = load_speech()


@pytest.fixture
def intrusive_config(tmp_path):
    """The configuration of a function that requires a reference and has an option."""
    (tmp_path / "mine.py").write_text(
        "def compute_error(signal, fs, reference, scale):\n"
        "    return scale * abs(signal - reference).max()\n"
    )
    return {"function": f"{tmp_path}/mine.py:compute_error", "options": {"scale": 4}}


def test_function_receives_aligned_pair_and_options(intrusive_config):
    delayed = np.pad(SPEECH + 0.25, (80, 0))

    scores = optenh.score(delayed, FS, SPEECH, intrusive_config)

    assert scores == pytest.approx({"compute_error": 4 * 0.25})


def test_function_with_required_reference_rejects_missing_reference(intrusive_config):
    with pytest.raises(optenh.InputError, match="needs a clean reference"):
        optenh.score(SPEECH, FS, None, intrusive_config)


def test_callable_is_accepted_as_measure():
    def compute_duration(signal, fs):
        return len(signal) / fs

    assert optenh.score(SPEECH[:FS], FS, measures=compute_duration) == {"compute_duration": 1}


def test_nan_result_raises_input_error():
    with pytest.raises(optenh.InputError, match="undefined"):
        optenh.score(SPEECH, FS, measures=lambda signal, fs: np.nan)


def test_function_gets_metadata_of_a_file(tmp_path):
    def count_words(signal, fs, metadata):
        assert metadata["file"] == str(tmp_path / "a.wav")
        return len(metadata["transcript"].split())

    soundfile.write(tmp_path / "a.wav", load_speech(), FS)
    (tmp_path / "a.txt").write_text("one two three")

    assert optenh.score(tmp_path / "a.wav", measures=count_words) == {"count_words": 3}
    assert optenh.score(tmp_path, measures=count_words).count_words.tolist() == [3]


def test_function_gets_metadata_of_a_scene():
    def get_snr(signal, fs, metadata):
        return metadata["snr"]

    settings = {"array": {"mics": 1}, "noise": "pink", "tune": 4, "test": 4}
    condition = {"name": "noisy", "t60": 0.2, "distance": 0.5, "snr": 7}
    scene = sample_scene_splits(SceneConfig(**settings, conditions=[condition]), seed=0).tune[0]
    config = EvaluationConfig(enhancers={}, measures={"get_snr": parse_measure_config(get_snr)})
    task = ScoreTask(system=BaselineSystem.UNPROCESSED, measure_names=["get_snr"])

    assert SceneEvaluator(scene, config).run_task(task) == {"get_snr": 7}
