"""Studies for listeners with hearing loss."""

import shutil

import numpy as np
import pytest
import soundfile

import optenh
from optenh.evaluation.evaluator import SceneEvaluator
from optenh.evaluation.tasks import ScoreTask
from optenh.hearing import Listener, nalr
from optenh.scenes.dataset import sample_scene_splits
from optenh.study.config import load_study_config
from tests.support import FS, ROOT, assert_input_error, run_cli

AUDIOGRAMS = ["mild", "moderately_severe"]


def apply_gain(signal, fs, gain):
    return gain * signal


@pytest.fixture(scope="module")
def hearing_aid_study(tmp_path_factory):
    overrides = [
        "trials=3",
        "scenes.tune=3",
        "scenes.test=3",
        "tracking=none",
        "report=none",
        f"listeners={AUDIOGRAMS}",
    ]
    output_directory = tmp_path_factory.mktemp("runs")
    return optenh.run(ROOT / "studies/hearing_aid.yaml", output_directory, overrides=overrides)


@pytest.mark.slow
@pytest.mark.parametrize(("combine", "aggregate"), [("mean", np.mean), ("worst", min)])
def test_output_is_level_matched_and_amplified_for_each_listener(combine, aggregate):
    study = load_study_config(
        {
            "enhancer": {"function": f"{__file__}:apply_gain"},
            "objective": "haspi",
            "listeners": {"audiograms": AUDIOGRAMS, "combine": combine, "level": 60},
            "search": {"gain": {"low": 0.01, "high": 100, "default": 1}},
            "scenes": {"array": {"mics": 1}, "conditions": {"t60": 0.4, "distance": 1, "snr": 0}},
        }
    )
    scene_spec = sample_scene_splits(study.scenes, 0).tune[0]
    evaluator = SceneEvaluator(scene_spec, study.create_evaluation_config())
    scene = evaluator.scene
    level_matched = scene.mixture * np.linalg.norm(scene.reference) / np.linalg.norm(scene.mixture)
    listener_scores = []
    for audiogram in AUDIOGRAMS:
        aided = nalr.apply_prescription(level_matched, FS, Listener(audiogram=audiogram))
        scores = optenh.score(aided, FS, scene.reference, "haspi", audiogram, level=60, align=False)
        listener_scores.append(scores["haspi"])
    expected = aggregate(listener_scores)

    for gain in (0.01, 100):
        task = ScoreTask(system="apply_gain", params={"gain": gain}, measure_names=["haspi"])
        assert evaluator.run_task(task)["haspi"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_report_has_listeners_and_hearing_loss_examples(hearing_aid_study, browser):
    page = browser.new_page()

    page.goto((hearing_aid_study.folder / "report.html").as_uri())

    assert "the mean of 2 listeners" in page.inner_text("#listeners")
    system_count = 4 if hearing_aid_study.best_trial.number > 0 else 3
    assert page.locator("#examples audio[aria-label*='as heard']").count() == 3 * system_count


@pytest.mark.slow
def test_hearing_loss_examples_keep_the_gain_of_the_prescription(hearing_aid_study):
    unaided, _ = soundfile.read(hearing_aid_study.folder / "examples/0000-heard-unaided.flac")
    aided, _ = soundfile.read(hearing_aid_study.folder / "examples/0000-heard-unprocessed.flac")

    assert aided.shape[1] == 2
    assert aided.std() > unaided.std()


@pytest.mark.slow
def test_study_resumes_with_the_saved_audiograms(hearing_aid_study, tmp_path):
    study_directory = shutil.copytree(hearing_aid_study.folder, tmp_path / "hearing_aid")

    resumed = optenh.run(study_directory, overrides=["trials=4"], quiet=True)

    assert [audiogram.name for audiogram in resumed.study.listeners.audiograms] == AUDIOGRAMS
    assert len(resumed.trials) == 4


@pytest.mark.slow
def test_enhance_with_a_group_result_requires_an_audiogram(hearing_aid_study, tmp_path):
    mixture = sample_scene_splits(hearing_aid_study.study.scenes, 5).tune[0].render_audio().mixture
    soundfile.write(tmp_path / "in.wav", mixture, FS, "FLOAT")
    command = ["enhance", hearing_aid_study.folder, tmp_path / "in.wav", "-o", tmp_path / "out.wav"]

    assert_input_error(run_cli(*command), "needs an audiogram")
    assert run_cli(*command, "--audiogram", "moderate", "--full-scale", 90).returncode == 0

    output, _ = soundfile.read(tmp_path / "out.wav")
    expected = hearing_aid_study.enhance(mixture, FS, audiogram="moderate", full_scale=90)
    np.testing.assert_allclose(output[:-32], expected[:-32], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"objective": "haspi"}, "haspi needs an audiogram"),
        ({"enhancer": "se+compressor"}, "needs an audiogram"),
        ({"listeners": ["severe-ish"]}, "unknown hearing loss"),
        ({"scenes": {"conditions": {"t60": 1, "distance": 1, "interferer": "talker"}}}, r"\bsir\b"),
    ],
)
def test_incomplete_listener_config_is_rejected(changes, message):
    with pytest.raises(optenh.InputError, match=message):
        load_study_config({"enhancer": "se", "objective": "stoi"} | changes)
