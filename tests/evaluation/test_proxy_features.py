import numpy as np
import pytest

from optenh.evaluation.executor import InProcessExecutor
from optenh.evaluation.proxy_features import GROUP_COUNT, ProxyFeatureExtractor
from optenh.evaluation.tasks import ScoreTask, ScreeningTask
from optenh.scenes.dataset import sample_scene_splits
from optenh.study.config import load_study_config

DISTORTION_ROWS = slice(10)  # Five kinds, in speech and in pauses. Coloration and coherence follow.


def create_reference(fs, ear_count):
    """Return noise whose second half is a pause, 40 dB quieter."""
    noise = np.random.default_rng(0).normal(size=(fs, ear_count))
    return noise * np.repeat([1, 0.01], fs // 2)[:, None]


@pytest.mark.parametrize(("fs", "ear_count"), [(8000, 1), (16000, 2), (44100, 1)])
def test_gain_changes_only_the_coloration(fs, ear_count):
    reference = create_reference(fs, ear_count)

    features = ProxyFeatureExtractor(reference, fs).extract_features(2 * reference)

    rows = features.reshape(-1, GROUP_COUNT)
    assert rows[DISTORTION_ROWS] == pytest.approx(0, abs=1e-4)
    assert rows[-2] == pytest.approx(np.log(4), abs=1e-4)
    assert rows[-1] == pytest.approx(1, abs=1e-4)


def test_added_noise_is_an_excess_in_the_pauses():
    reference = create_reference(16000, 1)
    noise = np.random.default_rng(1).normal(0, 0.1, reference.shape)

    features = ProxyFeatureExtractor(reference, 16000).extract_features(reference + noise)

    _, pause_excess, _, pause_deficit = features.reshape(-1, GROUP_COUNT)[:4]
    assert (pause_excess > 0.05).all() and (pause_deficit < 1e-3).all()


@pytest.mark.slow
def test_screening_task_has_real_scores_and_features_of_the_signal_that_each_measure_gets():
    study = load_study_config(
        {
            "enhancer": "compressor",
            "objective": "haspi",
            "guards": ["ncm", "stoi"],
            "listeners": ["moderate"],
            "scenes": {"array": "ears", "conditions": {"t60": 0.2, "distance": 1}, "tune": 2},
        }
    )
    scenes = sample_scene_splits(study.scenes, seed=0).tune[:1]
    params = study.get_search_space("compressor").default_params
    options = {"system": "compressor", "params": params, "measure_names": ["stoi"]}
    task = ScreeningTask(**options, screened_measure_names=["haspi", "ncm"])

    with InProcessExecutor(study.create_evaluation_config()) as executor:
        scores, features = executor.submit(task, scenes)[0].result()
        assert scores == executor.submit(ScoreTask(**options), scenes)[0].result()

    # Only HASPI's signal is amplified for the hearing loss, by over 6 dB in the highest bands.
    haspi_coloration, ncm_coloration = (
        features[name].reshape(-1, GROUP_COUNT)[-2, -1] for name in ("haspi", "ncm")
    )
    assert haspi_coloration - ncm_coloration > np.log(4)
