"""The network for all architectures: a front end for each feature, then a sequence model.

Front ends halve the frame rate, so the network scores 25 frames a second. The score of an
utterance is the mean over its frames, as in STOI-Net (Zezario et al., 2020).

The attribute names of these modules are the keys of `model.safetensors`, and the order of their
parameters is that of the optimiser state in a checkpoint. Changing either breaks stored models.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from optenh.hearing import cochlea
from optenh.neural.config import SAMPLE_RATE_HZ, ModelMetadata
from optenh.neural.features import (
    HOP_LENGTH,
    MEL_BAND_COUNT,
    Features,
    compress_power,
    compute_mel_centers,
)

FILTER_COUNT = 40
FILTER_TAP_COUNT = 161
FILTER_STRIDE_SAMPLES = 20
BAND_COUNTS = {
    "spectrum": MEL_BAND_COUNT,
    "waveform": FILTER_COUNT,
    "ear_model": cochlea.BAND_COUNT,
}


class NetworkOutput(NamedTuple):
    """The predictions for a batch. Scores are z-scores: see `PredictionTarget`.

    Attributes:
        scores: Shape (batch, targets).
        frame_scores: Shape (batch, ears, frames, targets).
        system_logits: Shape (batch, systems), or None without a system classifier.
    """

    scores: Tensor
    frame_scores: Tensor
    system_logits: Tensor | None


class PredictorNetwork(nn.Module):
    """The network that `metadata` describes, with random weights. Both ears share the weights.

    Attributes:
        inputs: The front end of each feature.
        join: Projects the concatenated outputs of the front ends.
        head: The sequence model.
        score: Maps each frame to a score for each target.
        system: The auxiliary system classifier, if any.
    """

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__()
        config = metadata.model
        width = config.width
        self.inputs = _create_frontends(metadata)
        self.join = nn.Sequential(nn.Linear(len(self.inputs) * width, width), nn.ReLU())
        self.head = HEAD_CLASSES[config.head](width)
        self.score = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, len(metadata.targets))
        )
        self.system = nn.Linear(width, metadata.systems) if metadata.systems else None
        self._signs = [1 if target.direction == "higher" else -1 for target in metadata.targets]
        self._uses_better_ear = config.ears == "better"

    def forward(self, features: Features) -> NetworkOutput:
        """Score a batch of features, each of shape (batch, ears, frames, ...)."""
        batch_and_ears = next(iter(features.values())).shape[:2]
        embeddings = [
            frontend(features[name].flatten(0, 1).float()) for name, frontend in self.inputs.items()
        ]
        # Broadcasting repeats the audiogram's embedding for every frame.
        concatenated = torch.cat(torch.broadcast_tensors(*embeddings), dim=2)
        hidden = self.head(self.join(concatenated))
        frame_scores = self.score(hidden).unflatten(0, batch_and_ears)
        scores = self._pool_ears(frame_scores.mean(dim=2))
        system_logits = None
        if self.system is not None:
            system_logits = self.system(hidden.unflatten(0, batch_and_ears).mean(dim=(1, 2)))
        return NetworkOutput(scores, frame_scores, system_logits)

    def _pool_ears(self, ear_scores: Tensor) -> Tensor:
        """Reduce (batch, ears, targets) to (batch, targets)."""
        if not self._uses_better_ear:
            return ear_scores.mean(dim=1)
        signs = ear_scores.new_tensor(self._signs)
        return signs * (signs * ear_scores).amax(dim=1)


def _create_frontends(metadata: ModelMetadata) -> nn.ModuleDict:
    """Return a module for each feature, with the output shape (batch, frames / 2, width)."""
    config = metadata.model
    frontend_class = _ConvolutionalFrontend if "cnn" in config.head else _FramePairFrontend
    frontends = nn.ModuleDict()
    for name in config.features:
        if name in BAND_COUNTS:
            frontends[name] = frontend_class(BAND_COUNTS[name], config.width)
    if "waveform" in config.features:
        frontends["waveform"] = nn.Sequential(_LearnedFilterbank(), frontends["waveform"])
    if "encoder" in config.features:
        layer_count, hidden_size = metadata.layers
        frontends["encoder"] = _WeightedLayerSum(layer_count, hidden_size, config.width)
    if metadata.level_input:
        frontends["level"] = nn.Linear(1, config.width)
    if config.audiogram == "embedding":
        projection = nn.Linear(len(cochlea.AUDIOGRAM_FREQUENCIES_HZ), config.width)
        frontends["audiogram"] = nn.Sequential(projection, nn.ReLU())
    return frontends


class _LearnedFilterbank(nn.Module):
    """FIR filters on the waveform, initialised as band-pass filters on the mel scale."""

    def __init__(self) -> None:
        super().__init__()
        centers_hz = torch.tensor(compute_mel_centers(FILTER_COUNT))
        times_s = torch.arange(FILTER_TAP_COUNT) / SAMPLE_RATE_HZ
        cycles = torch.outer(centers_hz, times_s)
        taps = torch.cos(2 * torch.pi * cycles).float() * torch.hann_window(FILTER_TAP_COUNT)
        self.taps = nn.Parameter(taps[:, None])

    def forward(self, frames: Tensor) -> Tensor:
        """Map samples, (batch, frames, hop), to log band powers, (batch, frames, filters)."""
        waveforms = frames.flatten(1)[:, None]
        band_signals = nn.functional.conv1d(
            waveforms, self.taps, stride=FILTER_STRIDE_SAMPLES, padding=FILTER_TAP_COUNT // 2
        )
        power = nn.functional.avg_pool1d(band_signals**2, HOP_LENGTH // FILTER_STRIDE_SAMPLES)
        return compress_power(power.mT)


class _ConvolutionalFrontend(nn.Module):
    """Four convolutions over time and frequency. Each halves the bands; the second, the frames."""

    def __init__(self, band_count: int, width: int) -> None:
        super().__init__()
        channel_counts = [2, width // 4, 3 * width // 8, width // 2, width // 2]
        time_strides = [1, 2, 1, 1]
        self.layers = nn.Sequential()
        for index, time_stride in enumerate(time_strides):
            convolution = nn.Conv2d(
                channel_counts[index],
                channel_counts[index + 1],
                kernel_size=3,
                stride=(time_stride, 2),
                padding=1,
            )
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
            self.layers.extend([convolution, nn.ReLU(inplace=True)])
        output_band_count = math.ceil(band_count / 2 ** len(time_strides))
        self.out = nn.Linear(channel_counts[-1] * output_band_count, width)

    def forward(self, levels: Tensor) -> Tensor:
        """Map (batch, frames, bands) to (batch, frames / 2, width)."""
        # The second input channel has the long-term spectrum removed.
        centered_levels = 2 * (levels - levels.mean(dim=1, keepdim=True))
        channels_last = torch.stack([levels, centered_levels], dim=3)
        feature_maps = self.layers(channels_last.permute(0, 3, 1, 2))
        return self.out(feature_maps.permute(0, 2, 3, 1).flatten(2))


class _FramePairFrontend(nn.Module):
    """A linear projection of each pair of consecutive frames."""

    def __init__(self, band_count: int, width: int) -> None:
        super().__init__()
        self.out = nn.Linear(2 * band_count, width)

    def forward(self, levels: Tensor) -> Tensor:
        """Map (batch, frames, bands) to (batch, frames / 2, width)."""
        batch_size, _, band_count = levels.shape
        return self.out(levels.reshape(batch_size, -1, 2 * band_count))


class _WeightedLayerSum(nn.Module):
    """A learned convex combination of an encoder's layers, then a linear projection."""

    def __init__(self, layer_count: int, hidden_size: int, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(layer_count))
        self.out = nn.Linear(hidden_size, width)

    def forward(self, hidden_states: Tensor) -> Tensor:
        """Map (batch, frames, layers, hidden_size) to (batch, frames, width)."""
        return self.out(self.weights.softmax(dim=0) @ hidden_states)


class _DilatedConvolutionHead(nn.Module):
    """Residual dilated convolutions over time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv1d(width, width, kernel_size=3, padding=dilation, dilation=dilation)
            for dilation in (1, 2, 4, 8)
        )

    def forward(self, frames: Tensor) -> Tensor:
        for layer in self.layers:
            frames = frames + layer(frames.mT).relu().mT
        return frames


class _BlstmHead(nn.Module):
    """A bidirectional LSTM and self-attention, each with a residual connection."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.attention = nn.MultiheadAttention(width, num_heads=2, batch_first=True)

    def forward(self, frames: Tensor) -> Tensor:
        lstm_output, _ = self.lstm(frames)
        frames = frames + lstm_output
        attention_output, _ = self.attention(frames, frames, frames, need_weights=False)
        return frames + attention_output


class _TransformerHead(nn.Module):
    """A transformer encoder. `order` is its convolutional positional encoding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.order = nn.Conv1d(width, width, kernel_size=9, padding=4, groups=8)
        layer = nn.TransformerEncoderLayer(
            width, nhead=4, dim_feedforward=2 * width, batch_first=True, norm_first=True
        )
        self.layers = nn.TransformerEncoder(layer, num_layers=2, enable_nested_tensor=False)

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames + self.order(frames.mT).mT)


# Each preserves the shape (batch, frames, width).
HEAD_CLASSES: dict[str, type[nn.Module]] = {
    "cnn": _DilatedConvolutionHead,
    "blstm": _BlstmHead,
    "cnn+blstm": _BlstmHead,
    "transformer": _TransformerHead,
}
