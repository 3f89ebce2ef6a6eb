"""The `wpe` stage: weighted prediction error. `linear_prediction` describes the method."""

from math import ceil

import numpy as np

from optenh.audio import Signal
from optenh.audio.stft import istft, stft
from optenh.enhancers.base import BlockProcessor, ProcessingMode, Processor, Stage
from optenh.enhancers.blocks import process_signal
from optenh.enhancers.dsp.silence import SilenceMask, find_muted_frames
from optenh.enhancers.linear_prediction.causal import ReverbPredictor
from optenh.enhancers.linear_prediction.layout import FilterLayout, distribute_taps
from optenh.enhancers.linear_prediction.offline import dereverberate_spectrum
from optenh.enhancers.parameters import Parameter, Params, add_stage_prefix, get_stage_params

NAME = "wpe"
SUMMARY = "Removal of late reverberation from every channel by linear prediction"
OVERLAP = 4  # Frame length in hops.
MIN_FRAMES_PER_COEFFICIENT = 2  # With fewer, the offline filter would predict the speech itself.
MIN_INITIAL_CHANNEL_COUNT = 4
MAX_CAUSAL_COEFFICIENTS = 80  # For each bin and channel; more would not run in real time.
CAUSAL_ONLY_NAMES = ("wpe.time_constant_s", "wpe.loading")


def create_stage(mode: ProcessingMode) -> Stage:
    """Return the stage. Its causal form has no latency, so it also serves `low_latency`."""
    if mode.is_causal:
        parameters = [parameter for parameter in PARAMETERS if not parameter.is_offline_only]
    else:
        parameters = [
            parameter for parameter in PARAMETERS if parameter.name not in CAUSAL_ONLY_NAMES
        ]
    return Stage(
        name=NAME,
        summary=SUMMARY,
        parameters=tuple(parameters),
        prepare=_prepare_causal if mode.is_causal else _prepare_offline,
        create_block_processor=lambda fs, mics: _WpeStream(fs),
        uses_all_channels=True,
    )


def get_framing(params: Params, fs: int, mode: ProcessingMode) -> tuple[int, int]:
    """Return the frame length and the hop in samples, for prefixed parameters and in any mode."""
    hop = _get_hop_length(params[f"{NAME}.frame_ms"], fs)
    return OVERLAP * hop, hop


def _get_hop_length(frame_ms: float, fs: int) -> int:
    return round(frame_ms / OVERLAP / 1000 * fs)


def _create_layout(params: Params, fs: int, max_tap_count: int) -> FilterLayout:
    """Return the layout for this stage's `params`, whose names have no prefix."""
    hop = _get_hop_length(params["frame_ms"], fs)
    return FilterLayout(
        hop=hop,
        overlap=OVERLAP,
        delay_frames=max(round(params["delay_ms"] / (params["frame_ms"] / OVERLAP)), 1),
        tap_counts=distribute_taps(
            min(params["taps"], max_tap_count),
            params["high_band_ratio"],
            bin_count=OVERLAP * hop // 2 + 1,
            fs=fs,
        ),
    )


def _prepare_offline(signal: Signal, fs: int, mics: np.ndarray | None) -> Processor:
    silence = SilenceMask(signal, fs)
    sample_count, channel_count = signal.shape

    def process(params: Params) -> Signal:
        wpe_params = get_stage_params(NAME, params)
        hop = _get_hop_length(wpe_params["frame_ms"], fs)
        max_tap_count = silence.active_count // (hop * channel_count * MIN_FRAMES_PER_COEFFICIENT)
        if max_tap_count == 0:
            return signal.astype(float)
        spectrum = stft(signal, hop, OVERLAP, gain=1 / silence.peak)
        # The silence stays in the signal, so that nothing is predicted across a mute.
        is_muted = find_muted_frames(
            silence.runs,
            fs,
            frame_count=len(spectrum),
            frame_length=OVERLAP * hop,
            hop=hop,
            padding=(OVERLAP - 1) * hop,
        )
        if is_muted.all():
            return signal.astype(float)
        initial_channel_count = max(
            ceil(wpe_params["initial_channel_ratio"] * channel_count),
            min(MIN_INITIAL_CHANNEL_COUNT, channel_count),
        )
        dereverberate_spectrum(
            spectrum,
            is_muted,
            _create_layout(wpe_params, fs, max_tap_count),
            iteration_count=wpe_params["iterations"],
            initial_channel_count=initial_channel_count,
        )
        output = istft(spectrum, hop, OVERLAP, gain=silence.peak)[:sample_count]
        for run in silence.runs:
            output[run] = 0
        return output

    return process


def _prepare_causal(signal: Signal, fs: int, mics: np.ndarray | None) -> Processor:
    return lambda params: process_signal(_WpeStream(fs), signal, params)


class _WpeStream(BlockProcessor):
    """Subtracts from each hop the reverberation that the hops before it predict.

    Parameters take effect at the end of a hop. If they change the layout of the filters, the
    prediction fades out, and the adaptation starts again.
    """

    def __init__(self, fs: int) -> None:
        self._fs = fs
        self._params: Params | None = None
        self._predictor: ReverbPredictor | None = None
        self._hop_samples: Signal = np.empty((0, 1))
        self._reverberation: Signal = np.empty((0, 1))
        self._position = 0  # In the current hop.

    def process(self, block: Signal, params: Params) -> Signal:
        if params is not self._params:
            self._params = params
            self._wpe_params = get_stage_params(NAME, params)
            max_tap_count = max(MAX_CAUSAL_COEFFICIENTS // block.shape[1], 1)
            self._layout = _create_layout(self._wpe_params, self._fs, max_tap_count)
        output = np.empty(block.shape)
        start = 0
        while start < len(block):
            if self._position == len(self._reverberation):
                self._start_hop(block.shape[1])
            part = block[start : start + len(self._reverberation) - self._position]
            hop_range = slice(self._position, self._position + len(part))
            self._hop_samples[hop_range] = part
            output[start : start + len(part)] = part - self._reverberation[hop_range]
            self._position += len(part)
            start += len(part)
        return output

    def _start_hop(self, channel_count: int) -> None:
        self._position = 0
        if self._predictor is None:
            self._predictor = ReverbPredictor(self._layout, self._fs, channel_count)
            self._hop_samples = np.empty((self._layout.hop, channel_count))
            self._reverberation = np.zeros_like(self._hop_samples)
            return
        self._reverberation = self._predictor.step(
            self._hop_samples,
            time_constant_s=self._wpe_params["time_constant_s"],
            loading=self._wpe_params["loading"],
        )
        if self._predictor.layout != self._layout:
            self._reverberation *= np.linspace(1, 0, len(self._reverberation))[:, None]
            self._predictor = None


PARAMETERS = add_stage_prefix(
    NAME,
    Parameter(
        "taps",
        description="Filter length in frames; reduced for short input or a stream of many channels",
        default=6,
        low=1,
        high=20,
        step=1,
        is_integer=True,
        is_searched_by_default=True,
    ),
    Parameter(
        "delay_ms",
        description="Prediction delay; earlier reflections are preserved",
        default=32.0,
        low=16,
        high=64,
        step=8,
        unit="ms",
        is_searched_by_default=True,
    ),
    Parameter(
        "iterations",
        description="Iterations of estimating the speech power and the filter",
        default=3,
        low=1,
        high=5,
        step=1,
        is_integer=True,
        is_offline_only=True,
    ),
    Parameter(
        "frame_ms",
        description="STFT frame length; the hop is a quarter of it",
        default=64.0,
        low=32,
        high=96,
        step=16,
        unit="ms",
        is_searched_by_default=True,
    ),
    Parameter(
        "high_band_ratio",
        description="Filter length above 4 kHz, relative to taps; lower values are faster",
        default=0.5,
        low=0.1,
        high=1,
    ),
    Parameter(
        "initial_channel_ratio",
        description="Fraction of the channels, but at least 4, in all iterations except the last",
        default=0.5,
        low=0.1,
        high=1,
        is_offline_only=True,
    ),
    Parameter(
        "time_constant_s",
        description="Causal only: time constant of the statistics that the filter is fitted to",
        default=10.0,
        low=0.5,
        high=60,
        log=True,
        unit="s",
    ),
    Parameter(
        "loading",
        description="Causal only: regularisation; higher values adapt more slowly, with less error",
        default=30.0,
        low=1,
        high=300,
        log=True,
        is_searched_by_default=True,
    ),
)
