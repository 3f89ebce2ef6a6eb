"""Array presets, and channel maps in a study's scenes."""

import json
import re

import numpy as np
import pytest
import soundfile

import optenh
from optenh.audio.channel_map import ChannelMap
from optenh.config.yaml_io import validate_config
from optenh.scenes.array_presets import ARRAY_PRESETS
from optenh.scenes.config import ArrayConfig, SceneConfig
from optenh.study.config import load_study_config
from tests.support import (
    FS,
    ROOT,
    add_white_noise,
    assert_input_error,
    load_speech,
    run_cli,
    sample_splits,
)

USB_POSITIONS_M = [[-0.032, 0, 0], [0, -0.032, 0], [0.032, 0, 0], [0, 0.032, 0]]


@pytest.mark.parametrize(
    ("array", "channel_map"),
    [
        ("respeaker-usb-4", ChannelMap((1, 2, 3, 4), 6)),
        ("ReSpeaker_USB_4", ChannelMap((1, 2, 3, 4), 6)),
        ({"preset": "respeaker-usb-4", "channels": [5, 4, 3, 2]}, ChannelMap((5, 4, 3, 2))),
        ({"shape": "respeaker-usb-4", "channels": [0, 1, 2, 3]}, ChannelMap((0, 1, 2, 3))),
        ({"positions": USB_POSITIONS_M, "channels": [1, 2, 3, 4]}, ChannelMap((1, 2, 3, 4))),
    ],
)
def test_array_has_positions_and_channel_map_after_saving(array, channel_map):
    study = load_study_config({"enhancer": "se", "objective": "stoi", "scenes": {"array": array}})

    scenes = load_study_config(study.to_dict()).scenes

    assert scenes.mics.tolist() == USB_POSITIONS_M
    assert scenes.channel_map == channel_map


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ("respeaker-usb", "did you mean 'respeaker-usb-4'"),
        ({"preset": "kinect", "mics": 2}, "fixed geometry"),
        ({"mics": 3, "channels": [1, 2]}, "channels: .* each of the 3 microphones"),
        ({"mics": 2, "channels": [1, 1]}, "channels: .*distinct"),
        ({"mics": 2, "channels": [-1, 0]}, "channels.0: .*greater than or equal to 0"),
    ],
)
def test_invalid_array_is_rejected(array, message):
    with pytest.raises(optenh.InputError, match=message):
        validate_config(ArrayConfig, array)


@pytest.mark.parametrize(
    ("channel_map", "channel_count", "expected"),
    [
        (ChannelMap((1, 2, 3, 4), 6), 6, [1, 2, 3, 4]),
        (ChannelMap((1, 2, 3, 4), 6), 4, None),
        (ChannelMap((1, 2, 3, 4), 6), 8, None),
        (ChannelMap((1, 2, 3, 4)), 8, [1, 2, 3, 4]),
        (ChannelMap((1, 0)), 2, [1, 0]),
        (ChannelMap(), 2, None),
    ],
)
def test_channel_map_applies_only_to_a_capture(channel_map, channel_count, expected):
    assert channel_map.get_indices(channel_count) == expected


def test_list_arrays_agrees_with_the_manual():
    arrays = json.loads(run_cli("list", "arrays", "--json").stdout)
    manual = (ROOT / "docs" / "devices.md").read_text().replace("−", "-")
    table = run_cli("list", "arrays").stdout

    assert [array["name"] for array in arrays] == list(ARRAY_PRESETS)
    assert re.search(r"respeaker-xvf3800 +4 +2,3,4,5 of 6 +\(33,-33\) \(33,33\)", table)
    for array in arrays:
        row = next(line for line in manual.splitlines() if line.startswith(f"| `{array['name']}`"))
        positions_mm = np.array(re.findall(r"\((\S+), (\S+)\)", row), float)
        channels = array["channels"]
        np.testing.assert_allclose(np.array(array["positions"])[:, :2] * 1000, positions_mm)
        assert (
            f"| All {len(channels)} |" in row
            if len(channels) == array["channel_count"]
            else f"| {channels[0]} to {channels[-1]}, of {array['channel_count']} |" in row
        )


def test_init_starts_from_a_preset(tmp_path):
    assert run_cli("init", "--array", "Kinect", cwd=tmp_path).returncode == 0

    assert load_study_config(tmp_path / "study.yaml").scenes.array.preset == "kinect"
    assert_input_error(run_cli("init", "b.yaml", "--array", "kinekt", cwd=tmp_path), "kinect")
    assert not (tmp_path / "b.yaml").exists()


def write_device_audio(directory, name, signals):
    """Write `signals` as a capture in `capture/`, and unchanged in `raw/`."""
    channel_map = SceneConfig(array="respeaker-usb-4").channel_map
    for kind, samples in {
        "capture": channel_map.arrange_as_capture(signals),
        "raw": signals,
    }.items():
        (directory / kind / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / kind / name, samples, FS, "FLOAT")


def test_recordings_of_a_capture_equal_those_of_its_microphones(tmp_path):
    for index in range(6):
        speech = load_speech("nsh", index % 4)[: 2 * FS]
        signals = np.column_stack([add_white_noise(speech, 10, index + seed) for seed in range(4)])
        write_device_audio(tmp_path, f"{index}.wav", signals)
    rows = [f"{index}.wav,{'tune' if index < 2 else 'test'}" for index in range(6)]
    mixtures = []
    for kind in ("capture", "raw"):
        (tmp_path / kind / "list.csv").write_text("\n".join(["file,split", *rows]))
        splits = sample_splits(recordings=tmp_path / kind / "list.csv", array="respeaker-usb-4")
        mixtures.append(splits.tune[0].render_audio().mixture)

    assert mixtures[0].shape[1] == 4
    np.testing.assert_array_equal(*mixtures)


def test_responses_of_a_capture_equal_those_of_its_microphones(tmp_path):
    rng = np.random.default_rng(0)
    decay = np.exp(-np.arange(2000) / 200)[:, None]
    for room in ("room1", "room2"):
        write_device_audio(tmp_path, f"{room}/a.wav", rng.standard_normal((2000, 4)) * decay / 5)

    rirs = [
        sample_splits(responses=tmp_path / kind, array="respeaker-usb-4").tune[0].rir.samples
        for kind in ("capture", "raw")
    ]

    assert len(rirs[0]) == 4
    np.testing.assert_array_equal(*rirs)


def test_channels_of_a_shape_give_its_microphone_count():
    short_form = {"shape": "circle", "diameter": 0.064, "channels": [1, 2, 3, 4]}

    config = SceneConfig.model_validate({"array": short_form})

    assert config == SceneConfig.model_validate({"array": short_form | {"mics": 4}})
