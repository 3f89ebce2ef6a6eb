"""`check_microphones`: every kind of fault is found, and none in a healthy array."""

from functools import cache

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

import optenh
from optenh.audio.signals import SPEED_OF_SOUND
from optenh.enhancers.microphones import check_microphones
from tests.support import FS, load_speech, render_default_scenes, sample_splits

FAULTS = {
    "zero": ("dead", lambda x, noise: 0),
    "stuck": ("dead", lambda x, noise: 0.3),
    "weak": ("weak", lambda x, noise: 0.03 * x),
    "hiss": ("hiss", lambda x, noise: 0.3 * noise),
    "loud_hiss": ("hiss", lambda x, noise: 100 * noise),
    "added_hiss": ("hiss", lambda x, noise: x + 5 * noise),
}


def get_mixture(channel_step=2):
    scene = render_default_scenes()[0]
    return scene.mixture[:, ::channel_step].copy(), scene.mics[::channel_step]


def insert_fault(mixture, channel, name, samples=slice(None)):
    signal = mixture[samples, channel]
    noise = signal.std() * np.random.default_rng(channel).standard_normal(len(signal))
    mixture[samples, channel] = FAULTS[name][1](signal, noise)


def list_faults(signal, mics=None, fs=FS, **options):
    return [(f.kind, f.channel) for f in check_microphones(signal, fs, mics, **options)]


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize(("channel_step", "channel"), [(2, 0), (2, 3), (4, 0), (4, 1)])
def test_faulty_channel_is_detected(name, channel_step, channel):
    mixture, mics = get_mixture(channel_step)
    insert_fault(mixture, channel, name)

    assert list_faults(mixture, mics) == [(FAULTS[name][0], channel)]


def test_several_faults_are_detected():
    mixture, mics = get_mixture(1)
    for channel, name in [(0, "zero"), (1, "stuck"), (3, "loud_hiss"), (4, "weak")]:
        insert_fault(mixture, channel, name)
    mixture[:, 7] = -0.5 * mixture[:, 6]

    assert sorted(list_faults(mixture, mics)) == [
        ("dead", 0),
        ("dead", 1),
        ("duplicate", 7),
        ("hiss", 3),
        ("weak", 4),
    ]


@pytest.mark.parametrize(("copy", "original"), [(4, 0), (0, 4)])
def test_geometry_identifies_which_channel_is_the_copy(copy, original):
    mixture, mics = get_mixture(1)
    mixture[:, copy] = mixture[:, original]

    (fault,) = check_microphones(mixture, FS, mics)

    assert (fault.kind, fault.channel, fault.original_channel) == ("duplicate", copy, original)


@pytest.mark.parametrize("name", ["zero", "weak", "loud_hiss"])
def test_fault_has_start_and_end_within_two_blocks(name):
    mixture = np.tile(get_mixture()[0], (3, 1))
    insert_fault(mixture, 1, name, slice(2 * FS, 5 * FS))

    (fault,) = check_microphones(mixture, FS)

    assert fault.channel == 1
    assert fault.start_s == pytest.approx(2, abs=0.52)
    assert fault.end_s == pytest.approx(5, abs=0.52)


def test_silent_channel_is_not_dead_beside_hiss_in_noise_free_pause():
    speech = np.pad(load_speech(), (FS, 0))
    hiss = 0.05 * np.random.default_rng(0).standard_normal(len(speech))

    assert list_faults(np.column_stack([speech, hiss])) == [("hiss", 1)]


@pytest.mark.parametrize("order", [[0, 2, 1, 3], [1, 0, 2, 3], [0, 1, 3, 2]])
def test_wrong_order_is_detected(order):
    mixture, mics = get_mixture()

    assert list_faults(mixture[:, order], mics) == [("order", None)]
    assert list_faults(mixture[:, order], mics[order]) == []


@pytest.mark.parametrize("gain", [1e-20, 1, 3e4])
def test_healthy_array_with_gain_mismatch_has_no_fault(gain):
    mic_gains = 10 ** (np.array([4, -4, 0, 2, -3, 4, -2, 0]) / 20)
    for scene in render_default_scenes():
        assert list_faults(gain * mic_gains * scene.mixture, scene.mics) == []


@pytest.mark.parametrize(
    ("diameter_m", "azimuth_deg"), [(0.01, 0), (0.01, 20), (0.2, 0), (0.2, 20), (2.0, 20)]
)
def test_noise_free_plane_wave_has_no_fault(diameter_m, azimuth_deg):
    # At 0 degrees, the channels 1 and 3 are identical.
    mics = diameter_m / 2 * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
    direction = [np.cos(np.radians(azimuth_deg)), np.sin(np.radians(azimuth_deg)), 0]
    speech = np.pad(load_speech(), FS)
    phases = np.outer(np.fft.rfftfreq(len(speech), 1 / FS), mics @ direction) / SPEED_OF_SOUND
    spectrum = np.fft.rfft(speech)[:, None] * np.exp(2j * np.pi * phases)

    assert list_faults(np.fft.irfft(spectrum, axis=0), mics) == []


@cache
def render_binaural_scene():
    condition = {"name": "side", "t60": 0.2, "distance": 1, "snr": 10, "azimuth": 90}
    return sample_splits(array="ears", conditions=[condition]).tune[0].render_audio()


def test_ears_with_head_shadow_or_identical_signals_have_no_fault():
    mixture = render_binaural_scene().mixture

    assert list_faults(mixture, binaural=True) == []
    assert list_faults(mixture[:, [0, 0]], binaural=True) == []


@pytest.mark.slow
def test_measured_responses_have_no_fault(reference_data):
    polimi_mics = np.outer(range(8), [0.03, 0, 0])
    paths = sorted((reference_data / "corpus" / "rirs").glob("*/**/*.flac"))
    assert len(paths) == 26
    for path in paths:
        mixture = fftconvolve(load_speech()[:, None], soundfile.read(path)[0][:8000], axes=0)
        if mixture.shape[1] == 2:
            assert list_faults(mixture) == [], path
            continue
        for channels in (slice(None), slice(0, 4), slice(0, 8, 2)):
            assert list_faults(mixture[:, channels], polimi_mics[channels]) == [], path


def test_position_count_must_match():
    with pytest.raises(optenh.InputError, match="3 microphones but the audio has 4 channels"):
        check_microphones(get_mixture()[0], FS, np.eye(3) / 10)
