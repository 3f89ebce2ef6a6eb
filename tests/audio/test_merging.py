"""Several files as the channels of one recording."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from optenh import InputError
from optenh.audio.merging import MergedAudioReader, order_channel_files
from tests.support import FS

SAMPLES = np.random.default_rng(0).uniform(-1, 1, (FS + 100, 3)).astype(np.float32)


def write_files(directory, signals, rates=(FS, FS)):
    paths = [directory / f"ch{index}.wav" for index in range(len(signals))]
    for path, signal, fs in zip(paths, signals, rates, strict=True):
        soundfile.write(path, signal, fs, "FLOAT")
    return paths


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("ch1 ch10 ch11 ch2", "ch1 ch2 ch10 ch11"),  # The C locale.
        ("ch10 ch11 ch1 ch2", "ch1 ch2 ch10 ch11"),  # en_US.
        ("ch3 ch1 ch10 ch2", "ch3 ch1 ch10 ch2"),
        ("ch10 ch2 ch1", "ch10 ch2 ch1"),
        ("a10 a2 b1", "a10 a2 b1"),
    ],
)
def test_only_a_wildcard_order_is_sorted_by_number(names, expected):
    paths = order_channel_files([Path(f"{name}.wav") for name in names.split()])

    assert [path.stem for path in paths] == expected.split()


def test_channels_are_selected_across_files_and_a_short_file_is_padded(tmp_path, caplog):
    paths = write_files(tmp_path, [SAMPLES[:, :2], SAMPLES[: FS - 10, 2]])
    expected = SAMPLES[:, [2, 0]]
    expected[FS - 10 :, 0] = 0

    with MergedAudioReader(paths, [2, 0]) as reader:
        np.testing.assert_array_equal(np.concatenate(list(reader.iterate_blocks())), expected)
        assert reader.get_channel_path(0) == paths[1]
    assert "ch1.wav is 110 samples shorter" in caplog.text


@pytest.mark.parametrize(
    ("length", "fs", "message"), [(FS // 2, FS, "lengths may differ"), (FS, 8000, "8000 Hz")]
)
def test_files_of_different_recordings_are_rejected(tmp_path, length, fs, message):
    paths = write_files(tmp_path, [SAMPLES[:, 0], SAMPLES[:length, 1]], rates=(FS, fs))

    with pytest.raises(InputError, match=message):
        MergedAudioReader(paths)
    with pytest.raises(InputError, match="twice"):
        MergedAudioReader([paths[0], paths[0]])
