"""Talkers who take turns. A rotation of the circular array's channels moves the talker."""

import numpy as np
import pytest

import optenh
from optenh.audio.stft import stft
from optenh.enhancers import OFFLINE_MODE
from optenh.enhancers.dsp.frame_analysis import analyze_offline
from tests.support import FS, render_default_scenes

ROTATION_CHANNELS = 3  # Of eight: 135 degrees.


def assert_turns_match_stationary_talker(output, mixtures, scene, params=None):
    """Compare the end of `output` with the result of enhancing each of `mixtures` alone."""
    turn_outputs = np.split(output[-len(mixtures) * len(scene.mixture) :], len(mixtures))
    for mixture, turn_output in zip(mixtures, turn_outputs, strict=True):
        expected = optenh.enhance(mixture, FS, mics=scene.mics, params=params)
        expected_stoi = optenh.score(expected, FS, scene.reference, "stoi")["stoi"]
        assert optenh.score(turn_output, FS, scene.reference, "stoi")["stoi"] > expected_stoi - 0.02


def test_stationary_talker_has_one_steering_segment():
    for scene in render_default_scenes():
        spectrum = stft(scene.mixture, hop=256)

        analysis = analyze_offline(
            spectrum, FS, scene.mics, is_spatial=True, padded_frame_count=1, mode=OFFLINE_MODE
        )

        assert len(analysis.get_steering_segments()) == 1
        assert len(analysis.get_model_segments()) == 1


@pytest.mark.parametrize("scene_index", range(4))
@pytest.mark.parametrize("params", [{}, {"mvdr.signal_weight": 0}])
def test_both_talkers_are_followed_in_short_clip(scene_index, params):
    scene = render_default_scenes()[scene_index]
    mixtures = [scene.mixture, np.roll(scene.mixture, ROTATION_CHANNELS, axis=1)]

    output = optenh.enhance(np.concatenate(mixtures), FS, mics=scene.mics, params=params)

    assert_turns_match_stationary_talker(output, mixtures, scene, params)


def test_third_talker_at_half_amplitude_is_followed():
    scene = render_default_scenes()[0]
    mixtures = [
        scene.mixture,
        np.roll(scene.mixture, 2, axis=1),
        0.5 * np.roll(scene.mixture, 5, axis=1),
    ]

    output = optenh.enhance(np.concatenate(mixtures), FS, mics=scene.mics)

    assert_turns_match_stationary_talker(output, mixtures, scene)


@pytest.mark.parametrize("change_s", [29.5, 30, 32], ids=["before", "at", "after"])
def test_both_talkers_are_followed_around_border_of_last_window(change_s):
    scene = render_default_scenes()[0]
    rotated = np.roll(scene.mixture, ROTATION_CHANNELS, axis=1)
    change_index = round(change_s * FS)
    first_turn = np.tile(scene.mixture, (change_index // len(rotated) + 1, 1))[-change_index:]
    mixtures = [scene.mixture, rotated, rotated]

    output = optenh.enhance(np.concatenate([first_turn, rotated, rotated]), FS, mics=scene.mics)

    assert_turns_match_stationary_talker(output, mixtures, scene)


def test_three_second_turns_are_followed_at_end_of_35_s_file():
    scene = render_default_scenes()[0]
    last_turns = [np.roll(scene.mixture[: 3 * FS], shift, axis=1) for shift in (3, 6)]
    first_turn = np.resize(scene.mixture, (29 * FS, 8))
    reference = scene.reference[: 3 * FS]

    output = optenh.enhance(np.concatenate([first_turn, *last_turns]), FS, mics=scene.mics)

    for mixture, turn_output in zip(last_turns, np.split(output[29 * FS :], 2), strict=True):
        expected = optenh.enhance(mixture, FS, mics=scene.mics)
        expected_stoi = optenh.score(expected, FS, reference, "stoi")["stoi"]
        assert optenh.score(turn_output, FS, reference, "stoi")["stoi"] > expected_stoi - 0.02
