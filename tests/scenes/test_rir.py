"""Simulated room impulse responses, checked against acoustic theory."""

from dataclasses import replace

import numpy as np
import pytest
from pyroomacoustics.experimental import measure_rt60
from scipy.signal import butter, correlate, sosfilt

from optenh.scenes import rir
from optenh.scenes.simulated import BANDS_HZ
from tests.support import FS, compute_energy_ratio_db, sample_splits

SPEED_OF_SOUND = 343
BINAURAL_CONDITION = {"t60": 0.4, "distance": 1.2, "snr": 80}


def sample_geometries(t60=0.4):
    splits = sample_splits(conditions=[{"t60": t60, "distance": 1.5}], array={"mics": 2})
    return [spec.geometry for spec in splits.tune]


def estimate_t60(rirs):
    """Fit a line to the Schroeder decay curve from -10 to -30 dB."""
    remaining_energy = np.cumsum((rirs**2).sum(axis=0)[::-1], dtype=float)[::-1]
    decay_db = 10 * np.log10(remaining_energy + 1e-30)
    indices = np.flatnonzero((decay_db < decay_db[0] - 10) & (decay_db > decay_db[0] - 30))
    slope, _ = np.polyfit(indices / FS, decay_db[indices], 1)
    return -60 / slope


def filter_band(signals, center_hz, octaves=1):
    edges_hz = center_hz * 2 ** (np.array([-0.5, 0.5]) * octaves)
    return sosfilt(butter(4, edges_hz, "bandpass", fs=FS, output="sos"), signals)


@pytest.mark.parametrize("t60", [0.3, 0.5, 0.9])
def test_diffuse_tail_rir_has_requested_t60(t60):
    for geometry in sample_geometries(t60):
        rirs = rir.simulate_diffuse_tail_rir(geometry, t60, FS, np.random.default_rng(0))
        assert estimate_t60(rirs) == pytest.approx(t60, rel=0.07)


def test_image_source_rir_has_requested_t60():
    for geometry in sample_geometries()[:2]:
        rirs = rir.simulate_image_source_rir(geometry, 0.3, FS)
        assert estimate_t60(rirs) == pytest.approx(0.3, rel=0.15)


def test_direct_path_has_free_field_gain_and_delay():
    # The level of the diffuse tail relies on the 1/r scaling.
    geometry = sample_geometries()[0]
    distance = np.linalg.norm(geometry.source - geometry.mics[0])

    direct_path = rir.simulate_direct_path(geometry, FS)[0]

    assert abs(np.fft.rfft(direct_path, FS)[1000]) == pytest.approx(1 / distance, rel=0.02)
    delay = direct_path.argmax() - rir.FILTER_DELAY_SAMPLES
    assert delay == pytest.approx(distance / SPEED_OF_SOUND * FS, abs=0.5)


def test_diffuse_tail_matches_image_source_energy_after_transition():
    window = slice(round(0.062 * FS), round(0.1 * FS))
    ratios_db = []
    for geometry in sample_geometries():
        tail = rir.simulate_diffuse_tail_rir(geometry, 0.5, FS, np.random.default_rng(0))
        images = rir._simulate_images(
            geometry,
            FS,
            absorption=rir._compute_eyring_absorption(geometry.dimensions, 0.5),
            order=geometry.compute_image_order(0.1),
            duration_s=1,
        )
        ratios_db.append(compute_energy_ratio_db(tail[:, window], images[:, window]))

    assert np.mean(ratios_db) == pytest.approx(0, abs=1.5)


def test_binaural_direct_path_has_interaural_time_and_level_differences():
    fs = 48_000
    for spec in sample_splits(array="ears", conditions=BINAURAL_CONDITION, tune=12).tune:
        left, right = rir.simulate_direct_path(spec.geometry, fs)
        azimuth = np.radians(spec.geometry.azimuth_deg)
        # Woodworth's formula for a sphere with a radius of 8.75 cm.
        radius = 0.0875 * spec.geometry.head_size
        expected_itd = radius / SPEED_OF_SOUND * (azimuth + np.sin(azimuth))

        itd = (correlate(right, left).argmax() - len(left) + 1) / fs

        assert abs(spec.geometry.azimuth_deg) <= 30
        assert itd == pytest.approx(expected_itd, abs=50e-6)
        assert abs(azimuth) < 0.1 or compute_energy_ratio_db(left, right) * azimuth > 0


@pytest.mark.parametrize("model", ["diffuse_tail", pytest.param("images", marks=pytest.mark.slow)])
def test_binaural_rir_has_requested_t60(model):
    condition = BINAURAL_CONDITION | {"t60": 0.3}
    specs = sample_splits(array="ears", conditions=condition, room={"model": model}).tune

    rirs = [spec.simulate_rir(spec.geometry, np.random.default_rng(spec.seed)) for spec in specs]

    # One octave of one decay has a standard error of about 10 %, so the estimates are averaged.
    t60s = [
        measure_rt60(filter_band(ear, center_hz), FS, decay_db=20)
        for ears in rirs
        for ear in ears
        for center_hz in (500, 1000)
    ]
    assert np.mean(t60s) == pytest.approx(0.3, rel=0.15)


@pytest.mark.parametrize("t60", [0.3, 0.9])
def test_configured_t60_is_mean_of_500_hz_and_1_khz_octaves(t60):
    t60s = []
    for spec in sample_splits(conditions={"t60": t60, "distance": 1.5}).tune:
        rirs, _ = spec.simulate_talker_rirs(np.random.default_rng(spec.seed))
        t60s += [estimate_t60(filter_band(rirs, center_hz)) for center_hz in (500, 1000)]

    assert np.mean(t60s) == pytest.approx(t60, rel=0.07)


def test_each_band_has_specified_t60():
    spec = sample_splits(array={"diameter": 2}, conditions={"t60": 0.8, "distance": 1.5}).tune[0]
    expected_t60s = 0.8 * (np.array(BANDS_HZ) / 707) ** -0.25  # From 1.23 s down to 0.37 s.
    spec = replace(spec, band_t60s=expected_t60s, reflection_gains_db=np.zeros(len(BANDS_HZ)))

    rirs, _ = spec.simulate_talker_rirs(np.random.default_rng(0))

    t60s = [estimate_t60(filter_band(rirs, center_hz, 1 / 2)) for center_hz in BANDS_HZ[:6]]
    np.testing.assert_allclose(t60s, expected_t60s[:6], rtol=0.1)


def test_direct_to_reverberant_ratio_follows_diffuse_field_theory_in_each_band():
    errors_db = []
    for spec in sample_splits(conditions={"t60": 0.7, "distance": 1.5}, tune=12).tune:
        rirs, direct_paths = spec.simulate_talker_rirs(np.random.default_rng(spec.seed))
        # The reverberant energy is the integral of 4πc/V·exp(-decay_rate·t) from the direct sound.
        decay_rates = 6 * np.log(10) / spec.band_t60s
        initial_power = 4 * np.pi * SPEED_OF_SOUND / spec.geometry.dimensions.prod()
        initial_power *= 10 ** (-6 * 1.5 / SPEED_OF_SOUND / 0.7)
        expected_db = 10 * np.log10(decay_rates / initial_power / 1.5**2)
        expected_db += spec.direct_gain_db - spec.reflection_gains_db
        drrs_db = [
            compute_energy_ratio_db(*filter_band([direct_paths, rirs - direct_paths], center_hz))
            for center_hz in BANDS_HZ[:6]
        ]
        errors_db.append(drrs_db - expected_db[:6])

    np.testing.assert_allclose(np.mean(errors_db, axis=0), 0, atol=1.5)


@pytest.mark.parametrize(("t60", "distance"), [(0.05, 0.3), (0.05, 5), (3, 1)])
def test_extreme_room_has_finite_causal_reflections(t60, distance):
    splits = sample_splits(conditions={"t60": t60, "distance": distance}, array={"mics": 1})
    spec = splits.tune[0]

    (full_rir,), (direct_path,) = spec.simulate_talker_rirs(np.random.default_rng(0))

    reflections = full_rir - direct_path
    assert not reflections[: direct_path.argmax() - 1].any()
    assert compute_energy_ratio_db(reflections[-len(reflections) // 10 :], full_rir) < -35
