import numpy as np
import pytest
from scipy.signal import ShortTimeFFT, get_window

import optenh
from optenh.enhancers import ProcessingMode, build_enhancer
from optenh.enhancers.defaults import FORMER_DEFAULTS
from optenh.enhancers.linear_prediction import kernels
from tests.support import (
    FS,
    add_white_noise,
    compute_energy_ratio_db,
    load_speech,
    render_default_scenes,
)

FORMER_WPE_DEFAULTS = {
    name: value for name, value in FORMER_DEFAULTS.items() if name.startswith("wpe.")
}


def add_recursive_echo(dry, delay=1024):
    """Return `dry` with an echo of gain 0.6 that repeats every `delay` samples."""
    reverberant = dry.copy()
    for start in range(delay, len(dry), delay):
        block = reverberant[start : start + delay]
        block += 0.6 * reverberant[start - delay :][: len(block)]
    return reverberant


def load_dry_speech():
    return add_white_noise(np.concatenate([load_speech(index=0), load_speech(index=1)]), 40)


def compute_stoi(signal, reference):
    return optenh.score(signal, FS, reference, "stoi")["stoi"]


@pytest.mark.parametrize(
    ("channel_count", "delay_frames", "tap_count"), [(1, 1, 1), (3, 3, 12), (6, 2, 4)]
)
def test_kernels_solve_weighted_least_squares(channel_count, delay_frames, tap_count):
    rng = np.random.default_rng(0)
    spectrum = rng.standard_normal((300, channel_count, 16), np.float32).view(np.complex64)
    weights = rng.random((300, 8), np.float32)
    lags = kernels.create_lags(delay_frames, tap_count)
    start = lags[0]
    x = kernels.allocate_vectors(channel_count, start + 300, 2)
    z = kernels.allocate_vectors(channel_count, 300, 2)
    covariance = kernels.allocate_vectors(*[len(lags) * channel_count] * 2, 2)
    residual = np.empty_like(spectrum)

    kernels.gather_bins(spectrum, 0, x, start)
    kernels.accumulate_covariance(x, start, weights[:7], lags, covariance)
    kernels.accumulate_covariance(x, start + 7, weights[7:], lags, covariance)
    loadings = kernels.compute_loadings(0, tap_count, channel_count)
    filters = kernels.solve_filters(covariance, channel_count, loadings)
    kernels.subtract_prediction(x, start, lags, filters, z)
    kernels.scatter_bins(z, 0, residual)

    for index in range(8):
        targets = spectrum[..., index]
        predictors = np.hstack([np.pad(targets, [(lag, 0), (0, 0)])[:300] for lag in lags[:-1]])
        roots = np.sqrt(weights[:, index, None])
        expected = targets - predictors @ np.linalg.lstsq(roots * predictors, roots * targets)[0]
        np.testing.assert_allclose(residual[..., index], expected, atol=2e-4)


@pytest.mark.slow
def test_wpe_pesq_matches_nara_wpe_with_same_stft():
    from nara_wpe.wpe import wpe_v8

    transform = ShortTimeFFT(np.sqrt(get_window("hann", 512)), hop=128, fs=FS)
    differences = []
    for scene in render_default_scenes():
        mixture = scene.mixture[:, ::2].astype(float)
        spectrum = transform.stft(mixture.T).transpose(1, 0, 2)
        nara_spectrum = wpe_v8(spectrum, taps=10, delay=3, iterations=3)
        nara_output = transform.istft(nara_spectrum[:, 0], k1=len(mixture))

        output = optenh.enhance(mixture, FS, "wpe", params=FORMER_WPE_DEFAULTS)

        pesq = optenh.score(output, FS, scene.reference, "pesq")["pesq"]
        differences.append(pesq - optenh.score(nara_output, FS, scene.reference, "pesq")["pesq"])

    assert abs(np.mean(differences)) < 0.02


@pytest.mark.parametrize("frame_ms", [32, 64])
def test_wpe_attenuates_recursive_echo_by_10_db(frame_ms):
    dry = load_dry_speech()
    reverberant = add_recursive_echo(dry)

    output = optenh.enhance(
        reverberant, FS, "wpe", params={"wpe.frame_ms": frame_ms, "wpe.delay_ms": 56}
    )

    input_error_db = compute_energy_ratio_db(reverberant - dry, dry)
    assert compute_energy_ratio_db(output - dry, dry) < input_error_db - 10


def test_savings_of_defaults_keep_most_of_stoi_gain():
    scene = render_default_scenes()[1]
    exact_params = {"wpe.high_band_ratio": 1, "wpe.initial_channel_ratio": 1}
    input_stoi = compute_stoi(scene.mixture[:, 0], scene.reference)

    output = optenh.enhance(scene.mixture, FS, "wpe")

    exact_output = optenh.enhance(scene.mixture, FS, "wpe", params=exact_params)
    exact_gain = compute_stoi(exact_output, scene.reference) - input_stoi
    assert compute_stoi(output, scene.reference) - input_stoi > 0.8 * exact_gain > 0.02


def test_causal_wpe_attenuates_recursive_echo_without_latency():
    dry = load_dry_speech()
    reverberant = add_recursive_echo(dry)
    stream = optenh.Stream(FS, "wpe", params={"wpe.delay_ms": 64, "wpe.loading": 3})

    output = stream.process(reverberant)

    assert stream.latency == 0
    late = slice(3 * FS, None)
    input_error_db = compute_energy_ratio_db((reverberant - dry)[late], dry[late])
    assert compute_energy_ratio_db((output - dry)[late], dry[late]) < input_error_db - 10


@pytest.mark.slow
def test_causal_wpe_gains_as_much_stoi_as_nara_online_wpe():
    from nara_wpe.wpe import OnlineWPE

    transform = ShortTimeFFT(np.sqrt(get_window("hann", 1024)), hop=256, fs=FS)
    scene = render_default_scenes()[1]
    mixture = scene.mixture[:, ::4].astype(float)
    # OnlineWPE counts its delay from the frame before the current one.
    online_wpe = OnlineWPE(taps=6, delay=1, alpha=0.9999, channel=2, frequency_bins=513)
    frames = [online_wpe.step_frame(frame) for frame in transform.stft(mixture.T).T]
    nara_output = transform.istft(np.array(frames)[..., 0].T, k1=len(mixture))

    output = optenh.enhance(mixture, FS, "wpe", causal=True)

    stoi = compute_stoi(output, scene.reference)
    assert stoi > compute_stoi(mixture[:, 0], scene.reference) + 0.01
    assert stoi > compute_stoi(nara_output, scene.reference) - 0.005


@pytest.mark.parametrize("gain", [1e-3, 3e4])
def test_causal_output_scales_with_input(gain):
    mixture = render_default_scenes()[1].mixture[:FS, ::4].astype(float)
    expected = optenh.enhance(mixture, FS, "wpe", causal=True)

    output = optenh.enhance(gain * mixture, FS, "wpe", causal=True) / gain

    assert compute_energy_ratio_db(output - expected, expected) < -40


@pytest.mark.parametrize(
    ("is_causal", "params"), [(False, {}), (True, {"wpe.loading": 1, "wpe.time_constant_s": 0.5})]
)
def test_wpe_is_stable_with_singular_input(is_causal, params):
    # The stage is called directly, since the check of the microphones would remove these channels.
    enhancer = build_enhancer("wpe", ProcessingMode(causal=is_causal))
    tone = 0.5 * np.sin(2 * np.pi * 500 * np.arange(FS) / FS)
    speech = load_speech()[: 3 * FS // 2]
    signal = np.concatenate([tone, np.zeros(FS // 2), 1e-4 * speech[:8000], speech])
    channels = np.column_stack([signal, signal, 0 * signal])

    output = enhancer.stages[0].prepare(channels, FS, None)(enhancer.resolve_params(params))

    assert np.abs(output).max() < 3 * np.abs(signal).max()
    assert abs(compute_energy_ratio_db(output[-len(speech) :, 0], speech)) < 3
    assert not output[FS + 512 : 3 * FS // 2].any()


def test_changing_filter_layout_restarts_adaptation():
    mixture = render_default_scenes()[1].mixture[: 2 * FS, ::4]
    params = {"wpe.frame_ms": 32, "wpe.taps": 3}
    stream = optenh.Stream(FS, "wpe")
    stream.process(mixture[:FS])

    stream.params = params
    output = stream.process(mixture[FS:])

    restart_index = (FS // 256 + 2) * 256  # After the current hop, and one for the fade-out.
    expected = optenh.Stream(FS, "wpe", params=params).process(mixture[restart_index:])
    np.testing.assert_array_equal(output[restart_index - FS :], expected)
