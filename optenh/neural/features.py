"""The fixed input features of a predictor, which have no trainable parameters.

All are float16 tensors. There are 50 frames a second:

    spectrum    (ears, frames, MEL_BAND_COUNT)      log-mel power
    waveform    (ears, frames, HOP_LENGTH)          the samples
    ear_model   (ears, frames, cochlea.BAND_COUNT)  envelopes of HASPI's auditory model (Kates 2013)
    encoder     (ears, frames / 2, layers, size)    hidden states of a pretrained speech encoder
    level       (ears, frames / 2, 1)               log power, for an encoder with an audiogram
    audiogram   (ears, 1, frequencies)              standardised hearing thresholds
"""

import math
import os
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from optenh.audio import Signal
from optenh.audio.signals import pad_or_truncate
from optenh.errors import SetupError
from optenh.hearing import UNIT_RMS_DB_SPL, Ear, Listener, cochlea, msbg
from optenh.hearing.ear_model import resample_to_model_rate
from optenh.neural.config import SAMPLE_RATE_HZ, ModelConfig

HOP_LENGTH = 320  # Samples. It gives the frame rate of Whisper and wav2vec 2.0.
FFT_SIZE = 512
MEL_BAND_COUNT = 80
MEL_BREAK_HZ = 700
MIN_MEL_CENTER_HZ = 50
MAX_MEL_CENTER_HZ = 7_600
MAX_SEGMENT_S = 15
MAX_AMPLITUDE = 6e4  # Within the range of float16.
ENCODER_INPUT_RMS = 0.05  # For speech at 65 dB SPL.
THRESHOLD_OFFSET_DB = 40
THRESHOLD_SCALE_DB = 25
ENVELOPE_SCALE_DB = 20

type Features = dict[str, Tensor]


class PretrainedEncoder(NamedTuple):
    """A frozen `transformers` model, and the feature extractor that prepares its input."""

    model: torch.nn.Module
    preprocessor: Any  # transformers is imported lazily.


def extract_features(
    signal: Signal, listener: Listener, config: ModelConfig, device: str = "cpu"
) -> list[Features]:
    """Calibrate a signal, split it into equal segments, and return the features of each.

    Args:
        signal: Audio at 16 kHz, shape (samples, channels).
        listener: Ignored unless the model takes an audiogram. The signal is then normalised, so
            the features do not depend on its level.
        config: Selects the features.
        device: The PyTorch device of the encoder. The results are on the CPU.

    Returns:
        Features by name, for each segment of at most `MAX_SEGMENT_S` seconds.
    """
    channel_count = 1 if config.ears == "first" else 2
    signal = signal[:, :channel_count]
    if not config.needs_audiogram:
        listener = Listener()
    signal = signal * listener.compute_calibration_gain(signal)
    ear_channels = listener.assign_channels(signal)
    if config.audiogram == "msbg":
        calibrated_listener = listener.model_copy(update={"full_scale": UNIT_RMS_DB_SPL})
        ear_signals = msbg.simulate_hearing_loss(signal, SAMPLE_RATE_HZ, calibrated_listener).T
    else:
        ear_signals = signal.T[[channel for _, channel, *_ in ear_channels]]
    ears = [ear for ear, *_ in ear_channels]
    segment_count = math.ceil(len(signal) / (MAX_SEGMENT_S * SAMPLE_RATE_HZ))
    segments = np.array_split(ear_signals.astype(np.float32), segment_count, axis=1)
    return [_extract_segment_features(segment, ears, config, device) for segment in segments]


def _extract_segment_features(
    segment: np.ndarray, ears: list[Ear], config: ModelConfig, device: str
) -> Features:
    """Return the features of `segment`, shape (ears, samples)."""
    frame_count = segment.shape[1] // (2 * HOP_LENGTH) * 2  # Even: the network merges frame pairs.
    waveforms = torch.from_numpy(np.ascontiguousarray(segment[:, : frame_count * HOP_LENGTH]))
    features: Features = {}
    if "spectrum" in config.features:
        features["spectrum"] = _compute_log_mel_spectrum(waveforms, frame_count)
    if "waveform" in config.features:
        frames = waveforms.view(len(waveforms), frame_count, HOP_LENGTH)
        features["waveform"] = frames.clamp(-MAX_AMPLITUDE, MAX_AMPLITUDE)
    if "ear_model" in config.features:
        envelopes = [
            _compute_auditory_envelopes(waveform.numpy(), ear)
            for waveform, ear in zip(waveforms, ears, strict=True)
        ]
        features["ear_model"] = torch.from_numpy(np.array(envelopes))
    if "encoder" in config.features:
        features["encoder"] = compute_encoder_states(waveforms, str(config.encoder), device)
    if config.needs_level_feature:
        # wav2vec 2.0 normalises the level in its extractor, and again in its first convolution.
        frame_pairs = waveforms.view(len(waveforms), frame_count // 2, 2 * HOP_LENGTH)
        features["level"] = compress_power(frame_pairs.square().mean(dim=2, keepdim=True))
    if config.audiogram == "embedding":
        features["audiogram"] = _standardize_thresholds(ears)
    return {name: values.half().contiguous() for name, values in features.items()}


def compress_power(power: Tensor) -> Tensor:
    """Return the base-10 logarithm of the amplitude for `power`, with a floor at -50 dB."""
    return torch.log10(power + 1e-5) / 2


def compute_mel_centers(band_count: int) -> np.ndarray:
    """Return `band_count` frequencies in Hz that are equally spaced on the mel scale."""
    low = MEL_BREAK_HZ + MIN_MEL_CENTER_HZ
    high = MEL_BREAK_HZ + MAX_MEL_CENTER_HZ
    return np.geomspace(low, high, band_count) - MEL_BREAK_HZ


def _compute_log_mel_spectrum(waveforms: Tensor, frame_count: int) -> Tensor:
    window = torch.hann_window(FFT_SIZE)
    spectrum = torch.stft(waveforms, FFT_SIZE, HOP_LENGTH, window=window, return_complex=True)
    power = (spectrum.real**2 + spectrum.imag**2).mT[:, :frame_count]
    return compress_power(power @ _create_mel_filterbank())


@cache
def _create_mel_filterbank() -> Tensor:
    """Return triangular filters with unit sum, shape (bins, bands)."""
    bin_frequencies_hz = np.linspace(0, SAMPLE_RATE_HZ / 2, FFT_SIZE // 2 + 1)
    bin_spacing_hz = bin_frequencies_hz[1]
    centers_hz = compute_mel_centers(MEL_BAND_COUNT)
    half_widths_hz = np.maximum(np.gradient(centers_hz), bin_spacing_hz)
    weights = (1 - np.abs(bin_frequencies_hz[:, None] - centers_hz) / half_widths_hz).clip(0)
    return torch.tensor(weights / weights.sum(axis=0), dtype=torch.float32)


def _compute_auditory_envelopes(waveform: np.ndarray, ear: Ear) -> np.ndarray:
    """Return the inner hair cell output, averaged over each frame, shape (frames, bands)."""
    frame_count = len(waveform) // HOP_LENGTH
    if not waveform.any():
        return np.zeros((frame_count, cochlea.BAND_COUNT), np.float32)
    resampled = resample_to_model_rate(waveform, SAMPLE_RATE_HZ)
    response = cochlea.compute_basilar_membrane_response(resampled, ear)
    envelopes_db = response.work_buffer
    cochlea.apply_inner_hair_cell_model(response.envelope, ear, out=envelopes_db)
    frames_db = envelopes_db.reshape(frame_count, -1, cochlea.BAND_COUNT)
    return frames_db.mean(axis=1) / ENVELOPE_SCALE_DB


def _standardize_thresholds(ears: list[Ear]) -> Tensor:
    thresholds = [ear.interpolate_thresholds(cochlea.AUDIOGRAM_FREQUENCIES_HZ) for ear in ears]
    thresholds_db = torch.tensor(np.array(thresholds))
    return (thresholds_db[:, None] - THRESHOLD_OFFSET_DB) / THRESHOLD_SCALE_DB


@cache
def load_encoder(name: str, device: str) -> PretrainedEncoder:
    """Load a speech encoder from a directory or from huggingface.co onto a PyTorch `device`."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = transformers.AutoModel.from_pretrained(name, trust_remote_code=False)
        preprocessor = transformers.AutoFeatureExtractor.from_pretrained(
            name, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise SetupError(
            f"model.encoder: cannot load {name} ({cause}); check the name or path"
        ) from None
    sample_rate = getattr(preprocessor, "sampling_rate", None)
    if sample_rate != SAMPLE_RATE_HZ:
        raise SetupError(
            f"model.encoder: {name} has sampling_rate {sample_rate}; expected a speech encoder "
            f"for {SAMPLE_RATE_HZ} Hz, such as Whisper or wav2vec 2.0"
        )
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    return PretrainedEncoder(model.float().to(device).eval(), preprocessor)


@torch.no_grad()
def compute_encoder_states(waveforms: Tensor, name: str, device: str) -> Tensor:
    """Return the layer-normalised hidden states of all layers of a pretrained encoder.

    Args:
        waveforms: Calibrated audio with an even number of frames, shape (ears, samples).
        name: The encoder's directory, or its name on huggingface.co.
        device: The PyTorch device on which the encoder runs.

    Returns:
        Shape (ears, frames / 2, layers, size). Averaging frame pairs halves the feature cache.
    """
    model, preprocessor = load_encoder(name, device)
    frame_count = waveforms.shape[1] // HOP_LENGTH
    padded_length = (frame_count + 1) * HOP_LENGTH  # wav2vec 2.0 drops one frame.
    padded = pad_or_truncate(ENCODER_INPUT_RMS * waveforms.numpy(), padded_length)
    inputs = preprocessor(list(padded), sampling_rate=SAMPLE_RATE_HZ, return_tensors="pt")
    output = model(inputs[preprocessor.model_input_names[0]].to(device), output_hidden_states=True)
    states = torch.stack(output.hidden_states, dim=2)[:, :frame_count]  # Whisper pads to 30 s.
    states = torch.nn.functional.layer_norm(states, states.shape[-1:])
    return states.unflatten(1, (-1, 2)).mean(dim=2).cpu()
