"""The checks for changed scores on resuming, and for enhancers that are not repeatable."""

import sys
from dataclasses import replace
from textwrap import dedent

import numpy as np
import pytest

import optenh
from optenh.evaluation.executor import InProcessExecutor
from optenh.evaluation.scoring import OutputScorer
from optenh.measures.registry import get_measure
from optenh.scenes.dataset import sample_scene_splits
from optenh.study.config import load_study_config
from optenh.study.repeatability import check_enhancer_repeatable, compute_score_tolerance
from tests.study.support import TINY_STUDY

SEARCH = {"amount": {"low": 0, "high": 1, "default": 0}}
SOURCE_TEMPLATE = """
import pathlib, numpy as np
state = {{}}
rng = np.random.default_rng(0)
weight = float(pathlib.Path(__file__).with_name("weight.txt").read_text())

def enhance(signal, fs, amount):
    state["calls"] = state.get("calls", 0) + 1
    return signal + ({coefficient}) * np.roll(signal, 1)
"""
UNREPEATABLE_COEFFICIENTS = {
    "call count": "0.001 * state['calls']",
    "call count, disabled by the defaults": "0.1 * amount * state['calls']",
    "first call's signal": "state.setdefault('lag', np.corrcoef(signal[1:], signal[:-1])[0, 1])",
    "first call's parameter": "state.setdefault('amount', amount)",
    "generator seeded on import": "rng.uniform()",
    "unseeded generator": "np.random.default_rng().uniform(size=len(signal))",
}


def create_study(directory, coefficient):
    """Write an enhancer that adds its delayed input times an expression, and return its study."""
    (directory / "weight.txt").write_text("0.5")
    (directory / "mine.py").write_text(SOURCE_TEMPLATE.format(coefficient=coefficient))
    return TINY_STUDY | {"enhancer": f"{directory}/mine.py:enhance", "search": SEARCH, "trials": 2}


def check_study(content):
    study = load_study_config(content)
    (enhancer,) = study.enhancer
    scene = sample_scene_splits(study.scenes, study.seed).tune[0]
    with InProcessExecutor(study.create_evaluation_config()) as executor:
        check_enhancer_repeatable(enhancer, study.get_search_space(enhancer.name), scene, executor)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", UNREPEATABLE_COEFFICIENTS)
def test_unrepeatable_function_is_rejected(tmp_path, kind):
    with pytest.raises(optenh.InputError, match="enhance is not repeatable"):
        check_study(create_study(tmp_path, UNREPEATABLE_COEFFICIENTS[kind]))


@pytest.mark.parametrize(
    "coefficient",
    [
        "state.setdefault(amount, amount * weight)",
        "np.random.default_rng(0).uniform()",
        "amount + 1e-7 * state['calls']",
        "1 / (amount == 0)",
    ],
    ids=["cache", "seeded in each call", "rounding error", "fails except with the defaults"],
)
def test_repeatable_function_is_accepted(tmp_path, coefficient):
    check_study(create_study(tmp_path, coefficient))


@pytest.mark.slow
def test_program_that_dithers_is_accepted(tmp_path):
    source = """
        import sys, numpy as np, soundfile
        signal, fs = soundfile.read(sys.argv[1])
        dither = np.random.default_rng().triangular(-1, 0, 1, len(signal)) / 2**15
        soundfile.write(sys.argv[2], signal + dither, fs, "PCM_16")
        """
    (tmp_path / "dither.py").write_text(dedent(source))
    command = [sys.executable, tmp_path / "dither.py", "{input}", "{output}", "{amount}"]

    check_study(TINY_STUDY | {"enhancer": {"command": command}, "search": SEARCH})


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 4])  # With 4, each tuning scene has two replicas.
def test_stateful_function_is_rejected_before_the_first_trial(tmp_path, workers):
    study = create_study(tmp_path, UNREPEATABLE_COEFFICIENTS["first call's signal"])

    with pytest.raises(optenh.InputError, match="enhance is not repeatable"):
        optenh.run(study, tmp_path, workers=workers)

    assert (tmp_path / "tiny" / "ledger.jsonl").read_bytes() == b""


@pytest.mark.slow
@pytest.mark.parametrize(("coefficient", "trial_number"), [("weight", 0), ("amount * weight", 1)])
def test_resume_rejects_changed_weights_file(tmp_path, coefficient, trial_number):
    study = create_study(tmp_path, coefficient)
    result = optenh.run(study, tmp_path, debug=True)
    contents = read_files(result.folder)
    (tmp_path / "weight.txt").write_text("0.6")

    message = f"cannot resume .* trial {trial_number} of enhance had si_sdr .*start_from"
    with pytest.raises(optenh.InputError, match=message):
        optenh.run(study | {"trials": 3}, tmp_path, debug=True)

    assert read_files(result.folder) == contents


@pytest.mark.slow
def test_resume_accepts_rounding_errors_and_rejects_changed_processing(tmp_path, monkeypatch):
    def distort_outputs(amount):
        monkeypatch.setattr(
            OutputScorer, "_match_level", lambda _, x: (x + amount * np.roll(x, 40)).reshape(-1, 1)
        )

    optenh.run(TINY_STUDY, tmp_path, debug=True)

    distort_outputs(1e-6)
    optenh.run(TINY_STUDY, tmp_path, debug=True)
    distort_outputs(0.1)
    with pytest.raises(optenh.InputError, match="trial 0 of se had si_sdr"):
        optenh.run(TINY_STUDY, tmp_path, debug=True)


@pytest.mark.parametrize(("scale", "expected"), [(3, 1e-3), (1e-4, 1e-7), (1e6, 1)])
def test_score_tolerance_follows_the_margin_within_bounds_set_by_the_scores(scale, expected):
    measure = replace(get_measure("si_sdr"), margin=0.1)

    assert compute_score_tolerance(measure, np.array([0, -scale])) == pytest.approx(expected)


@pytest.mark.parametrize("key", ["causal", "low_latency"])
@pytest.mark.parametrize("enhancer", ["mine.py:enhance", {"chain": ["se", "mine.py:enhance"]}])
def test_causal_study_with_an_external_stage_is_rejected_before_any_work(tmp_path, key, enhancer):
    study = TINY_STUDY | {"enhancer": enhancer, "search": SEARCH, key: True}

    with pytest.raises(optenh.InputError, match=f"{key} is true, but enhance .* cannot stream"):
        optenh.run(study, tmp_path, debug=True)

    assert not list(tmp_path.iterdir())
