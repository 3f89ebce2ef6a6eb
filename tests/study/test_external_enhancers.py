"""The user's functions and programs as enhancers."""

import sys
from importlib.metadata import EntryPoint, EntryPoints
from textwrap import dedent

import numpy as np
import psutil
import pytest

import optenh
from optenh.study.config import load_study_config
from optenh.study.preset import Preset
from tests.support import FS, ROOT, add_white_noise, load_speech, render_default_scenes

BASE_STUDY = {
    "objective": "si_sdr",
    "guards": "none",
    "report": "none",
    "tracking": "none",
    "scenes": {
        "array": {"mics": 1},
        "conditions": {"t60": 0.1, "distance": 0.3, "snr": 0},
        "tune": 2,
        "test": 4,
        "noise": "pink",
    },
}
SIGNAL = add_white_noise(load_speech(), 20) / 2
FAILING_ENHANCER_SOURCE = """
    import os, subprocess, numpy as np
    from sibling import DELAY_SAMPLES

    def smooth(signal, fs, failure, taps, gain):
        assert isinstance(taps, int)
        if failure == "raise": raise KeyError("my bug")
        if failure == "crash": os.abort()
        if failure == "hang": subprocess.run(["sleep", "987"])
        output = gain * np.convolve(np.pad(signal, (DELAY_SAMPLES, 0)), np.ones(taps))
        return output * {"silence": 0, "nan": np.nan}.get(failure, 1)
    """
FAILURE_REASONS = {
    "raise": "KeyError: 'my bug' (mine.py, line 7)",
    "crash": "crashed",
    "hang": "time limit",
    "silence": "silent",
    "nan": "NaN",
}


def write_source(path, source):
    path.write_text(dedent(source))
    return path


def create_failing_study(directory, **changes):
    """Write an enhancer whose parameter `failure` selects how it fails, and return its study."""
    write_source(directory / "sibling.py", "DELAY_SAMPLES = 500")
    source_path = write_source(directory / "mine.py", FAILING_ENHANCER_SOURCE)
    search = {
        "failure": {"choices": ["none", *FAILURE_REASONS], "default": "none"},
        "taps": {"low": 1, "high": 5, "step": 2, "default": 1},
        "gain": {"low": 0.01, "high": 100, "log": True, "default": 1},
    }
    enhancer = {"function": f"{source_path}:smooth"}
    return BASE_STUDY | {"enhancer": enhancer, "search": search} | changes


@pytest.mark.parametrize("delay", [-200, 0, 3000])
def test_output_delay_and_length_are_compensated(delay):
    def shift_signal(signal, fs):
        return np.pad(signal, (max(delay, 0), 777))[max(-delay, 0) :]

    output = optenh.enhance(SIGNAL, FS, shift_signal)

    np.testing.assert_array_equal(output[200:], SIGNAL[200:])


def test_chain_passes_channels_mics_and_params_to_each_stage():
    scene = render_default_scenes()[0]
    received = {}

    def pre_process(signal, fs, mics, gain):
        received["pre_process"] = (signal.shape, mics.shape)
        return gain * signal

    def post_process(signal, fs):
        received["post_process"] = (signal.ndim, fs)
        return signal

    chain = [
        {"function": pre_process, "channels": "all"},
        "mvdr",
        {"function": post_process, "sample_rate": 48_000},
    ]

    output = optenh.enhance(
        scene.mixture, FS, {"chain": chain}, scene.mics, params={"pre_process.gain": 2}
    )

    assert received == {"pre_process": (scene.mixture.shape, (8, 3)), "post_process": (1, 48_000)}
    expected = 2 * optenh.enhance(scene.mixture, FS, "mvdr", scene.mics)
    assert np.corrcoef(output, expected)[0, 1] > 0.999
    assert output.std() == pytest.approx(expected.std(), rel=0.01)


def test_command_receives_params_as_arguments_without_a_shell(tmp_path):
    script = write_source(
        tmp_path / "mine.py",
        """
        import shutil, sys
        assert sys.argv[3:] == ["a=0.00001:b=true", "3", "$(touch x); {n}"], sys.argv
        shutil.copy(*sys.argv[1:3])
        """,
    )
    command = [sys.executable, script, "{input}", "{output}", "a={a}:b={b}", "{n}", "{text}"]
    params = {"a": 1e-5, "b": True, "n": 3, "text": "$(touch x); {n}"}

    output = optenh.enhance(SIGNAL, FS, {"command": command}, params=params)

    np.testing.assert_allclose(output, SIGNAL, atol=2**-14)


def test_entry_point_is_usable_as_an_enhancer(monkeypatch, tmp_path):
    write_source(tmp_path / "acme_audio.py", "def halve(signal, fs): return signal / 2")
    monkeypatch.syspath_prepend(tmp_path)
    entry_points = EntryPoints([EntryPoint("acme", "acme_audio:halve", "optenh.enhancers")])
    monkeypatch.setattr("optenh.enhancers.config.python.entry_points", lambda group: entry_points)

    np.testing.assert_allclose(optenh.enhance(SIGNAL, FS, "acme"), SIGNAL / 2)


@pytest.mark.slow
def test_each_failure_mode_fails_only_its_trial(tmp_path):
    study = create_failing_study(tmp_path, trials=10, timeout=5, sampler="qmc")

    result = optenh.run(study, tmp_path, workers=1)

    assert set(result.trials.failure) == {"none", *FAILURE_REASONS}
    for _, trial in result.trials.iterrows():
        assert (trial.state == "failed") == (trial.failure in FAILURE_REASONS)
        assert FAILURE_REASONS.get(trial.failure, "") in trial.reason
    means = result.held_out.loc["si_sdr"]
    assert means.defaults == pytest.approx(means.unprocessed)
    command_lines = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    assert ["sleep", "987"] not in command_lines
    assert Preset.load(result.folder).enhance(SIGNAL, FS).shape == SIGNAL.shape


@pytest.mark.slow
def test_resume_rejects_modified_module_that_the_enhancer_imports(tmp_path):
    study = create_failing_study(tmp_path, trials=1)
    optenh.run(study, tmp_path, workers=1)
    write_source(tmp_path / "sibling.py", "DELAY_SAMPLES = 400")

    with pytest.raises(optenh.InputError, match=r"the checksum of code\.smooth changed"):
        optenh.run(study, tmp_path, workers=1)


@pytest.mark.slow
def test_load_does_not_run_the_enhancer_source(tmp_path):
    result = optenh.run(create_failing_study(tmp_path, trials=1), tmp_path, workers=1)
    write_source(tmp_path / "mine.py", "raise SystemError('it ran')")

    assert optenh.load(result.folder).params == result.params


@pytest.mark.slow
def test_failing_defaults_raise_input_error_with_the_original_exception(tmp_path):
    source = "def divide(signal, fs, amount): return 1 / (amount - 1)"
    enhancer = f"{write_source(tmp_path / 'mine.py', source)}:divide"
    search = {"amount": {"low": 0, "high": 2, "default": 1}}

    with pytest.raises(optenh.InputError, match=r"default parameters.*ZeroDivisionError.*line 1"):
        optenh.run(BASE_STUDY | {"enhancer": enhancer, "search": search}, tmp_path, workers=1)


@pytest.mark.parametrize(
    ("enhancer", "search", "message"),
    [
        ({"command": ["x", "{input}", "{output}", "{a}"]}, {}, "{a}.* under search"),
        ({"command": "x {input} {output}"}, {}, "command: .*shell"),
        ({"function": "a.py:f"}, {"a": {"low": 0, "high": 1}}, "search.a: .*default"),
        ({"chain": ["a.py:f", "a.py:g"]}, {"a": 1}, r"write it as f\.a"),
    ],
)
def test_incomplete_enhancer_declaration_is_rejected(enhancer, search, message):
    with pytest.raises(optenh.InputError, match=message):
        load_study_config({"enhancer": enhancer, "objective": "stoi", "search": search})


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("name", ["noisereduce", "ffmpeg-afftdn"])
def test_shipped_external_enhancer_study_is_tuned(name, reference_data, tmp_path):
    # These gains vary too much between talkers to be significant on the four bundled ones.
    speech_directory = reference_data / "corpus" / "speech72"
    overrides = ["tracking=none", "report=none", f"scenes.speech={speech_directory}"]
    overrides += ["trials=20", "scenes.tune=7"]

    result = optenh.run(ROOT / "studies" / f"{name}.yaml", tmp_path, overrides=overrides)

    assert result.verdict == "tuned"
