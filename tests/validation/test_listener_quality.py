"""The shipped composites, their studies, and the script that fits them."""

import runpy

import numpy as np
import pytest
import soundfile

import optenh
from optenh.measures import MEASURES, parse_measure_config
from optenh.study.config import load_study_config
from optenh.validation.arrays import RatingArrays
from tests.support import FS, ROOT, add_white_noise, load_speech

COMPOSITE_PATH = ROOT / "configs/objectives/listener_quality.yaml"
STUDY_PATH = ROOT / "studies/listener-quality.yaml"
SCRIPT = runpy.run_path(str(ROOT / "scripts/fit_listener_quality.py"))
CANDIDATES = SCRIPT["list_candidates"](("pesq", "distill_mos"))


def generate_test(seed, relevant_name):
    """Return a test whose ratings are the sum of PESQ, Distill-MOS and one further measure."""
    rng = np.random.default_rng(seed)
    names = [*SCRIPT["SINGLE_MEASURES"], *SCRIPT["OPTIONAL_MEASURES"]]
    scores = {name: rng.normal(size=200) for name in names}
    inputs = np.arange(200) // 4
    return RatingArrays(
        ratings=scores["pesq"] + scores["distill_mos"] + scores[relevant_name],
        scores=scores,
        utterances=inputs,
        systems=np.arange(200) % 4,
        inputs=inputs,
        listeners=None,
    )


def test_held_out_test_influences_neither_choice_nor_fit():
    tests = {"a": generate_test(0, "ncm"), "b": generate_test(1, "ncm")}
    tests["c"] = generate_test(2, "llr")

    result = SCRIPT["evaluate_held_out"](CANDIDATES, tests)["c"]

    # Two of three independent terms with equal variance are shared with the ratings.
    assert result["measures"] == "pesq+distill_mos+ncm"
    assert result["pearson"] == pytest.approx(2 / 3, abs=0.1)


@pytest.mark.parametrize("name", ["listener_quality", "listener_quality_without_pesq"])
def test_shipped_composite_spans_the_mos_scale(name):
    config = parse_measure_config(str(COMPOSITE_PATH.with_stem(name)))

    ranges = [np.sort(w * np.array(MEASURES[term].range)) for term, w in config.weights.items()]

    assert config.offset + np.sum(ranges, axis=0) == pytest.approx([1, 5], abs=0.005)


@pytest.mark.neural
def test_shipped_composite_rates_clean_speech_good_and_noisy_speech_poor():
    speech = load_speech()

    clean_scores = optenh.score(speech, FS, speech, COMPOSITE_PATH)
    noisy_scores = optenh.score(add_white_noise(speech, 0), FS, speech, COMPOSITE_PATH)

    assert 4 < clean_scores["listener_quality"] <= 5
    assert 1 <= noisy_scores["listener_quality"] < 2.5


def test_study_without_pesq_has_no_pesq_in_any_measure():
    study = load_study_config(STUDY_PATH.with_stem("listener-quality-without-pesq"))

    names = {name for measure in study.measures.values() for name in measure.component_names}

    assert "distill_mos" in names
    assert not names & {"pesq", "pesq_nb"}


@pytest.mark.parametrize("command", ["run", "score", "validate"])
def test_missing_extra_reports_install_command_before_any_work(command, tmp_path, monkeypatch):
    soundfile.write(tmp_path / "a.wav", load_speech(), FS)
    soundfile.write(tmp_path / "b.wav", load_speech(), FS)
    (tmp_path / "ratings.csv").write_text("file,reference,rating\na.wav,b.wav,3\n")
    calls = {
        "run": lambda: optenh.run(STUDY_PATH, tmp_path / "runs"),
        "score": lambda: optenh.score([tmp_path / "a.wav"], FS, tmp_path / "b.wav", COMPOSITE_PATH),
        "validate": lambda: optenh.validate(tmp_path / "ratings.csv", COMPOSITE_PATH),
    }
    monkeypatch.setattr("optenh.errors.find_spec", lambda module: None)
    monkeypatch.setattr("optenh.measures.Measure.create_scorer", lambda *_: pytest.fail("scored"))

    with pytest.raises(optenh.InputError, match=r"pip install '\.\[distillmos\]'"):
        calls[command]()
    assert not (tmp_path / "runs" / "listener-quality").exists()
