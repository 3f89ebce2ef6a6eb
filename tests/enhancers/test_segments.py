"""Long recordings, which are enhanced in segments."""

import numpy as np
import pytest

import optenh
from optenh.enhancers import ProcessingMode, build_enhancer, segments
from optenh.hearing import Listener
from tests.support import FS, compute_energy_ratio_db, render_default_scenes


def test_segmented_output_approximates_unsegmented_output(monkeypatch):
    mixture = np.concatenate([render_default_scenes()[0].mixture] * 5)
    unsegmented = optenh.enhance(mixture, FS, "se")
    monkeypatch.setattr(segments, "SEGMENT_S", 6)

    segmented = optenh.enhance(mixture, FS, "se")

    # The lower bound shows that the recording was in fact segmented.
    assert -200 < compute_energy_ratio_db(segmented - unsegmented, unsegmented) < -20


@pytest.mark.parametrize("sample_count", [34 * FS + 1, 60 * FS, 64 * FS, 64 * FS + 1, 97 * FS - 1])
def test_windows_cover_every_sample_once_and_have_enough_audio(sample_count):
    signal = np.random.default_rng(0).standard_normal((sample_count, 1))
    signal[40 * FS + 5 : 47 * FS] = 0
    window_lengths = []

    def record_window(window, block_times_s):
        window_lengths.append(len(window))
        return window[:, 0]

    blocks = segments.enhance_segments(
        record_window, lambda start, end: signal[start:end], sample_count, FS
    )

    np.testing.assert_array_equal(np.concatenate(list(blocks)), signal[:, 0])
    assert 11 * FS < min(window_lengths) <= max(window_lengths) <= 38 * FS


def test_pre_roll_does_not_count_digital_silence():
    signal = np.random.default_rng(0).standard_normal((50 * FS, 1))
    signal[27 * FS + 9 : 30 * FS - 9] = 0
    windows = []

    def record_window(window, block_times_s):
        windows.append(window)
        return window[:, 0]

    list(
        segments.enhance_segments(record_window, lambda start, end: signal[start:end], 50 * FS, FS)
    )

    np.testing.assert_array_equal(windows[1], signal[23 * FS :])


@pytest.mark.parametrize(
    "options",
    [{}, {"full_scale": 100}, {"binaural": True}],
    ids=["level", "full_scale", "binaural"],
)
def test_compressor_has_one_calibration_for_all_windows(monkeypatch, options):
    monkeypatch.setattr(segments, "SEGMENT_S", 2)
    signal = 0.01 * np.random.default_rng(0).standard_normal((12 * FS, 2))
    signal[9 * FS : 10 * FS] *= 30
    listener = Listener(audiogram="moderate", full_scale=options.get("full_scale"))
    mode = ProcessingMode(binaural="binaural" in options, listener=listener)
    enhancer = build_enhancer("compressor", mode)
    expected = enhancer.prepare(signal, FS, None)(enhancer.resolve_params({}))

    output = optenh.enhance(signal, FS, "compressor", audiogram="moderate", **options)

    np.testing.assert_allclose(output, expected, atol=1e-5 * np.abs(expected).max())


def test_steady_noise_gets_one_gain_before_and_after_loud_window():
    fs = 8_000
    signal = 0.003 * np.random.default_rng(0).standard_normal(70 * fs)
    signal[38 * fs : 50 * fs] *= 30

    output = optenh.enhance(signal, fs, "se+compressor", audiogram="moderate")

    excerpts = [slice(start_s * fs, (start_s + 4) * fs) for start_s in (20, 32, 65)]
    gains_db = [compute_energy_ratio_db(output[excerpt], signal[excerpt]) for excerpt in excerpts]
    assert np.ptp(gains_db) < 1


@pytest.mark.parametrize("name", ["se", "se+compressor"])
def test_long_causal_output_equals_unsegmented_output(monkeypatch, name):
    mixture = np.resize(render_default_scenes()[0].mixture[:, 0], 6 * FS + 5)
    options = {"audiogram": "mild"} if "compressor" in name else {}
    expected = optenh.enhance(mixture, FS, name, causal=True, **options)
    monkeypatch.setattr(segments, "SEGMENT_S", 1)

    output = optenh.enhance(mixture, FS, name, causal=True, **options)

    np.testing.assert_allclose(output, expected, atol=1e-5 * np.abs(expected).max())
