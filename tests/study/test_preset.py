"""Loading a preset, and the streams that are created from it."""

import numpy as np
import pytest
import soundfile

import optenh
from optenh.results.enhance_files import enhance_files
from optenh.study.preset import Preset
from tests.support import FS, add_white_noise, load_speech

PARAMS = {"se.gain_floor_db": -8.0}


@pytest.fixture
def signal():
    return add_white_noise(load_speech()[:FS], 10) / 2


def test_study_file_is_rejected_with_the_expected_path(tmp_path):
    (tmp_path / "room.yaml").write_text("enhancer: se\nobjective: pesq\n")

    with pytest.raises(optenh.InputError, match=r"is a study file.*`optenh run`"):
        Preset.load(tmp_path / "room.yaml")


def test_causal_preset_with_a_named_chain_enhances_a_file(signal, tmp_path):
    preset = Preset(enhancer={"name": "front", "chain": ["se"]}, params=PARAMS, causal=True)
    soundfile.write(tmp_path / "in.wav", signal, FS, "DOUBLE")
    stream = optenh.Stream(FS, "se", params=PARAMS)
    expected = np.concatenate(list(stream.process_blocks([signal])))

    enhance_files(preset, [tmp_path / "in.wav"], tmp_path / "out.wav")

    output, _ = soundfile.read(tmp_path / "out.wav")
    np.testing.assert_allclose(output, expected, atol=1e-6)


def test_stream_of_an_offline_preset_omits_look_ahead_parameters():
    preset = Preset(enhancer="se", params=PARAMS | {"se.lookahead": 0.5})

    stream = preset.create_stream(FS)

    assert stream.params == optenh.Stream(FS, "se", params=PARAMS).params


def test_stream_applies_selected_params_without_look_ahead_parameters(signal):
    stream = Preset(enhancer="se").create_stream(FS, lambda *_: PARAMS | {"se.lookahead": 0.5})

    stream.process(signal)

    assert stream.params == optenh.Stream(FS, "se", params=PARAMS).params


def test_stream_logs_the_warning_of_the_verdict_once(caplog):
    preset = Preset(enhancer="se", warning="It loses 3 dB in this test.")

    for _ in range(2):
        preset.create_stream(FS)

    assert caplog.text.count("It loses 3 dB in this test.") == 1
