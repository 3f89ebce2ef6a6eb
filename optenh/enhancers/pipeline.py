"""`Enhancer`: a sequence of stages, with one check of the microphones in front of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, groupby
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from optenh.audio import Signal, as_rate, as_signal, hrtf
from optenh.audio.coherence import as_positions, check_position_count
from optenh.enhancers import segments
from optenh.enhancers.base import OFFLINE_MODE, BlockProcessor, ProcessingMode, Processor, Stage
from optenh.enhancers.blocks import process_blocks
from optenh.enhancers.chain import create_processor_chain, prepare_stages
from optenh.enhancers.defaults import get_default_overrides
from optenh.enhancers.look import Look
from optenh.enhancers.microphones.faults import FaultHandler, RecordingFaults, log_fault
from optenh.enhancers.microphones.selection import MonitoredStages
from optenh.enhancers.parameters import Parameter, Params, Value
from optenh.enhancers.stages import compressor
from optenh.enhancers.stages.external.class_adapter import MAX_LOW_LATENCY_MS
from optenh.errors import InputError, format_unknown_name


@dataclass(frozen=True, kw_only=True)
class Enhancer:
    """Stages that run in sequence. `build_enhancer` creates one."""

    name: str
    stages: tuple[Stage, ...]
    mode: ProcessingMode = OFFLINE_MODE

    @property
    def has_compressor(self) -> bool:
        """Whether the last stage is the compressor, which makes the output listener-specific."""
        return any(stage.name == compressor.NAME for stage in self.stages)

    @property
    def without_compressor(self) -> Enhancer:
        """An enhancer with only the stages that are the same for every listener."""
        return replace(self, stages=self.stages[:-1]) if self.has_compressor else self

    @property
    def has_external_stage(self) -> bool:
        """Whether any stage runs a user's function or command."""
        return any(stage.is_external for stage in self.stages)

    @property
    def needs_array(self) -> bool:
        """Whether any stage needs two or more microphones, and uses their positions if known."""
        return any(stage.needs_array for stage in self.stages)

    @property
    def can_stream(self) -> bool:
        """Whether every stage has a block processor."""
        return all(stage.create_block_processor for stage in self.stages)

    @property
    def is_fast(self) -> bool:
        """Whether every stage takes less time than a slow measure such as PESQ."""
        return all(stage.is_fast for stage in self.stages)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The parameters of all stages by name, with the defaults for this chain and mode."""
        builtin_stages = [stage for stage in self.stages if not stage.is_external]
        builtin_names = [name for stage in builtin_stages for name in stage.name.split("+")]
        parameters = {
            parameter.name: parameter for stage in self.stages for parameter in stage.parameters
        }
        for name, default in get_default_overrides(builtin_names, self.mode).items():
            if name in parameters:
                parameters[name] = replace(parameters[name], default=default)
        return parameters

    def list_source_files(self) -> list[Path]:
        """Return the files of the external stages. Raises SetupError if one is missing."""
        paths = []
        for stage in self.stages:
            if stage.list_source_files:
                paths += stage.list_source_files()
        return paths

    def resolve_params(self, params: Params) -> dict[str, Value]:
        """Return a value for every parameter: the validated one in `params`, or the default."""
        for name in params:
            if name not in self.parameters:
                kind = f"parameter of {self.name}"
                raise InputError(format_unknown_name(kind, name, self.parameters))
        return {
            name: parameter.validate_value(params.get(name, parameter.default))
            for name, parameter in self.parameters.items()
        }

    def prepare(
        self,
        mixture: ArrayLike,
        fs: int,
        mics: ArrayLike | None,
        on_fault: FaultHandler | None = None,
    ) -> Processor:
        """Return a function that enhances `mixture`, and reuses work between calls.

        Args:
            mixture: Shape (samples,) or (samples, channels).
            fs: Sample rate in Hz.
            mics: Microphone positions in metres, shape (channels, 3), or None.
            on_fault: Receives each microphone fault. Faulty channels are left out in any case.

        Returns:
            A function from resolved parameters to the output, shape (samples,), or (samples, 2)
            for two ears.
        """
        samples = as_signal(mixture)
        fs = as_rate(fs)
        positions = self.validate_mics(mics, channel_count=samples.shape[1])
        if self.mode.low_latency and self.has_external_stage and self.can_stream:
            self.create_block_processor(fs, positions, None)  # It checks the total latency.
        process_stages = prepare_stages(self._group_stages(on_fault), samples, fs, positions)
        supports_two_ears = self.mode.binaural or self.has_compressor

        def process(params: Params) -> Signal:
            output = process_stages(params)
            return output if supports_two_ears and output.shape[1] == 2 else output[:, 0]

        return process

    def create_block_processor(
        self, fs: int, mics: np.ndarray | None, on_fault: FaultHandler | None
    ) -> BlockProcessor:
        """Return the streaming form of all stages, for positions from `validate_mics`."""
        processor = create_processor_chain(self._group_stages(on_fault), fs, mics)
        latency_ms = 1000 * processor.latency / fs
        if self.mode.low_latency and self.has_external_stage and latency_ms > MAX_LOW_LATENCY_MS:
            raise InputError(
                f"low_latency allows {MAX_LOW_LATENCY_MS} ms, but the stages of {self.name} add "
                f"up to {latency_ms:.1f} ms; shorten the blocks, or use causal"
            )
        return processor

    def process_in_segments(
        self,
        read_samples: Callable[[int, int], Signal],
        *,
        sample_count: int,
        fs: int,
        mics: ArrayLike | None,
        params: Params,
        on_fault: FaultHandler | None = log_fault,
    ) -> Iterator[Signal]:
        """Yield the output for a recording in consecutive blocks, which bounds the memory use.

        A long recording is divided into windows offline, and streamed in a causal mode.
        An external stage gets the entire recording, since the context that it needs is unknown.

        Args:
            read_samples: Returns the input from a start index up to an end index. It is called
                for consecutive ranges.
            sample_count: Length of the recording.
            fs: Sample rate in Hz.
            mics: Microphone positions in metres, shape (channels, 3), or None.
            params: Resolved parameters.
            on_fault: Receives the first fault of each kind in each channel.
        """
        faults = RecordingFaults(on_fault)
        if sample_count <= segments.get_max_unsegmented_length(fs) or self.has_external_stage:
            yield self.prepare(read_samples(0, sample_count), fs, mics, faults.report_fault)(params)
            return

        shared_stages = self.without_compressor

        def enhance_window(window: Signal, block_times_s: list[int]) -> Signal:
            report_fault = partial(faults.report_window_fault, block_times_s)
            return shared_stages.prepare(window, fs, mics, report_fault)(params)

        if self.mode.is_causal and shared_stages.stages:
            starts = range(0, sample_count, fs)
            inputs = (read_samples(start, min(start + fs, sample_count)) for start in starts)
            blocks = shared_stages._stream_blocks(inputs, fs, mics, params, faults.report_fault)
        else:
            blocks = segments.enhance_segments(enhance_window, read_samples, sample_count, fs)
        signals: Iterator[Signal] = (block.reshape(len(block), -1) for block in blocks)
        if self.has_compressor:
            signals = compressor.compress_blocks(signals, fs, self.mode, params)
        for output in signals:
            yield output if output.shape[1] == 2 else output[:, 0]

    def _stream_blocks(
        self,
        blocks: Iterator[Signal],
        fs: int,
        mics: ArrayLike | None,
        params: Params,
        on_fault: FaultHandler,
    ) -> Iterator[Signal]:
        first_block = next(blocks)
        positions = self.validate_mics(mics, channel_count=first_block.shape[1])
        processor = self.create_block_processor(fs, positions, on_fault)
        return process_blocks(processor, map(as_signal, chain([first_block], blocks)), params)

    def validate_mics(self, mics: ArrayLike | None, channel_count: int) -> np.ndarray | None:
        """Return the positions, shape (channels, 3), or None if they are unknown or not used.

        Raises:
            InputError: If they do not match `channel_count`, if a beamformer would get one
                channel, or if it has a look direction but no positions.
        """
        if self.mode.binaural:
            if channel_count != 2:
                raise InputError(f"binaural audio needs 2 channels, but it has {channel_count}")
            mics = hrtf.EAR_POSITIONS_M
        accepts_mics = any(stage.is_external and stage.uses_all_channels for stage in self.stages)
        positions = None
        if mics is not None and (self.needs_array or accepts_mics):
            positions = as_positions(mics)
            check_position_count(positions, channel_count)
        if self.needs_array:
            if channel_count < 2:
                raise InputError(
                    f"{self.name} needs two or more microphones, but the audio has "
                    f"{channel_count} channel; use the enhancer se"
                )
            self.check_look(self.mode.look, has_positions=positions is not None)
        return positions

    def check_look(self, look: Look | None, *, has_positions: bool) -> None:
        """Raise InputError if `look` is set and cannot take effect."""
        if look and not self.needs_array:
            raise InputError(f"look steers mvdr, which {self.name} lacks; add mvdr, or omit look")
        if look and not (has_positions or self.mode.binaural):
            raise InputError(
                "look needs the microphone positions; pass mics with shape (channels, 3), or "
                "omit look"
            )

    def _group_stages(self, on_fault: FaultHandler | None) -> list[Stage]:
        """Return the stages, with consecutive built-in ones behind one check of the microphones.

        Any other first stage gets a check of its own, unless it takes all channels: the user's
        code may depend on their number and order.
        """

        def is_monitored(stage: Stage) -> bool:
            return not stage.is_external and stage.name != compressor.NAME

        grouped_stages: list[Stage] = []
        if self.stages and not (is_monitored(self.stages[0]) or self.stages[0].uses_all_channels):
            channel_selector = MonitoredStages(
                stages=(), mode=self.mode, keeps_all_channels=False, on_fault=on_fault
            )
            grouped_stages.append(channel_selector.to_stage())
            on_fault = None
        end_index = 0
        for is_monitored_group, group in groupby(self.stages, is_monitored):
            stages = tuple(group)
            end_index += len(stages)
            if not is_monitored_group:
                grouped_stages += stages
                continue
            next_stages = self.stages[end_index:]
            is_multichannel = all(s.uses_all_channels and not s.needs_array for s in stages)
            monitored_stages = MonitoredStages(
                stages=stages,
                mode=self.mode,
                keeps_all_channels=is_multichannel
                and any(s.uses_all_channels for s in next_stages),
                on_fault=on_fault,
            )
            grouped_stages.append(monitored_stages.to_stage())
            on_fault = None  # A later group would find the same faults.
        return grouped_stages
