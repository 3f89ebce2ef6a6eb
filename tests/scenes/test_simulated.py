"""Levels, references and interferers of rendered simulated scenes."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from tests.support import FS, compute_energy_ratio_db, sample_splits

UTTERANCE = slice(FS // 2, -FS // 5)  # Excludes the lead-in and the decay.
ARRAYS = ["ears", {"mics": 4}]


def sample_interferer_splits(array, interferer):
    condition = {"t60": 0.4, "distance": 1.2, "snr": 80, "interferer": interferer, "sir": 6}
    return sample_splits(array=array, conditions=condition)


def estimate_azimuth_deg(signals, mics):
    """Return the azimuth with the highest steered response power, with the phase transform."""
    spectra = np.fft.rfft(signals[: len(signals) // 512 * 512].reshape(-1, 512, len(mics)), axis=1)
    spectra /= np.abs(spectra) + 1e-12
    covariances = np.einsum("tfm,tfn->fmn", spectra, spectra.conj())
    directions = np.exp(1j * np.radians(np.arange(360)))
    advances_s = np.column_stack([directions.real, directions.imag]) @ mics[:, :2].T / 343
    steering = np.exp(2j * np.pi * np.fft.rfftfreq(512, 1 / FS)[:, None, None] * advances_s)
    return ((steering.conj() @ covariances) * steering).sum(axis=(0, 2)).real.argmax()


@pytest.mark.parametrize("point_noise", [0, 0.6, 1])
@pytest.mark.parametrize("snr_db", [-5, 10])
def test_mixture_has_requested_snr(snr_db, point_noise):
    condition = {"t60": 0.4, "distance": 1.5, "snr": snr_db, "point_noise": point_noise}
    splits = sample_splits(conditions=condition, array={"mics": 2})
    spec = replace(splits.tune[0], mic_gains_db=np.zeros(2))

    scene = spec.render_audio()

    noiseless = replace(spec, snr_db=200).render_audio()
    speech = noiseless.mixture * scene.reference.std() / noiseless.reference.std()
    noise = scene.mixture - speech
    measured_db = compute_energy_ratio_db(speech[UTTERANCE], noise[UTTERANCE])
    assert measured_db == pytest.approx(snr_db, abs=0.01)


def test_reference_is_silent_during_lead_in():
    scene = sample_splits(array={"mics": 2}).tune[0].render_audio()

    assert not scene.reference[: FS // 2].any()


def test_reference_is_direct_sound_at_channel_0():
    # Close to the talker in a dry room, the direct sound dominates the microphone signal.
    condition = {"t60": 0.1, "distance": 0.25, "snr": 60}
    for spec in sample_splits(conditions=condition, array={"mics": 2}).tune:
        scene = spec.render_audio()
        channel = scene.mixture[:, 0]
        assert correlate(channel, scene.reference).argmax() == len(channel) - 1
        assert compute_energy_ratio_db(channel - scene.reference, scene.reference) < -12


@pytest.mark.parametrize("array", ARRAYS)
@pytest.mark.parametrize("interferer", ["talker", "noise"])
def test_mixture_has_requested_sir(array, interferer):
    for spec in sample_interferer_splits(array, interferer).tune[:2]:
        spec = replace(spec, mic_gains_db=np.zeros_like(spec.mic_gains_db))

        scene = spec.render_audio()

        target_only = replace(spec, interferer=None).render_audio()
        scale = np.linalg.norm(scene.reference) / np.linalg.norm(target_only.reference)
        speech = scale * target_only.mixture
        interference = scene.mixture - speech
        measured_db = compute_energy_ratio_db(speech[UTTERANCE], interference[UTTERANCE])
        assert measured_db == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize("array", ARRAYS)
@pytest.mark.parametrize("interferer", ["talker", "noise"])
def test_interferer_is_at_least_45_degrees_from_talker(array, interferer):
    for spec in sample_interferer_splits(array, interferer).tune:
        separation_deg = (spec.interferer_geometry.azimuth_deg - spec.geometry.azimuth_deg) % 360
        assert 45 <= separation_deg <= 315


@pytest.mark.parametrize("array", ARRAYS)
def test_interfering_talker_is_another_talker_of_same_split(array):
    splits = sample_interferer_splits(array, "talker")

    for specs, other_specs in ((splits.tune, splits.test), (splits.test, splits.tune)):
        other_split_talkers = {spec.talker for spec in other_specs}
        for spec in specs:
            interfering_talker, _ = spec.interferer.source.name.split("/")
            assert interfering_talker not in {spec.talker, *other_split_talkers}


@pytest.mark.parametrize(("azimuth", "interferer_azimuth"), [(30, 120), (-100, -80)])
def test_sources_arrive_from_configured_azimuths(azimuth, interferer_azimuth):
    condition = {"t60": 0.15, "distance": 1, "snr": 60, "azimuth": azimuth, "sir": 20}
    condition |= {"interferer": "noise", "interferer_azimuth": interferer_azimuth}
    spec = sample_splits(conditions=condition, noise="pink").tune[0]

    scene = spec.render_audio()

    talker_estimate = estimate_azimuth_deg(
        replace(spec, interferer=None).render_audio().mixture, scene.mics
    )
    assert talker_estimate == pytest.approx(azimuth % 360, abs=4)
    interferer_estimate = estimate_azimuth_deg(scene.mixture[: FS // 2], scene.mics)
    assert interferer_estimate == pytest.approx(interferer_azimuth % 360, abs=4)


def test_point_noise_arrives_from_reported_azimuth():
    spec = sample_splits(conditions={"t60": 0.15, "distance": 1, "point_noise": 1}).tune[0]

    scene = spec.render_audio()

    estimate = estimate_azimuth_deg(scene.mixture[: FS // 2], scene.mics)
    assert estimate == pytest.approx(spec.get_metadata()["point_noise_azimuth"], abs=4)


@pytest.mark.parametrize("array", ARRAYS)
def test_azimuth_bounds_are_sampled_in_small_room(array):
    condition = {"t60": 0.3, "distance": 1.5, "azimuth": [-60, -40], "sir": 0}
    condition |= {"interferer": "talker", "interferer_azimuth": [170, 190]}

    splits = sample_splits(
        conditions=condition, array=array, room={"length": 4, "width": 3}, tune=20
    )

    rows = [spec.get_metadata() for spec in splits.tune]
    assert len({row["azimuth"] for row in rows}) == 20
    assert all(-60 <= row["azimuth"] <= -40 for row in rows)
    assert all(170 <= row["interferer_azimuth"] <= 190 for row in rows)


def test_intermittent_interferer_from_file_is_audible_at_requested_sir(tmp_path):
    # In each half, 0.5 s of a 2 kHz tone is followed by 14.5 s of digital silence.
    time_s = np.arange(30 * 22_050) / 22_050
    beeps = 0.5 * np.sin(2 * np.pi * 2000 * time_s) * (np.abs(time_s % 15 - 1) < 0.25)
    soundfile.write(tmp_path / "beeps.wav", beeps, 22_050)
    condition = {"t60": 0.3, "distance": 1, "snr": 80, "sir": -5}
    condition |= {"interferer": str(tmp_path / "beeps.wav")}

    for spec in sample_splits(conditions=condition, array={"mics": 1}).test:
        scene = spec.render_audio()

        target_only = replace(spec, interferer=None).render_audio()
        speech = target_only.mixture * scene.reference.std() / target_only.reference.std()
        interference = (scene.mixture - speech)[UTTERANCE, 0]
        sir_db = compute_energy_ratio_db(speech[UTTERANCE], interference)
        assert sir_db == pytest.approx(-5, abs=0.05)
        peak_hz = np.abs(np.fft.rfft(interference)).argmax() * FS / len(interference)
        assert peak_hz == pytest.approx(2000, abs=10)
