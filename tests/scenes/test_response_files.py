"""Importing measured RIRs, which these tests synthesise."""

import h5py
import numpy as np
import pytest
import scipy.io
import soundfile

from optenh import InputError
from optenh.scenes.response_files import list_responses, load_response, remove_noise_floor
from tests.support import FS


def create_rir(channel_count=2, seed=0):
    """Return a short RIR with a peak of 1 at its first sample, shape (channels, samples)."""
    rir = np.random.default_rng(seed).uniform(-0.1, 0.1, (channel_count, 800))
    rir[:, 0] = 1
    return rir


def create_decay(t60_s, duration_s):
    time_s = np.arange(round(duration_s * FS)) / FS
    return np.random.default_rng(0).standard_normal((2, len(time_s))) * 10 ** (-3 * time_s / t60_s)


def load_responses(directory, mic_count=2):
    return [load_response(source, FS, mic_count) for source in list_responses(directory)]


def write_sofa_file(path, rirs, **variables):
    with h5py.File(path, "w") as file:
        file.update({"Data.IR": rirs, "Data.SamplingRate": [FS]} | variables)


@pytest.mark.parametrize(
    "variables",
    [
        {"impulse_response": create_rir().T, "fs": FS},
        {"measured": create_rir(), "info": {"Fs": float(FS), "room": "hall"}},
        {"data": {"IR": create_rir().T, "time": np.arange(800.0), "sample_rate": FS}},
    ],
)
def test_mat_file_is_read(tmp_path, variables):
    scipy.io.savemat(tmp_path / "a.mat", variables)

    np.testing.assert_allclose(load_responses(tmp_path), [create_rir()], atol=1e-6)


def test_mat_file_of_version_7_3_is_read(tmp_path):
    with h5py.File(tmp_path / "a.MAT", "w", userblock_size=512) as file:
        file.update({"measured": create_rir(), "info/fs": [[FS]], "notes": np.ones(300, "u2")})
        file["notes"].attrs["MATLAB_class"] = np.bytes_("char")

    np.testing.assert_allclose(load_responses(tmp_path), [create_rir()], atol=1e-6)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"rir": create_rir()}, "0 sample rates"),
        ({"a": create_rir(), "b": create_rir(), "fs": FS}, "2 arrays"),
        ({"rir": np.ones((2, 3, 800)), "fs": FS}, "its own file"),
    ],
)
def test_ambiguous_mat_file_is_rejected(tmp_path, variables, message):
    scipy.io.savemat(tmp_path / "a.mat", variables)

    with pytest.raises(InputError, match=message):
        load_responses(tmp_path)


@pytest.mark.parametrize("name", ["a.mat", "a.sofa"])
def test_corrupt_file_is_rejected(tmp_path, name):
    (tmp_path / name).write_text("no response")

    with pytest.raises(InputError, match=name):
        load_responses(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        [f"office_ch{channel}.wav" for channel in range(1, 12)],
        ["Mic 0/a.wav", "Mic 1/a.wav"],
        ["office-L.wav", "office-R.wav"],
        ["air_binaural_booth_1_0_1.wav", "air_binaural_booth_0_0_1.wav"],
    ],
)
def test_single_channel_files_are_joined_in_channel_order(tmp_path, names):
    expected = create_rir(len(names))
    for name, channel in zip(names, expected, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, channel, FS, "FLOAT")

    np.testing.assert_allclose(load_responses(tmp_path, len(names)), [expected], atol=1e-6)


def test_multichannel_files_are_not_joined(tmp_path):
    for name in ("left.wav", "right.wav"):
        soundfile.write(tmp_path / name, create_rir().T, FS, "FLOAT")

    assert len(load_responses(tmp_path)) == 2


@pytest.mark.parametrize("emitter_axis", [1, 2], ids=["FIRE", "FIR-E"])
def test_each_sofa_emitter_is_a_response(tmp_path, emitter_axis):
    expected = [create_rir(seed=seed) for seed in range(3)]
    write_sofa_file(tmp_path / "a.sofa", np.stack(expected, emitter_axis)[None])

    np.testing.assert_allclose(load_responses(tmp_path), expected, atol=1e-6)


def test_sofa_delays_are_applied(tmp_path):
    write_sofa_file(tmp_path / "a.sofa", create_rir()[None], **{"Data.Delay": [[100, 107]]})

    assert load_responses(tmp_path)[0].argmax(axis=1).tolist() == [0, 7]


def test_sofa_angle_allows_for_listener_view_and_emitters(tmp_path):
    write_sofa_file(
        tmp_path / "a.sofa",
        np.ones((2, 2, 2, 800)),
        ListenerPosition=[[1, 1, 0]],
        ListenerView=[[1, 0, 0], [0, 1, 0]],
        SourcePosition=[[1, 1, 0]],
        EmitterPosition=[[[2], [0], [0]], [[-2], [2], [0]]],
    )

    assert [source.off_axis_deg for source in list_responses(tmp_path)] == [0, 135, 90, 45]


def test_spherical_harmonics_are_rejected(tmp_path):
    write_sofa_file(tmp_path / "a.sofa", create_rir(4)[None], ReceiverPosition=np.zeros((4, 3)))
    with h5py.File(tmp_path / "a.sofa", "a") as file:
        file["ReceiverPosition"].attrs["Type"] = np.bytes_("Spherical Harmonics")

    with pytest.raises(InputError, match="spherical harmonics"):
        list_responses(tmp_path)


@pytest.mark.parametrize(
    ("t60_s", "floor_db", "padding_s"), [(0.3, -30, 0), (0.6, -50, 0), (1.5, -25, 0), (0.5, -40, 2)]
)
def test_response_is_cut_where_decay_meets_noise_floor(t60_s, floor_db, padding_s):
    decay = create_decay(t60_s, duration_s=2)
    rir = decay + 10 ** (floor_db / 20) * np.random.default_rng(1).standard_normal(decay.shape)

    truncated = remove_noise_floor(np.pad(rir, ((0, 0), (0, padding_s * FS))), FS)

    assert truncated.shape[1] / FS == pytest.approx(t60_s * -floor_db / 60, abs=0.03)
    np.testing.assert_array_equal(truncated[:, :-160], rir[:, : truncated.shape[1] - 160])


@pytest.mark.parametrize(("t60_s", "duration_s"), [(0.3, 1), (1, 0.4), (3, 1)])
def test_response_without_noise_floor_is_not_cut(t60_s, duration_s):
    rir = create_decay(t60_s, duration_s)

    np.testing.assert_array_equal(remove_noise_floor(rir, FS), rir)


def test_late_echo_is_not_cut():
    rir = np.zeros((1, FS))
    rir[0, [0, FS // 2]] = [1, 0.3]

    np.testing.assert_array_equal(remove_noise_floor(rir, FS), rir)
