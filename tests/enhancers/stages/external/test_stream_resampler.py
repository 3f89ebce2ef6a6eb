import numpy as np
import pytest

from optenh.enhancers.stages.external.stream_resampler import StreamResampler


@pytest.mark.parametrize(("fs", "new_fs"), [(16_000, 48_000), (48_000, 16_000), (44_100, 16_000)])
def test_tone_is_resampled_without_delay_and_within_the_look_ahead(fs, new_fs):
    def create_tone(sample_count, rate):
        return np.sin(2 * np.pi * 3_000 * np.arange(sample_count) / rate)[:, None]

    resampler = StreamResampler(fs, new_fs)
    ends = np.cumsum(np.random.default_rng(0).integers(0, 200, 40))

    outputs = [resampler.step(block) for block in np.split(create_tone(ends[-1], fs), ends[:-1])]

    output_ends_s = np.cumsum([len(output) for output in outputs]) / new_fs
    assert np.all(ends / fs - output_ends_s <= resampler.look_ahead_s + 1e-12)
    output = np.concatenate(outputs)
    onset = new_fs // 200
    np.testing.assert_allclose(output[onset:], create_tone(len(output), new_fs)[onset:], atol=2e-4)
