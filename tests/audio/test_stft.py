import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optenh.audio.stft import istft, stft


@settings(deadline=None)  # The first example compiles a kernel.
@given(
    length=st.integers(1, 5000),
    fs=st.sampled_from([8000, 16000, 22050, 44100, 48000]),
    overlap=st.integers(2, 4),
)
def test_istft_inverts_stft(length, fs, overlap):
    signal = np.random.default_rng(length).uniform(-1, 1, (length, 1))
    hop = fs // 62

    reconstructed = istft(stft(signal, hop, overlap), hop, overlap)

    np.testing.assert_allclose(reconstructed[:length], signal, atol=2e-6)


def test_stft_of_tone_peaks_at_its_frequency_bin():
    # Bins are 16000 / 512 = 31.25 Hz apart, so 1 kHz is bin 32.
    tone = np.sin(2 * np.pi * 1000 * np.arange(8000) / 16000)[:, None]

    assert np.abs(stft(tone, hop=256)[10, 0]).argmax() == 32


@pytest.mark.parametrize("overlap", [2, 3, 8])
def test_istft_inverts_stft_with_asymmetric_window(overlap):
    signal = np.random.default_rng(0).uniform(-1, 1, (1000, 1))
    spectrum = stft(signal, 64, overlap, asymmetric_window=True)

    reconstructed = istft(spectrum, 64, overlap, asymmetric_window=True)

    np.testing.assert_allclose(reconstructed[:1000], signal, atol=2e-6)
