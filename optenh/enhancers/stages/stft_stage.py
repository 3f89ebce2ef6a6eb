"""MVDR, SE or both as one stage, between one STFT and its inverse.

This module processes a complete signal, in any mode, and caches what trials have in common.
`stft_stream.StftStream` computes the same causal output block by block, with the same `Framing`,
`CausalAnalyzer` and `ProcessorState`.

Digital silence updates no estimator. Offline, it is removed from the input and inserted into the
output. A stream cannot remove samples, so it holds its estimates in the frames that contain any.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from optenh.audio import Signal
from optenh.audio.stft import HOP_S, Spectrum
from optenh.enhancers.base import ProcessingMode, Processor, Stage
from optenh.enhancers.defaults import FORMER_DEFAULTS
from optenh.enhancers.dsp.causal_analysis import CausalAnalyzer
from optenh.enhancers.dsp.frame_analysis import FrameAnalysis, analyze_offline
from optenh.enhancers.dsp.framing import Framing, concatenate_frames
from optenh.enhancers.dsp.mvdr_weights import Beamformer
from optenh.enhancers.dsp.silence import SilenceMask
from optenh.enhancers.parameters import Parameter, Params, Value, add_stage_prefix, get_stage_params
from optenh.enhancers.stages import mvdr, se

STAGE_MODULES = {mvdr.NAME: mvdr, se.NAME: se}
# It takes the prefix of the first stage.
FRAME_LENGTH_PARAMETER = Parameter(
    "frame_ms",
    description="STFT frame length, shared with an se stage that follows",
    default=48.0,
    low=32,
    high=64,
    step=16,
    unit="ms",
    is_offline_only=True,
)


class StftParams(NamedTuple):
    """A value for every parameter of MVDR and of SE, by its name without the prefix."""

    mvdr: Params
    se: Params


def split_params(params: Params) -> StftParams:
    """Return the parameters of MVDR and of SE, with no effect for those that a mode omits."""
    all_params = {**FORMER_DEFAULTS, **params}
    return StftParams(
        mvdr=get_stage_params(mvdr.NAME, all_params), se=get_stage_params(se.NAME, all_params)
    )


def get_framing(first_stage_name: str, params: Params, fs: int, mode: ProcessingMode) -> Framing:
    """Return the framing for `params`, whose `frame_ms` has the prefix `first_stage_name`."""
    framing = Framing.from_mode(mode, fs)
    if frame_ms := params.get(f"{first_stage_name}.{FRAME_LENGTH_PARAMETER.name}"):
        return replace(framing, overlap=round(frame_ms / 1000 / HOP_S))
    return framing


def create_stage(stage_names: Sequence[str], mode: ProcessingMode) -> Stage:
    """Return the stage for `["mvdr"]`, `["se"]` or `["mvdr", "se"]`."""
    has_mvdr = mvdr.NAME in stage_names
    parameters = [
        *(parameter for name in stage_names for parameter in STAGE_MODULES[name].PARAMETERS),
        *add_stage_prefix(stage_names[0], FRAME_LENGTH_PARAMETER),
    ]
    if mode.is_causal and not mode.binaural:  # Its defaults give weight to the geometric model.
        parameters = [
            replace(parameter, is_searched_by_default=True)
            if parameter.name in mvdr.MAIN_GEOMETRIC_PARAMETER_NAMES
            else parameter
            for parameter in parameters
        ]
    omitted_names = set()
    if not has_mvdr:
        omitted_names.update({"se.spatial_weight", "se.residual_weight"})
    if not mode.binaural:
        omitted_names.add("mvdr.ambience")
    if mode.is_causal:
        omitted_names.update(
            parameter.name for parameter in parameters if parameter.is_offline_only
        )
    return Stage(
        name="+".join(stage_names),
        summary=", then ".join(STAGE_MODULES[name].SUMMARY for name in stage_names),
        parameters=tuple(
            parameter for parameter in parameters if parameter.name not in omitted_names
        ),
        prepare=partial(_prepare_signal, stage_names, mode),
        needs_array=has_mvdr,
        uses_all_channels=has_mvdr,
        is_fast=True,
    )


class ProcessorState:
    """The adaptive state of MVDR and SE during one pass over the frames of one polyphase branch.

    All methods return spectra of shape (frames, output channels, bins).
    """

    def __init__(self, fs: int, framing: Framing, mode: ProcessingMode) -> None:
        self._fs = fs
        # A causal analysis marks the frames that contain padding as muted.
        self._padded_frame_count = 0 if mode.is_causal else framing.padded_frame_count
        self._output_channel_count = mode.output_channel_count
        self._beamformer: Beamformer | None = None
        self._spectral_enhancer: se.SpectralEnhancer | None = None

    def pass_through(self, spectrum: Spectrum) -> Spectrum:
        """Return the first channel, or both ears, unprocessed."""
        return np.ascontiguousarray(spectrum[:, : self._output_channel_count])

    def apply_mvdr(self, analysis: FrameAnalysis, params: Params) -> Spectrum:
        """Beamform the next frames. Without an array or a talker direction, pass them through."""
        # With positions it runs before there is a direction too, to estimate the pause coherence.
        if analysis.is_steered or analysis.array_model:
            if self._beamformer is None:
                self._beamformer = Beamformer(analysis.array_model)
            output = mvdr.apply_beamformer(self._beamformer, analysis, params)
            if analysis.is_steered:
                return output
        return self.pass_through(analysis.spectrum)

    def apply_se(self, spectrum: Spectrum, analysis: FrameAnalysis, params: Params) -> Spectrum:
        """Suppress noise and reverberation in `spectrum`, the result of `apply_mvdr`."""
        if analysis.is_muted:
            if self._spectral_enhancer is None:  # The first frames are taken for noise.
                return spectrum * np.float32(10 ** (params["gain_floor_db"] / 20))
            return self._spectral_enhancer.apply_last_gain(spectrum)
        if self._spectral_enhancer is None:
            initial_frames = spectrum[: self._padded_frame_count + 1]
            self._spectral_enhancer = se.SpectralEnhancer(initial_frames, self._fs)
        return self._spectral_enhancer.step(spectrum, analysis, params)


def uses_beamformer(stage_names: Sequence[str], channel_count: int) -> bool:
    """Return whether the input is beamformed. A single channel passes through `mvdr`."""
    return mvdr.NAME in stage_names and channel_count > 1


def _prepare_signal(
    stage_names: Sequence[str],
    mode: ProcessingMode,
    signal: Signal,
    fs: int,
    mics: np.ndarray | None,
) -> Processor:
    if not uses_beamformer(stage_names, signal.shape[1]):
        signal = signal[:, : mode.output_channel_count]
    if mode.is_causal:  # A stream cannot know its peak, so the input is not normalised.
        return _prepare_frames(stage_names, mode, signal, fs, mics, scale=1.0)
    silence = SilenceMask(signal, fs)
    if silence.active_count == 0:
        return lambda params: np.zeros((len(signal), mode.output_channel_count))
    active_samples = silence.remove_silence(signal)
    process = _prepare_frames(stage_names, mode, active_samples, fs, mics, scale=silence.peak)
    return lambda params: silence.insert_silence(process(params))


def _prepare_frames(
    stage_names: Sequence[str],
    mode: ProcessingMode,
    signal: Signal,
    fs: int,
    mics: np.ndarray | None,
    *,
    scale: float,
) -> Processor:
    """Return the processor for `signal`, which is divided by `scale` before the analysis."""
    is_spatial = uses_beamformer(stage_names, signal.shape[1])

    @lru_cache(maxsize=3)  # One entry for each frame length.
    def analyze_branches(framing: Framing) -> list[list[FrameAnalysis]]:
        """Return the analyses of consecutive blocks of frames, for each branch."""
        if mode.is_causal:
            create_analyzer = partial(
                CausalAnalyzer, fs, framing.bin_count, mics, is_spatial=is_spatial, mode=mode
            )
            return _analyze_causal_branches(signal, fs, framing, create_analyzer)
        analysis = analyze_offline(
            framing.transform_signal(signal, gain=1 / scale),
            fs,
            mics,
            is_spatial=is_spatial,
            padded_frame_count=framing.padded_frame_count,
            mode=mode,
        )
        return [[analysis]]

    @lru_cache(maxsize=Framing.from_mode(mode, fs).branch_count)  # The latest MVDR parameters only.
    def beamform_branch(
        framing: Framing, branch_index: int, mvdr_items: tuple[tuple[str, Value], ...]
    ) -> list[Spectrum]:
        state = ProcessorState(fs, framing, mode)
        analyses = analyze_branches(framing)[branch_index]
        return [state.apply_mvdr(analysis, dict(mvdr_items)) for analysis in analyses]

    def enhance_branch(framing: Framing, branch_index: int, params: StftParams) -> Spectrum:
        state = ProcessorState(fs, framing, mode)
        analyses = analyze_branches(framing)[branch_index]
        blocks = beamform_branch(framing, branch_index, tuple(params.mvdr.items()))
        if se.NAME in stage_names:
            blocks = [
                state.apply_se(block, analysis, params.se)
                for block, analysis in zip(blocks, analyses, strict=True)
            ]
        return concatenate_frames(blocks)

    def process(params: Params) -> Signal:
        framing = get_framing(stage_names[0], params, fs, mode)
        stft_params = split_params(params)
        spectrum = framing.interleave_frames(
            [enhance_branch(framing, index, stft_params) for index in range(framing.branch_count)]
        )
        return framing.synthesize_signal(spectrum, gain=scale)[: len(signal)]

    return process


def _analyze_causal_branches(
    signal: Signal, fs: int, framing: Framing, create_analyzer: Callable[[], CausalAnalyzer]
) -> list[list[FrameAnalysis]]:
    samples = framing.pad_signal(signal)
    spectra = framing.deinterleave_frames(framing.transform_buffer(samples))
    muted_masks = framing.deinterleave_frames(framing.find_muted_frames(samples, fs))
    return [
        list(create_analyzer().step(spectrum, is_muted))
        for spectrum, is_muted in zip(spectra, muted_masks, strict=True)
    ]
