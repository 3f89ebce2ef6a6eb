"""The beamformer and its direction estimate."""

import numpy as np
import pytest
from scipy import fft

import optenh
from optenh.audio.stft import stft
from optenh.enhancers.dsp.doa import MusicDoaEstimator
from optenh.enhancers.dsp.power import compute_mean_power
from tests.support import (
    FS,
    compute_energy_ratio_db,
    generate_speech_shaped_noise,
    load_speech,
    render_default_scenes,
)


@pytest.fixture(scope="module")
def arrays():
    return {
        "circle": render_default_scenes()[0].mics,
        "tetrahedron": 0.05 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]),
    }


def simulate_plane_wave(signal, mics, direction):
    time_advance_s = (mics - mics[0]) @ direction / 343
    phasors = np.exp(2j * np.pi * fft.rfftfreq(len(signal), 1 / FS)[:, None] * time_advance_s)
    return fft.irfft(fft.rfft(signal)[:, None] * phasors, len(signal), axis=0)


def compute_unit_vector(azimuth_deg, elevation_deg):
    azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
    return np.cos(elevation) * np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])


@pytest.mark.parametrize(
    ("array_name", "azimuth_deg", "elevation_deg"),
    [("circle", 37, 20), ("circle", 250, 70), ("tetrahedron", 141, -30), ("tetrahedron", 359, 50)],
)
def test_music_locates_plane_wave_within_2_degrees(arrays, array_name, azimuth_deg, elevation_deg):
    mics = arrays[array_name]
    direction = compute_unit_vector(azimuth_deg, elevation_deg)
    spectrum = stft(simulate_plane_wave(load_speech(), mics, direction), hop=256)
    estimator = MusicDoaEstimator(FS, bin_count=257, mics=mics)

    estimate = estimator.estimate_direction(estimator.step(spectrum, compute_mean_power(spectrum)))

    assert estimate[:, 0] @ direction > np.cos(np.radians(2))


# Without any noise, the talker is all that the signal-driven noise covariance can contain.
@pytest.mark.parametrize(
    ("params", "relative_noise_rms"),
    [({}, 0.01), ({"mvdr.signal_weight": 0, "mvdr.diffuse_weight": 1}, 0)],
    ids=["signal", "geometric"],
)
def test_mvdr_is_distortionless_for_plane_wave(arrays, params, relative_noise_rms):
    speech = load_speech()
    signal = simulate_plane_wave(speech, arrays["circle"], compute_unit_vector(80, 10))
    noise = np.random.default_rng(0).standard_normal(signal.shape)
    signal += relative_noise_rms * speech.std() * noise

    output = optenh.enhance(signal, FS, "mvdr", arrays["circle"], params)

    assert compute_energy_ratio_db(output - speech, speech) < -25


def test_delay_and_sum_divides_uncorrelated_noise_power_by_mic_count(arrays):
    noise = np.random.default_rng(0).standard_normal((4 * FS, 8))

    # A white-noise gain of at least 10 log10(8) = 9.03 dB forces delay-and-sum.
    params = {"mvdr.wng_min_db": 9.1, "mvdr.signal_weight": 0, "mvdr.steering_weight": 0}
    output = optenh.enhance(noise, FS, "mvdr", arrays["circle"], params)

    gain_db = compute_energy_ratio_db(output, noise[:, 0])
    assert gain_db == pytest.approx(-10 * np.log10(8), abs=0.15)


@pytest.mark.parametrize("causal", [False, True])
def test_steering_tracks_moving_talker(causal):
    scene = render_default_scenes()[0]
    original = scene.mixture
    rotated = np.roll(original, 3, axis=1)  # Three of eight microphones on a circle: 135 degrees.

    def compute_stoi_by_utterance(utterances):
        output = optenh.enhance(np.concatenate(utterances), FS, mics=scene.mics, causal=causal)
        return [
            optenh.score(utterance, FS, scene.reference, "stoi")["stoi"]
            for utterance in np.split(output, len(utterances))
        ]

    moving_scores = compute_stoi_by_utterance([original, original, rotated, rotated])

    assert moving_scores[0] > compute_stoi_by_utterance([original] * 4)[0] - 0.01
    assert moving_scores[-1] > compute_stoi_by_utterance([rotated] * 4)[-1] - 0.01


def mix_sources(mics, talker, interferer, *, level_db):
    """Return a talker at 20 degrees and an interferer at 130, through inexact microphones."""
    rng = np.random.default_rng(0)
    actual_mics = mics + 0.002 * rng.standard_normal(mics.shape)
    interferer = interferer * talker.std() / interferer.std() * 10 ** (level_db / 20)
    mixture = simulate_plane_wave(talker, actual_mics, compute_unit_vector(20, 10))
    mixture += simulate_plane_wave(interferer, actual_mics, compute_unit_vector(130, 10))
    mixture *= 10 ** (rng.standard_normal(len(mics)) / 20)
    return mixture + 0.02 * talker.std() * rng.standard_normal(mixture.shape)


def compute_stoi(signal, reference):
    return optenh.score(signal, FS, reference, "stoi")["stoi"]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("has_positions", [False, True])
def test_mvdr_cancels_point_noise_that_is_louder_than_talker(arrays, causal, has_positions):
    mics = arrays["tetrahedron"]
    speech = np.pad(load_speech()[: 3 * FS], (FS // 2, 0))
    noise = generate_speech_shaped_noise(4, FS, seed=0)[: len(speech)]
    mixture = mix_sources(mics, speech, noise, level_db=3)

    output = optenh.enhance(mixture, FS, "mvdr", mics if has_positions else None, causal=causal)

    # A stream needs the first half second of speech to find the talker.
    assert compute_stoi(mixture[FS:, 0], speech[FS:]) < 0.75
    assert compute_stoi(output[FS:], speech[FS:]) > 0.9


def test_bursts_of_point_noise_start_no_turns(arrays):
    speech = np.pad(load_speech()[: 3 * FS], (FS, FS))
    envelope = np.where(np.arange(len(speech)) % 4000 < 800, 1, 0.15)
    noise = envelope * generate_speech_shaped_noise(5, FS, seed=0)[: len(speech)]
    mixture = mix_sources(arrays["tetrahedron"], speech, noise, level_db=0)

    output = optenh.enhance(mixture, FS, "mvdr")

    # A turn of the noise's source would pass the noise undistorted.
    assert compute_energy_ratio_db(output[:FS], mixture[:FS, 0]) < -15


@pytest.fixture(scope="module")
def two_talkers(arrays):
    """A talker, one who is 5 dB louder, and their mixture at the tetrahedron."""
    talkers = [np.resize(load_speech(name), 5 * FS) for name in ("nsh", "allison")]
    return *talkers, mix_sources(arrays["tetrahedron"], *talkers, level_db=5)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("signal_weight", [0, 1])
def test_look_selects_weaker_talker(arrays, two_talkers, causal, signal_weight):
    talker, interferer, mixture = two_talkers
    params = {"mvdr.signal_weight": signal_weight}

    output = optenh.enhance(
        mixture, FS, "mvdr+se", arrays["tetrahedron"], params, look={"azimuth": 30}, causal=causal
    )

    assert compute_stoi(output, talker) > compute_stoi(mixture[:, 0], talker)
    if signal_weight == 1:
        assert compute_stoi(output, talker) > 0.85 > 0.5 > compute_stoi(output, interferer)


def test_stream_follows_change_of_look_within_half_a_second(arrays, two_talkers):
    _, interferer, mixture = two_talkers
    stream = optenh.Stream(FS, "mvdr+se", arrays["tetrahedron"], look={"azimuth": 20})
    stream.process(mixture[: 5 * FS // 2])

    stream.look = {"azimuth": 130}
    output = stream.process(mixture[5 * FS // 2 :])[FS // 2 + stream.latency :]

    assert compute_stoi(output, interferer[3 * FS : -stream.latency]) > 0.9
