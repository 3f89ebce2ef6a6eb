"""`optenh enhance` and `adapt` on captures as a device stores them."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

import optenh
from optenh.config.yaml_io import dump_yaml, read_yaml
from optenh.enhancers.defaults import FORMER_DEFAULTS
from optenh.scenes.array_presets import ARRAY_PRESETS
from tests.support import COMMAND, FS, ROOT, assert_input_error, run_cli

MICS = ARRAY_PRESETS["respeaker-usb-4"].compute_positions()
MIC_SIGNALS, _ = soundfile.read(ROOT / "tests/data/presets-format-1/input.flac", dtype="float32")
OTHER_SIGNALS = np.random.default_rng(0).uniform(-0.5, 0.5, (len(MIC_SIGNALS), 2))
CAPTURE = np.column_stack([OTHER_SIGNALS[:, 0], MIC_SIGNALS, OTHER_SIGNALS[:, 1]]).astype("float32")
PARAMS = {"se.gain_floor_db": -8}
LOOK = {"azimuth": 30, "width": 60}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("capture.wav", CAPTURE, FS, "FLOAT")
    write_preset()


def write_preset(**changes):
    content = {
        "format": 2,
        "enhancer": "mvdr+se",
        "params": PARAMS,
        "mics": MICS.tolist(),
        "sample_rate": FS,
        "channels": [1, 2, 3, 4],
        "channel_count": 6,
    }
    Path("best.yaml").write_text(dump_yaml(content | changes))


def enhance_mics(enhancer="mvdr+se", params=PARAMS, signals=MIC_SIGNALS, mics=MICS, **options):
    return optenh.enhance(signals, FS, enhancer, mics, params, **options)


def assert_output_equals(expected, *arguments, command="enhance", run="best.yaml"):
    process = run_cli(command, run, *arguments, "-o", "out.wav")
    assert process.returncode == 0, process.stderr
    np.testing.assert_allclose(soundfile.read("out.wav")[0], expected, atol=1e-5)
    return process


@pytest.mark.parametrize("enhancer", ["mvdr+se", "se"])
def test_capture_and_raw_microphones_have_the_same_output(enhancer):
    write_preset(enhancer=enhancer)
    soundfile.write("raw.wav", MIC_SIGNALS, FS, "FLOAT")

    for name in ("capture.wav", "raw.wav"):
        assert_output_equals(enhance_mics(enhancer), name)


def test_channels_option_replaces_a_permuting_map():
    write_preset(channels=[1, 0, 3, 2], channel_count=None)
    soundfile.write("swapped.wav", MIC_SIGNALS[:, [1, 0, 3, 2]], FS, "FLOAT")

    assert_output_equals(enhance_mics(), "swapped.wav")
    assert_output_equals(enhance_mics(), "capture.wav", "--channels", "1,2,3,4")


def test_capture_of_another_device_is_rejected():
    soundfile.write("other.wav", CAPTURE[:, :5], FS)

    process = run_cli("enhance", "best.yaml", "other.wav", "-o", "out.wav")

    assert_input_error(process, "other.wav", "5 channels", "1,2,3,4 of 6")


def test_capture_without_a_channel_map_is_rejected_with_the_remedy():
    write_preset(channels=None, channel_count=None)

    process = run_cli("enhance", "best.yaml", "capture.wav", "-o", "out.wav")

    assert_input_error(process, "6 channels", "--channels", "--array")


def test_ogg_capture_error_suggests_the_microphones_channels():
    soundfile.write("capture.ogg", CAPTURE[: FS // 4], FS)

    process = run_cli("enhance", "best.yaml", "capture.ogg", "-o", "out.wav")

    # Vorbis stores FL FR FC LFE BL BR as FL FC FR BL BR LFE.
    assert_input_error(process, "--channels 2,1,5,3 if ffmpeg", "--channels 1,2,3,4 if sox")


def test_merge_takes_numbered_files_in_numeric_order(tmp_path):
    (tmp_path / "take").mkdir()
    for index, channel in enumerate(CAPTURE.T, start=7):
        soundfile.write(f"take/ch{index}.wav", channel, FS, "FLOAT")

    for inputs in (["take"], sorted(tmp_path.glob("take/*.wav"))):
        assert_output_equals(enhance_mics(), "--merge", *inputs)
    for _ in range(2):  # The first output is not a seventh channel.
        assert (
            run_cli("enhance", "best.yaml", "--merge", "take", "-o", "take/a.wav").returncode == 0
        )
    assert_input_error(run_cli("enhance", "best.yaml", "--merge", "take", "-o", "out"), ".wav")


@pytest.mark.parametrize("enhancer", ["mvdr+se", "wpe+mvdr+se"])
def test_stream_option_returns_the_causal_output_of_an_offline_result(enhancer):
    write_preset(enhancer=enhancer, params=PARAMS | {"mvdr.frame_ms": 64})

    blocks = optenh.Stream(FS, enhancer, MICS, PARAMS).process_blocks([MIC_SIGNALS])

    assert_output_equals(np.concatenate(list(blocks)), "capture.wav", "--stream")


def test_stream_option_calibrates_a_compressor_to_the_file():
    write_preset(enhancer="se+compressor", listener={"audiogram": "mild"})

    expected = enhance_mics("se+compressor", causal=True, audiogram="mild")

    assert_output_equals(expected, "capture.wav", "--stream")


def test_stream_option_rejects_a_function():
    write_preset(enhancer="mine.py:gate", params={})

    process = run_cli("enhance", "best.yaml", "capture.wav", "-o", "out.wav", "--stream")

    assert_input_error(process, "gate", "cannot stream")


@pytest.mark.slow
def test_raw_pcm_has_the_channels_of_a_capture():
    command = [*COMMAND, "enhance", "best.yaml", "-", "-o", "-", "--stream", "--pcm", "f32"]

    process = subprocess.run(command, input=CAPTURE.tobytes(), capture_output=True, check=True)

    output = np.frombuffer(process.stdout, "<f4")
    np.testing.assert_allclose(output, enhance_mics(causal=True), atol=1e-5)


@pytest.mark.parametrize(
    ("defaults", "expected_params"), [(None, {}), ({"se.mu": 1.2}, {"se.mu": 1.2})]
)
def test_defaults_option_uses_the_stored_defaults(defaults, expected_params):
    write_preset(defaults=defaults)

    assert_output_equals(enhance_mics(params=expected_params), "capture.wav", "--defaults")


def test_defaults_option_needs_the_defaults_of_external_parameters():
    write_preset(enhancer="mine.py:gate", params={"amount": 1})

    process = run_cli("enhance", "best.yaml", "capture.wav", "-o", "out.wav", "--defaults")

    assert_input_error(process, "no default for amount")


@pytest.mark.parametrize(
    ("arguments", "look"),
    [
        ([], LOOK),
        (["--look", "-100"], {"azimuth": -100, "width": 60}),
        (["--look", "200,20"], {"azimuth": 200, "width": 20}),
        (["--look", "none"], None),
    ],
)
def test_look_option_replaces_the_stored_look(arguments, look):
    write_preset(look=LOOK)

    assert_output_equals(enhance_mics(look=look), "capture.wav", *arguments)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--look", "left"], "--look"),
        (["--look", "0,0"], "width"),
        (["--array", "ears"], "two ears"),
        (["--enhancer", "se"], "former-defaults"),
        (["--defaults", "--condition", "far"], "remove one"),
    ],
)
def test_invalid_option_is_rejected(arguments, phrase):
    assert_input_error(
        run_cli("enhance", "best.yaml", "capture.wav", "-o", "a.wav", *arguments), phrase
    )


def test_former_defaults_are_applied_by_name():
    params = {name: value for name, value in FORMER_DEFAULTS.items() if name.startswith("mvdr.")}
    names = optenh.enhancers.build_enhancer("mvdr").parameters
    expected = enhance_mics("mvdr", {name: params[name] for name in names})
    arguments = ["capture.wav", "--enhancer", "mvdr"]

    assert_output_equals(expected, *arguments, "--array", "respeaker-usb-4", run="former-defaults")
    assert_input_error(run_cli("enhance", "former-defaults", *arguments, "-o", "a.wav"), "--array")


@pytest.mark.parametrize("arguments", [[], ["--stream"]])
def test_dead_microphone_is_reported_with_its_channel_in_the_file(arguments):
    soundfile.write("dead.wav", CAPTURE * [1, 1, 1, 0, 1, 1], FS)

    process = run_cli("enhance", "best.yaml", "dead.wav", "-o", "out.wav", "--json", *arguments)

    (entry,) = json.loads(process.stdout)
    assert [(fault["kind"], fault["channel"]) for fault in entry["faults"]] == [("dead", 3)]
    assert process.stderr.count("dead.wav: channel 3 is dead") == 1


@pytest.mark.slow
def test_study_keeps_its_channel_map_look_and_defaults():
    study = {
        "enhancer": "mvdr+se",
        "objective": "si_sdr",
        "guards": "none",
        "report": "none",
        "trials": 2,
        "tracking": "none",
        "independent_check": False,
        "look": LOOK,
        "search": {"se.gain_floor_db": {"default": -8}},
        "scenes": {"array": "respeaker-usb-4", "tune": 4, "test": 4},
    }
    result = optenh.run(study, debug=True)
    preset = read_yaml(result.folder / "best.yaml")
    adapted, choice = result.adapt(CAPTURE, FS)
    expected = enhance_mics(params=result.params, look=LOOK)

    assert (preset["channels"], preset["look"]) == ([1, 2, 3, 4], LOOK)
    np.testing.assert_array_equal(result.enhance(CAPTURE, FS), expected)
    np.testing.assert_array_equal(result.enhance(MIC_SIGNALS, FS), expected)
    np.testing.assert_array_equal(adapted, enhance_mics(params=choice.params, look=LOOK))
    np.testing.assert_array_equal(
        result.stream().process(CAPTURE), result.stream().process(MIC_SIGNALS)
    )
    assert_output_equals(adapted, "capture.wav", command="adapt", run=result.folder)
    assert_output_equals(enhance_mics(look=LOOK), "capture.wav", "--defaults", run=result.folder)
