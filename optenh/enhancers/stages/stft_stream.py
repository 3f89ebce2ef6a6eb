"""MVDR, SE or both on blocks of audio as they arrive."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from optenh.audio import Signal
from optenh.audio.stft import Spectrum
from optenh.enhancers.base import BlockProcessor, ProcessingMode
from optenh.enhancers.dsp.causal_analysis import CausalAnalyzer
from optenh.enhancers.dsp.framing import Framing
from optenh.enhancers.look import Look
from optenh.enhancers.parameters import Params
from optenh.enhancers.stages import se
from optenh.enhancers.stages.stft_stage import (
    ProcessorState,
    StftParams,
    split_params,
    uses_beamformer,
)


class StftStream(BlockProcessor):
    """The causal form of `stft_stage`.

    A change of the parameters applies from the next frame that the input completes, and a change
    of the look from the next update of the analysis.

    Args:
        stage_names: `["mvdr"]`, `["se"]` or `["mvdr", "se"]`.
        mode: A causal processing mode.
        fs: Sample rate in Hz.
        mics: Microphone positions in metres, shape (channels, 3), or None if they are unknown.
    """

    def __init__(
        self, stage_names: Sequence[str], mode: ProcessingMode, fs: int, mics: np.ndarray | None
    ) -> None:
        self._stage_names = stage_names
        self._mode = mode
        self._fs = fs
        self._mics = mics
        self._framing = framing = Framing.from_mode(mode, fs)
        self.latency = 2 * framing.hop
        self._branches: list[_PolyphaseBranch] = []  # The first block gives the channel count.
        self._input_buffer = np.empty((0, 0), np.float32)
        self._output_buffer = np.zeros((self.latency, mode.output_channel_count))
        self._previous_frame = np.empty(
            (0, mode.output_channel_count, framing.bin_count), np.complex64
        )
        self._frame_index = 0
        self._params: Params | None = None

    def set_look(self, look: Look | None) -> None:
        self._mode = replace(self._mode, look=look)
        for branch in self._branches:
            branch.analyzer.look = look

    def get_band_powers(self) -> np.ndarray | None:
        return self._branches[0].analyzer.band_powers if self._branches else None

    def process(self, block: Signal, params: Params) -> Signal:
        framing = self._framing
        if params is not self._params:
            self._params = params
            self._stft_params = split_params(params)
        if not self._branches:
            self._create_branches(channel_count=block.shape[1])
        self._input_buffer = np.concatenate(
            [self._input_buffer, block.T[: len(self._input_buffer)]], axis=1, dtype=np.float32
        )
        if frame_count := (self._input_buffer.shape[1] - framing.padding_length) // framing.hop:
            self._process_frames(frame_count, self._stft_params)
        output = self._output_buffer[: len(block)]
        self._output_buffer = self._output_buffer[len(block) :]
        return output

    def _create_branches(self, channel_count: int) -> None:
        fs, framing, mode = self._fs, self._framing, self._mode
        is_spatial = uses_beamformer(self._stage_names, channel_count)
        for _ in range(framing.branch_count):
            analyzer = CausalAnalyzer(
                fs, framing.bin_count, self._mics, is_spatial=is_spatial, mode=mode
            )
            state = ProcessorState(fs, framing, mode)
            self._branches.append(_PolyphaseBranch(analyzer, state, se.NAME in self._stage_names))
        used_channel_count = channel_count if is_spatial else mode.output_channel_count
        self._input_buffer = np.zeros((used_channel_count, framing.padding_length), np.float32)

    def _process_frames(self, frame_count: int, params: StftParams) -> None:
        """Consume `frame_count` hops of the input buffer, and append to the output buffer."""
        framing = self._framing
        consumed_length = frame_count * framing.hop
        samples = self._input_buffer[:, : framing.padding_length + consumed_length]
        spectra = framing.deinterleave_frames(framing.transform_buffer(samples))
        muted_masks = framing.deinterleave_frames(framing.find_muted_frames(samples, self._fs))
        self._input_buffer = self._input_buffer[:, consumed_length:]

        branch_outputs = []
        for offset, (spectrum, is_muted) in enumerate(zip(spectra, muted_masks, strict=True)):
            branch = self._branches[(self._frame_index + offset) % framing.branch_count]
            branch_outputs.append(branch.step(spectrum, is_muted, params))
        self._frame_index += frame_count

        # Each hop of the output is the overlap of two consecutive frames.
        enhanced = np.concatenate([self._previous_frame, framing.interleave_frames(branch_outputs)])
        self._previous_frame = enhanced[-1:]
        self._output_buffer = np.concatenate(
            [self._output_buffer, framing.synthesize_signal(enhanced)]
        )


class _PolyphaseBranch:
    """Analyses and enhances the frames of one branch, which are 16 ms apart."""

    def __init__(self, analyzer: CausalAnalyzer, state: ProcessorState, has_se: bool) -> None:
        self.analyzer = analyzer
        self._state = state
        self._has_se = has_se

    def step(self, spectrum: Spectrum, is_muted: np.ndarray, params: StftParams) -> Spectrum:
        """Return the enhanced frames, shape (frames, output channels, bins)."""
        outputs = []
        for analysis in self.analyzer.step(spectrum, is_muted):
            output = self._state.apply_mvdr(analysis, params.mvdr)
            if self._has_se:
                output = self._state.apply_se(output, analysis, params.se)
            outputs.append(output)
        return np.concatenate(outputs)
