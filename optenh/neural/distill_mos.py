"""Inference with the network of the distillmos package, without its redundant computation."""

import io
from contextlib import redirect_stdout
from functools import cache

import distillmos
import torch
from torch import nn

from optenh.audio import Signal

# Six convolutions with 3 taps, the last with a stride of 2: output frame j depends on the input
# frames 2j - 6 to 2j + 6. So the last 3 output frames depend on the convolutions' own padding.
TIME_STRIDE = 2
EDGE_OUTPUT_FRAME_COUNT = 3
MIN_ZERO_FRAME_COUNT = 14  # Gives the output frame before those 3 an input of only zeros.
FRAME_COUNT_MULTIPLE = 16  # Limits the number of shapes for which PyTorch caches kernels.


class PaddingAwareConvolutions(nn.Module):
    """The package's convolutions, with one output frame computed for all trailing zero frames.

    The result equals that of `layers` up to rounding. `layers` is modified in place.
    """

    def __init__(self, layers: nn.Sequential) -> None:
        super().__init__()
        self.layers = layers.to(memory_format=torch.channels_last)
        for layer in layers:
            if isinstance(layer, nn.LeakyReLU):
                layer.inplace = True

    def forward(self, spectrogram: torch.Tensor) -> torch.Tensor:
        """Map shape (1, 2, bins, frames) to (1, channels, bands, frames / 2)."""
        frame_count = spectrogram.shape[-1]
        is_nonzero = spectrogram.any(dim=(0, 1, 2))
        nonzero_end = int((is_nonzero * torch.arange(1, frame_count + 1)).max())
        end = nonzero_end + MIN_ZERO_FRAME_COUNT
        end += -end % FRAME_COUNT_MULTIPLE
        features = self.layers(spectrogram[..., :end].contiguous(memory_format=torch.channels_last))
        omitted_frame_count = frame_count // TIME_STRIDE - features.shape[-1]
        repeat_counts = torch.ones(features.shape[-1], dtype=torch.long)
        repeat_counts[-EDGE_OUTPUT_FRAME_COUNT - 1] += omitted_frame_count
        return features.repeat_interleave(repeat_counts, dim=-1)


@cache
def load_model() -> nn.Module:
    """Return the pretrained model on the CPU. It is loaded once in each process."""
    # The constructor prints the path of its weights, and draws initial weights at random.
    with redirect_stdout(io.StringIO()), torch.device("cpu"), torch.random.fork_rng(devices=[]):
        model = distillmos.ConvTransformerSQAModel()
    model.cnn.cnn = PaddingAwareConvolutions(model.cnn.cnn)
    return model.float().eval()


def predict_mos(model: nn.Module, window: Signal) -> float:
    """Return the MOS of one window, which the model pads and normalises to a peak of 1.

    Args:
        model: The result of `load_model`.
        window: Up to 7.68 s of audio at 16 kHz, shape (samples,).
    """
    # On a CPU, the fused transformer layers take almost twice as long as the plain ones.
    was_fast_path_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.inference_mode(), torch.device("cpu"):
            return model(torch.tensor(window[None], dtype=torch.float32)).item()
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fast_path_enabled)
