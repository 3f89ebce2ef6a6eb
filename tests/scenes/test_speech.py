"""Speech directories, and the check of their bandwidth."""

import pytest
import soundfile

from optenh import InputError
from optenh.audio import resample
from tests.support import FS, load_speech, sample_splits


def write_speech(directory, names, samples, fs=FS):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / name, samples, fs)


def list_bandwidth_warnings(**scene_config):
    return [warning for warning in sample_splits(**scene_config).warnings if "bandwidth" in warning]


def test_talker_in_several_sessions_is_in_one_split(tmp_path):
    names = [f"session{session}/{talker}/1.wav" for session in "12" for talker in "abcd"]
    write_speech(tmp_path, names, load_speech())

    splits = sample_splits(speech=str(tmp_path))

    tune_talkers = {spec.speech.name.split("/")[1] for spec in splits.tune}
    test_talkers = {spec.speech.name.split("/")[1] for spec in splits.test}
    assert sorted([*tune_talkers, *test_talkers]) == list("abcd")


def test_directory_without_audio_is_rejected(tmp_path):
    with pytest.raises(InputError, match="audio of 0 talkers"):
        sample_splits(speech=str(tmp_path))


def test_bundled_speech_covers_default_sample_rate():
    assert list_bandwidth_warnings() == []


def test_speech_below_study_sample_rate_is_reported():
    (warning,) = list_bandwidth_warnings(sample_rate=48_000)

    assert "about 8 kHz" in warning
    assert "covers 24 kHz" in warning


@pytest.mark.parametrize("file_fs", [8000, FS], ids=["native", "upsampled"])
def test_telephone_speech_is_reported(tmp_path, file_fs):
    samples = resample(resample(load_speech() / 2, FS, 8000), 8000, file_fs)
    write_speech(tmp_path, ["a/1.wav", "b/1.wav"], samples, file_fs)

    (warning,) = list_bandwidth_warnings(speech=str(tmp_path))

    assert "about 4 kHz" in warning
