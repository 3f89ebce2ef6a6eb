"""The spatial model of a stream recovers from a loud transient, and follows a change of talker."""

import numpy as np
import pytest

import optenh
from tests.support import FS, compute_energy_ratio_db, load_speech


def delay_channels(signal, delays):
    return np.column_stack([np.roll(signal, delay) for delay in delays])


def add_sensor_noise(signal, rms):
    return signal + rms * np.random.default_rng(0).standard_normal(signal.shape)


@pytest.mark.parametrize("transient_s", [1, 4])
def test_stream_output_recovers_within_one_second_of_a_transient(transient_s):
    speech = np.r_[np.zeros(FS // 2), np.resize(load_speech(), (transient_s + 2) * FS)]
    mixture = add_sensor_noise(delay_channels(speech, (0, 1, 2, 3)), 0.1 * speech.std())
    transient = np.zeros(len(speech))
    transient[transient_s * FS :][:320] = add_sensor_noise(np.zeros(320), 50 * speech.std())
    interference = delay_channels(transient, (6, 4, 2, 0))
    start = (transient_s + 1) * FS

    expected = optenh.enhance(mixture, FS, "mvdr", causal=True)[start:]
    output = optenh.enhance(mixture + interference, FS, "mvdr", causal=True)[start:]

    assert compute_energy_ratio_db(output - expected, expected) < -15


def test_stream_passes_a_quieter_talker_within_two_seconds_of_the_change():
    first, second = (np.resize(load_speech(name), 4 * FS) for name in ("allison", "nsh"))
    first = np.pad(first / first.std(), (FS // 2, 0))
    second = 0.3 * second / second.std()
    talkers = np.r_[delay_channels(first, (0, 1, 2, 3)), delay_channels(second, (0, -2, -4, -6))]

    output = optenh.enhance(0.05 * add_sensor_noise(talkers, 0.05), FS, "mvdr", causal=True)

    expected = 0.05 * second[2 * FS :]
    assert compute_energy_ratio_db(output[-2 * FS :] - expected, expected) < -10
