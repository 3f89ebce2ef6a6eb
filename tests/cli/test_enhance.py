import numpy as np
import pytest
import soundfile

from optenh import InputError
from optenh.results.enhance_files import enhance_files
from optenh.study.preset import Preset
from tests.support import FS, add_white_noise, assert_input_error, load_speech, run_cli

RECORDING = np.column_stack([add_white_noise(load_speech(), 10, seed) for seed in range(3)])


@pytest.fixture
def input_directory(tmp_path):
    (tmp_path / "in" / "day").mkdir(parents=True)
    for name in ("a.wav", "day/a.wav", "b.aiff"):
        soundfile.write(tmp_path / "in" / name, RECORDING, FS)
    return tmp_path / "in"


@pytest.mark.parametrize("name", ["", "best.yaml"])
def test_enhance_command_equals_result_enhance(completed_study, input_directory, name):
    process = run_cli(
        "enhance",
        completed_study.folder / name,
        input_directory / "a.wav",
        "-o",
        input_directory / "out.wav",
    )

    assert process.returncode == 0
    expected = completed_study.enhance(*soundfile.read(input_directory / "a.wav"))
    np.testing.assert_allclose(soundfile.read(input_directory / "out.wav")[0], expected, atol=1e-6)


def test_directory_layout_is_preserved_and_outputs_are_not_read_as_inputs(
    completed_study, input_directory
):
    for _ in range(2):
        enhance_files(
            Preset.load(completed_study.folder), [input_directory], input_directory / "out"
        )

    output_names = {
        path.relative_to(input_directory / "out").as_posix()
        for path in input_directory.glob("out/**/[!.]*.*")
    }
    assert output_names == {"a.wav", "day/a.wav", "b.aiff.wav"}


def test_wrong_channel_count_is_rejected_before_any_output(completed_study, input_directory):
    soundfile.write(input_directory / "z.wav", load_speech(), FS)

    process = run_cli(
        "enhance", completed_study.folder, input_directory, "-o", input_directory.parent / "out"
    )

    assert_input_error(process, "z.wav", "3 microphones but the audio has 1 channel")
    assert not (input_directory.parent / "out").exists()


@pytest.mark.parametrize(
    ("inputs", "output", "cause"),
    [
        (["a.wav"], "a.wav", "overwrite the input"),
        (["."], ".", "overwrite the input"),
        (["a.wav", "day/a.wav"], "out", "would both be written"),
        (["a.wav", "b.aiff"], "out.wav", "directory"),
        (["a.wav"], "out.mp3", r"\.wav or \.flac"),
        (["gone.wav"], "out.wav", "gone\\.wav"),
    ],
)
def test_conflicting_or_invalid_paths_are_rejected(input_directory, inputs, output, cause):
    with pytest.raises(InputError, match=cause):
        enhance_files(
            Preset(enhancer="se"),
            [input_directory / name for name in inputs],
            input_directory / output,
        )


def test_flac_output_is_attenuated_to_avoid_clipping(tmp_path, caplog):
    soundfile.write(tmp_path / "loud.wav", 8 * load_speech(), FS, "FLOAT")
    preset = Preset(enhancer="se")

    enhance_files(preset, [tmp_path / "loud.wav"], tmp_path / "out.flac")

    expected = preset.enhance(load_speech(), FS)
    output, _ = soundfile.read(tmp_path / "out.flac")
    np.testing.assert_allclose(output, expected / abs(expected).max(), atol=1e-4)
    assert "clip" in caplog.text


@pytest.fixture
def array_preset_path(tmp_path):
    path = tmp_path / "best.yaml"
    path.write_text(
        "{enhancer: mvdr, sample_rate: 16000, mics: [[0, 0, 0], [0.05, 0, 0], [0.1, 0, 0]]}"
    )
    return path


def test_channels_option_selects_and_orders_channels(array_preset_path, tmp_path):
    recording = RECORDING[: 2 * FS].astype(np.float32)
    device_recording = np.column_stack([np.ones(len(recording)), recording[:, [2, 0, 1]]])
    soundfile.write(tmp_path / "in.wav", device_recording, FS, "FLOAT")

    process = run_cli(
        "enhance", array_preset_path, "in.wav", "-o", "out.wav", "--channels=2,3,1", cwd=tmp_path
    )

    assert process.returncode == 0, process.stderr
    expected = Preset.load(array_preset_path).enhance(recording, FS)
    np.testing.assert_allclose(soundfile.read(tmp_path / "out.wav")[0], expected, atol=1e-6)


def test_multichannel_ogg_needs_channels_option_for_array(array_preset_path, tmp_path):
    soundfile.write(tmp_path / "in.ogg", RECORDING[: 2 * FS], FS)
    arguments = ["enhance", array_preset_path, tmp_path / "in.ogg", "-o", tmp_path / "out.wav"]

    assert_input_error(run_cli(*arguments), "in.ogg", "--channels")
    for invalid_value in ("0,1,3", "0,1,-1", "0-2", ""):
        assert_input_error(run_cli(*arguments, f"--channels={invalid_value}"), "channel")
    assert run_cli(*arguments, "--channels=0,1,2").returncode == 0


def test_sample_rate_warning_is_not_printed_before_input_error(array_preset_path, tmp_path):
    soundfile.write(tmp_path / "a.wav", RECORDING, 12_000)
    soundfile.write(tmp_path / "b.wav", RECORDING[:, 0], FS)

    process = run_cli("enhance", array_preset_path, "a.wav", "b.wav", "-o", "out", cwd=tmp_path)

    assert_input_error(process, "b.wav")
