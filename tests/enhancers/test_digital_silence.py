"""Digital silence updates no estimator, in any stage or mode."""

import numpy as np
import pytest

import optenh
from optenh.enhancers import estimate_blind_features, segments
from optenh.enhancers.dsp.silence import find_muted_frames, find_silent_runs
from tests.support import FS, compute_energy_ratio_db, render_default_scenes

A_LAW_SILENCE = 8 / 32768  # A-law has no code for zero.
CAUSAL_MODES = [{"causal": True}, {"low_latency": True}]


def insert_silence(signal, index, length, value=0.0):
    silence = np.full((length, *signal.shape[1:]), value, signal.dtype)
    return np.concatenate([signal[:index], silence, signal[index:]])


def generate_noise(seconds, channel_count=1):
    return 0.03 * np.random.default_rng(0).standard_normal((seconds * FS, channel_count))


def test_silent_run_needs_every_channel_and_8_ms():
    signal = generate_noise(1, channel_count=2)
    signal[1000:1127] = 0  # One sample short of 8 ms.
    signal[2000:2128] = 0
    signal[3000:4000, 0] = 0
    signal[5000:6000] = 1  # Clipping.

    assert find_silent_runs(signal, FS, full_scale=1) == [slice(2000, 2128)]


@pytest.mark.parametrize("run", [slice(0, 128), slice(383, 897), slice(384, 896), slice(900, 2000)])
def test_frame_is_muted_if_it_overlaps_silence_by_8_ms(run):
    frame_starts = 256 * np.arange(9) - 256
    overlaps = np.minimum(frame_starts + 512, run.stop) - np.maximum(frame_starts, run.start)

    is_muted = find_muted_frames([run], FS, frame_count=9, frame_length=512, hop=256, padding=256)

    np.testing.assert_array_equal(is_muted, overlaps >= 128)


@pytest.mark.parametrize("name", ["se", "mvdr+se"])
@pytest.mark.parametrize(
    ("position", "length", "value"),
    [(0, FS // 10, 0), (0.5, 2 * FS, 0), (1, 5 * FS, 0), (0.3, 160, 0), (0.5, FS, A_LAW_SILENCE)],
    ids=["start", "middle", "end", "lost_packet", "a_law"],
)
def test_offline_output_is_independent_of_silence(name, position, length, value):
    scene = render_default_scenes()[0]
    mixture = scene.mixture / np.abs(scene.mixture).max()
    index = round(position * len(mixture))
    expected = insert_silence(optenh.enhance(mixture, FS, name, scene.mics), index, length)

    output = optenh.enhance(insert_silence(mixture, index, length, value), FS, name, scene.mics)

    np.testing.assert_array_equal(output, expected)


@pytest.mark.parametrize("position", [0, 0.5, 1])
def test_wpe_keeps_its_gain_with_silence(position):
    scene = render_default_scenes()[1]
    mixture = scene.mixture[:, ::4]
    index = round(position * len(mixture))
    silence = slice(index, index + 5 * FS)

    def compute_stoi_gain(output):
        scores = [optenh.score(x, FS, scene.reference, "stoi")["stoi"] for x in (output, mixture)]
        return scores[0] - scores[1]

    output = optenh.enhance(insert_silence(mixture, index, 5 * FS), FS, "wpe")

    assert not output[silence].any()
    expected_gain = compute_stoi_gain(optenh.enhance(mixture, FS, "wpe"))
    assert expected_gain > 0.02
    assert compute_stoi_gain(np.delete(output, silence)) == pytest.approx(expected_gain, rel=0.1)


@pytest.mark.parametrize("mode", CAUSAL_MODES, ids=["causal", "low_latency"])
@pytest.mark.parametrize("name", ["se", "mvdr+se"])
@pytest.mark.parametrize("index", [0, FS + 77], ids=["start", "middle"])
def test_causal_noise_suppression_resumes_at_once_after_silence(mode, name, index):
    noise = generate_noise(2, channel_count=8)
    mics = render_default_scenes()[0].mics
    length = FS // 2 + 31
    expected = optenh.enhance(noise, FS, name, mics, **mode)[index:]

    output = optenh.enhance(insert_silence(noise, index, length), FS, name, mics, **mode)

    assert abs(compute_energy_ratio_db(output[index + length :], expected)) < 1
    assert not output[index + 512 : index + length - 512].any()


@pytest.mark.parametrize("low_latency", [False, True])
def test_stream_with_silence_equals_causal_output(low_latency):
    scene = render_default_scenes()[0]
    mixture = insert_silence(insert_silence(scene.mixture[: 3 * FS // 2], FS, 3001), 0, 1234)
    mixture[20_000:20_130] = 0
    options = {"mics": scene.mics, "params": {"se.spatial_weight": 0.5}, "low_latency": low_latency}
    blocks = np.split(mixture, range(173, len(mixture), 173))

    output = np.concatenate(list(optenh.Stream(FS, **options).process_blocks(blocks)))

    np.testing.assert_array_equal(output, optenh.enhance(mixture, FS, causal=True, **options))


def test_stream_passes_no_silence_to_choose():
    minimum_powers = []
    stream = optenh.Stream(FS, "se", choose=lambda powers: minimum_powers.append(powers.min()))

    stream.process(insert_silence(insert_silence(generate_noise(2), FS, FS), 0, FS))

    # A band has at least 11 bins, each with a mean power of 256 times the variance.
    assert min(minimum_powers) > 0.1 * 11 * 256 * 0.03**2


@pytest.mark.parametrize("index", [0, FS])
def test_blind_features_are_independent_of_silence(index):
    mixture = render_default_scenes()[0].mixture

    features = estimate_blind_features(insert_silence(mixture, index, FS), FS)

    assert features == estimate_blind_features(mixture, FS)


def test_compressor_calibration_is_independent_of_silence():
    noise = generate_noise(1)
    expected = optenh.enhance(noise, FS, "compressor", audiogram="moderate")

    output = optenh.enhance(insert_silence(noise, FS, FS), FS, "compressor", audiogram="moderate")

    np.testing.assert_allclose(output[:FS], expected, atol=1e-6)


def test_estimates_persist_over_mute_longer_than_pre_roll(monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_S", 6)
    mixture = render_default_scenes()[0].mixture[:, 0]
    muted = insert_silence(mixture, 2 * FS, 16 * FS)  # It resumes during speech.
    expected = insert_silence(optenh.enhance(mixture, FS, "se"), 2 * FS, 16 * FS)

    np.testing.assert_array_equal(optenh.enhance(muted, FS, "se"), expected)


@pytest.mark.parametrize("name", ["wpe+mvdr+se", "se+compressor"])
def test_long_silent_input_yields_silent_output(name):
    options = {"audiogram": "mild"} if "compressor" in name else {}
    signal = np.zeros((35 * FS + 1, 2), np.float32)

    output = optenh.enhance(signal, FS, name, np.eye(2, 3) / 10, **options)

    np.testing.assert_array_equal(output, np.zeros(len(signal)))
