"""Enhancers whose input and output are the left and the right ear."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import csd

import optenh
from tests.support import FS, sample_splits


@pytest.fixture(scope="module")
def binaural_scenes():
    splits = sample_splits(array="ears", conditions={"t60": 0.3, "distance": 1.2, "snr": 3})
    return [spec.render_audio() for spec in splits.tune]


def estimate_interaural_cues(signal, reference):
    """Return the ITD in seconds and the ILD in dB of the part coherent with `reference`."""
    frequencies_hz, (left, right) = csd(reference[:, 0], signal.T, FS, nperseg=512)
    ratio = right / left
    low_band = ratio[(frequencies_hz > 300) & (frequencies_hz < 700)]
    high_band = ratio[(frequencies_hz > 1_000) & (frequencies_hz < 4_000)]
    itd_s = np.median(np.angle(low_band)) / (2 * np.pi * 500)
    ild_db = np.median(20 * np.log10(abs(high_band)))
    return itd_s, ild_db


@settings(max_examples=8)
@given(boundaries=st.lists(st.integers(0, FS), max_size=60), low_latency=st.booleans())
def test_stream_equals_causal_output_for_any_block_sizes(binaural_scenes, boundaries, low_latency):
    mixture = binaural_scenes[0].mixture[:FS]
    name = "mvdr+se+compressor"
    options = {"low_latency": low_latency, "binaural": True, "audiogram": "mild", "full_scale": 90}
    stream = optenh.Stream(FS, name, **options)

    output = np.concatenate(list(stream.process_blocks(np.split(mixture, sorted(boundaries)))))

    # In a stream, the compressor's filters receive 2 ms of enhanced samples past the end.
    expected = optenh.enhance(mixture, FS, name, causal=True, **options)
    np.testing.assert_allclose(output[:-32], expected[:-32], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("low_latency", [False, True])
def test_enhance_improves_mbstoi(binaural_scenes, low_latency):
    for scene in binaural_scenes:
        output = optenh.enhance(scene.mixture, FS, binaural=True, low_latency=low_latency)

        input_mbstoi = optenh.score(scene.mixture, FS, scene.reference, "mbstoi")["mbstoi"]
        assert optenh.score(output, FS, scene.reference, "mbstoi")["mbstoi"] > input_mbstoi


@pytest.mark.parametrize("low_latency", [False, True])
def test_enhance_preserves_interaural_cues_of_talker(binaural_scenes, low_latency):
    for scene in binaural_scenes:
        output = optenh.enhance(scene.mixture, FS, binaural=True, low_latency=low_latency)

        itd_s, ild_db = estimate_interaural_cues(output, scene.reference)
        expected_itd_s, expected_ild_db = estimate_interaural_cues(scene.reference, scene.reference)
        assert abs(itd_s - expected_itd_s) < 80e-6
        # The microphones' gain errors are unknown to the enhancer, and differ with an SD of 1.4 dB.
        assert abs(ild_db - expected_ild_db) < 2.8


@pytest.mark.parametrize("name", ["se", "se+compressor"])
def test_both_ears_get_same_gain(binaural_scenes, name):
    signal = binaural_scenes[0].mixture[:, :1] * [1, 0.25]

    output = optenh.enhance(signal, FS, name, binaural=True, audiogram="mild")

    np.testing.assert_allclose(output[:, 1], 0.25 * output[:, 0], atol=1e-6)


def test_single_channel_function_is_applied_to_each_ear(binaural_scenes):
    mixture = binaural_scenes[0].mixture

    output = optenh.enhance(mixture, FS, lambda signal, fs: signal / 2, binaural=True)

    np.testing.assert_allclose(output, mixture / 2)
