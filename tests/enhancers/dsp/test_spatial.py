"""The building blocks of the signal-driven beamformer, against numpy's linear algebra."""

import numpy as np
import pytest

from optenh.audio.coherence import compute_diffuse_coherence
from optenh.audio.stft import get_bin_frequencies
from optenh.enhancers.dsp.array_model import ArrayModel
from optenh.enhancers.dsp.bands import interpolate_bands
from optenh.enhancers.dsp.blocked_psd import estimate_log_blocked_psd
from optenh.enhancers.dsp.power import compute_mean_power
from optenh.enhancers.dsp.spatial import covariance
from optenh.enhancers.dsp.spatial.delays import DelayEstimator
from optenh.enhancers.dsp.spatial.masks import AngularMixture
from optenh.enhancers.dsp.spatial.sector import Sector
from optenh.enhancers.look import Look
from tests.support import FS

BIN_COUNT = 257
LINE = np.outer(range(4), [0.05, 0, 0])


def draw_gaussian(*shape, seed=0):
    """Return circular complex Gaussian samples of unit variance."""
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape)) / np.sqrt(2)
    return (real + 1j * imag).astype(np.complex64)


def compute_plane_wave(model, azimuth_deg):
    angle = np.radians(azimuth_deg)
    return model.compute_steering_vector(np.array([[np.cos(angle)], [np.sin(angle)], [0]]))


def sum_outer_products(spectrum):
    return covariance.compute_covariance(spectrum, np.ones_like(spectrum[:, 0].real))


def test_kernels_match_numpy():
    spectrum = draw_gaussian(40, 5, 9)
    vector = draw_gaussian(5, 9, seed=1)
    weights = np.random.default_rng(0).random((40, 9), np.float32)
    expected_matrix = np.einsum("tk,tik,tjk->kij", weights, spectrum, spectrum.conj())
    inverse = np.linalg.inv(expected_matrix + 0.5 * np.eye(5))

    matrix = covariance.compute_covariance(spectrum, weights)
    factor = covariance.factorize_matrix(matrix, np.float32(0.5))

    for actual, expected in [
        (
            covariance.multiply_vector(matrix, vector),
            np.einsum("kij,jk->ik", expected_matrix, vector),
        ),
        (covariance.solve_system(factor, vector), np.einsum("kij,jk->ik", inverse, vector)),
        (
            covariance.compute_quadratic_forms(factor, spectrum),
            np.einsum("tik,kij,tjk->tk", spectrum.conj(), inverse, spectrum).real,
        ),
        (covariance.compute_log_determinant(factor), -np.linalg.slogdet(inverse).logabsdet),
    ]:
        np.testing.assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize("fs", [8_000, 16_000, 48_000])
def test_delay_estimator_finds_fractional_delays(fs):
    bin_count = round(0.016 * fs) + 1
    delays_s = np.array([0, 0.113e-3, -0.61e-3, 4.2e-3])
    expected = np.exp(-2j * np.pi * np.outer(delays_s, get_bin_frequencies(bin_count, fs)))
    spectrum = (draw_gaussian(50, 1, bin_count) * expected).astype(np.complex64)

    path = DelayEstimator(fs, bin_count).find_direct_path(sum_outer_products(spectrum))

    np.testing.assert_allclose(path[:, :129], expected[:, :129], atol=0.03)  # Up to 4 kHz.


def test_mixture_corrects_prior_by_direction():
    model = ArrayModel(LINE, FS, BIN_COUNT)
    is_talker = np.random.default_rng(0).random((200, 1, BIN_COUNT)) < 0.5
    waves = np.where(is_talker, compute_plane_wave(model, 30), compute_plane_wave(model, 120))
    spectrum = draw_gaussian(200, 1, BIN_COUNT) * waves
    spectrum += 0.03 * draw_gaussian(*spectrum.shape, seed=1)
    is_wrong = np.random.default_rng(1).random((200, BIN_COUNT)) < 0.2
    prior = np.where(is_talker[:, 0] ^ is_wrong, 0.9, 0.1).astype(np.float32)

    mask = AngularMixture(FS, BIN_COUNT).refine_mask(
        spectrum, compute_mean_power(spectrum), prior, iteration_count=5
    )

    assert np.mean((mask > 0.5)[:, 32:128] == is_talker[:, 0, 32:128]) > 0.97


def test_blocked_psd_is_independent_of_talker():
    # White noise of unit variance has the power 1 / M after delay-and-sum.
    steering_vector = compute_plane_wave(ArrayModel(LINE, FS, BIN_COUNT), 50)
    talker = 10 * draw_gaussian(100, 1, BIN_COUNT, seed=1) * steering_vector
    identity = covariance.factorize_matrix(
        np.zeros((4, 4, 2, BIN_COUNT), np.float32), np.float32(1)
    )
    spectrum = talker + draw_gaussian(100, 4, BIN_COUNT)

    log_psd = estimate_log_blocked_psd(
        spectrum, identity, steering_vector, np.zeros(BIN_COUNT, np.float32)
    )

    assert np.exp(log_psd).mean() == pytest.approx(1 / 4, rel=0.02)


@pytest.mark.parametrize(
    ("azimuth_deg", "is_inside"), [(60, True), (75, True), (-60, True), (130, False), (180, False)]
)
def test_sector_of_line_array_includes_mirror_image(azimuth_deg, is_inside):
    model = ArrayModel(LINE, FS, BIN_COUNT)
    spectrum = draw_gaussian(5, 1, BIN_COUNT) * compute_plane_wave(model, azimuth_deg)

    mask = Sector(Look(azimuth=60, width=40), model).estimate_mask(
        spectrum, compute_mean_power(spectrum)
    )

    assert mask.mean() == pytest.approx(float(is_inside), abs=0.1)


def test_diffuseness_separates_diffuse_field_from_point_source():
    model = ArrayModel(LINE, FS, BIN_COUNT)
    coherence = compute_diffuse_coherence(model.frequencies_hz, LINE).T + 1e-6 * np.eye(4)
    diffuse = np.einsum("kij,tjk->tik", np.linalg.cholesky(coherence), draw_gaussian(200, 4, 257))
    point = draw_gaussian(200, 1, BIN_COUNT, seed=1) * compute_plane_wave(model, 40)

    diffuseness = [
        model.estimate_diffuseness(sum_outer_products(field.astype(np.complex64, order="C")))
        for field in (diffuse, diffuse + point)
    ]

    assert diffuseness == [1, 0]


def test_band_curve_is_linear_in_log_frequency():
    curve = interpolate_bands(-6, 4, FS, BIN_COUNT)

    bins = [round(hz / 31.25) for hz in (0, 250, 500, 1000, 2000, 4000, 8000)]
    np.testing.assert_allclose(curve[bins], [-6, -6, -3, 0, 2, 4, 4], atol=1e-5)
