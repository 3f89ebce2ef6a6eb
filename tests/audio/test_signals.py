import numpy as np
import pytest

from optenh import InputError
from optenh.audio import as_rate, as_signal


@pytest.mark.parametrize(
    ("samples", "dtype"), [([-32768, 0, 16384], np.int16), ([0, 128, 192], np.uint8)]
)
def test_as_signal_scales_integer_pcm_to_full_scale(samples, dtype):
    assert as_signal(np.array(samples, dtype))[:, 0].tolist() == [-1, 0, 0.5]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "empty"),
        ([0.0, np.nan], "NaN"),
        (np.zeros((2, 16000)), "Transpose"),
        (np.zeros(9, complex), "real numbers"),
        ("speech.wav", "real numbers"),
        ([[0.0], [0.0, 0.1]], "can't be converted"),
        (np.array([-20_000, 30_001], np.int64), "int64 values from -20000 to 30001.*32768"),
        ([-20_000, 30_001], "full scale is unknown"),
        (np.arange(-9000, 9000, dtype=np.int32), "full scale is unknown"),
    ],
)
def test_as_signal_rejects_invalid_samples(samples, message):
    with pytest.raises(InputError, match=message):
        as_signal(samples)


@pytest.mark.parametrize("step", [2**8, 2**24 + 1], ids=["quiet 24-bit", "32-bit"])
def test_as_signal_scales_int32_pcm(step):
    samples = np.tile(np.arange(-100, 100, dtype=np.int32) * step, 100)
    np.testing.assert_array_equal(as_signal(samples)[:, 0], samples / 2**31)


@pytest.mark.neural
@pytest.mark.parametrize("dtype_name", ["float32", "bfloat16"])
def test_as_signal_accepts_tensor_with_gradient(dtype_name):
    import torch

    tensor = torch.tensor([0.5, -0.25], dtype=getattr(torch, dtype_name), requires_grad=True)
    assert as_signal(tensor).tolist() == [[0.5], [-0.25]]


@pytest.mark.parametrize("fs", [16, 0, 16000.5, "16000", None])
def test_as_rate_rejects_invalid_sample_rate(fs):
    with pytest.raises(InputError, match=f"sample rate .* got {fs!r}"):
        as_rate(fs)
