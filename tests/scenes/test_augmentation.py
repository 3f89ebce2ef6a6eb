"""Random changes of a talker's voice."""

import numpy as np
import pytest

from optenh.audio import resample
from optenh.scenes.augmentation import apply_random_equalizer, augment_talker
from optenh.scenes.clips import Clip
from tests.support import FS


def test_augmented_talker_changes_pitch_and_duration_inversely():
    tone = Clip("tone", np.sin(2 * np.pi * 200 * np.arange(2 * FS) / FS).astype(np.float32), FS)
    pitches_hz = []
    for seed in range(20):
        clip = augment_talker(tone, np.random.default_rng(seed))
        samples = resample(clip.samples, clip.fs, FS)

        assert np.abs(np.fft.rfft(samples)).argmax() == 400  # The number of periods is constant.
        pitches_hz.append(400 * FS / len(samples))

    assert 175 < min(pitches_hz) < 190
    assert 210 < max(pitches_hz) < 230


def test_equalizer_applies_tilt_per_octave():
    impulse = np.eye(1, FS)[0]

    output = apply_random_equalizer(
        impulse, FS, np.random.default_rng(0), std_db=0, tilt_db_per_octave=-2
    )

    levels_db = 20 * np.log10(np.abs(np.fft.rfft(output)))
    assert levels_db[4000] - levels_db[250] == pytest.approx(-8, abs=0.01)
