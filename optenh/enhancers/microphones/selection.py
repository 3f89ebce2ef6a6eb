"""Running consecutive built-in stages on the channels that have no fault.

Offline, a channel with a fault at any time is left out of the entire signal. A stream changes its
channels when a fault begins or ends: new processors get the recent input, and replace the old ones.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from optenh._internal.blas import limit_blas_threads
from optenh.audio import Signal
from optenh.enhancers.base import BlockProcessor, ProcessingMode, Processor, Stage
from optenh.enhancers.blocks import process_signal, split_at_period
from optenh.enhancers.chain import create_processor_chain, prepare_stages
from optenh.enhancers.look import Look
from optenh.enhancers.microphones.faults import FaultHandler, MicrophoneFault
from optenh.enhancers.microphones.features import get_block_length
from optenh.enhancers.microphones.monitor import ChannelSelection, MicrophoneMonitor
from optenh.enhancers.parameters import Params
from optenh.errors import InputError

PRE_ROLL_BLOCKS = 6  # Fewer than RECOVERY_BLOCKS, so that they hold no fault that has ended.
CROSSFADE_S = 0.016


@dataclass(frozen=True, kw_only=True)
class MonitoredStages:
    """Consecutive built-in stages, with one check of the microphones in front of them.

    Attributes:
        stages: Without any, the output is the first channel that has no fault, or both ears.
        keeps_all_channels: Whether the output has every input channel, for a later stage that
            uses them. Faulty channels then pass unchanged.
        on_fault: Receives each fault, if it is not None.
    """

    stages: tuple[Stage, ...]
    mode: ProcessingMode
    keeps_all_channels: bool
    on_fault: FaultHandler | None

    @property
    def _uses_all_channels(self) -> bool:
        return self.mode.binaural or any(stage.uses_all_channels for stage in self.stages)

    def to_stage(self) -> Stage:
        """Return one stage that stands for all of them."""
        return Stage(
            name="+".join(stage.name for stage in self.stages),
            parameters=tuple(parameter for stage in self.stages for parameter in stage.parameters),
            prepare=self.prepare,
            create_block_processor=lambda fs, mics: _MonitoredProcessor(self, fs, mics),
        )

    def prepare(self, signal: Signal, fs: int, mics: np.ndarray | None) -> Processor:
        """Check the microphones, and prepare the stages for the remaining channels."""
        monitor = self.create_monitor(fs, signal.shape[1], mics)
        faults = monitor.step(signal)
        selection = monitor.get_overall_selection()
        if self.mode.is_causal and faults:
            return lambda params: process_signal(
                _MonitoredProcessor(self, fs, mics), signal, params
            )
        self.report_faults(faults, selection)
        process = prepare_stages(
            self.stages, selection.select_channels(signal), fs, selection.select_positions(mics)
        )
        return lambda params: self.arrange_output(process(params), signal, selection)

    def create_monitor(
        self, fs: int, channel_count: int, mics: np.ndarray | None
    ) -> MicrophoneMonitor:
        """Return a monitor. Raises InputError if an earlier stage has dropped needed channels."""
        array_stage = next((stage for stage in self.stages if stage.needs_array), None)
        if array_stage is None:
            mics = None
        elif channel_count < 2 or (mics is not None and channel_count != len(mics)):
            expected = "" if mics is None else f" ({len(mics)})"
            raise InputError(
                f"{array_stage.name} needs every channel{expected}, but the stage before it "
                f"returned {channel_count}"
            )
        return MicrophoneMonitor(fs, channel_count, mics, self.mode.binaural)

    def is_input_changed(self, old: ChannelSelection, new: ChannelSelection) -> bool:
        """Return whether the two selections differ in a channel that the stages use."""
        return old != new if self._uses_all_channels else old.channels[0] != new.channels[0]

    def report_faults(self, faults: list[MicrophoneFault], selection: ChannelSelection) -> None:
        """Pass `faults` to `on_fault`, except those of channels that the stages do not need."""
        for fault in faults:
            precedes_selection = (fault.channel or 0) < selection.channels[0]
            if self.on_fault and (self._uses_all_channels or precedes_selection):
                self.on_fault(fault)

    def arrange_output(self, output: Signal, signal: Signal, selection: ChannelSelection) -> Signal:
        """Return the stages' `output` for `signal` with a channel count that no fault changes."""
        if not self.keeps_all_channels:
            return output[:, : self.mode.output_channel_count]
        if output.shape[1] == signal.shape[1]:
            return output
        all_channels = signal.astype(float)
        all_channels[:, selection.channels] = output
        return all_channels


class _MonitoredProcessor(BlockProcessor):
    """The streaming form of `MonitoredStages`."""

    def __init__(self, stages: MonitoredStages, fs: int, mics: np.ndarray | None) -> None:
        self._stages = stages
        self._fs = fs
        self._mics = mics
        self._look = stages.mode.look
        self._block_length = get_block_length(fs)
        self._processor = create_processor_chain(stages.stages, fs, mics)
        self.latency = self._processor.latency
        self._sample_index = 0
        self._block_parts: list[Signal] = []
        self._past_blocks: deque[Signal] = deque(maxlen=PRE_ROLL_BLOCKS)
        self._previous: tuple[BlockProcessor, ChannelSelection] | None = None

    @limit_blas_threads()
    def process(self, block: Signal, params: Params) -> Signal:
        if self._sample_index == 0:
            self._monitor = self._stages.create_monitor(self._fs, block.shape[1], self._mics)
            self._selection = self._monitor.get_current_selection()
        outputs = []
        for part in split_at_period(block, self._sample_index, self._block_length):
            outputs.append(self._process_part(part, params))
            self._sample_index += len(part)
            self._block_parts.append(part.astype(float))
            if self._sample_index % self._block_length == 0:
                self._check_microphones(params)
        return np.concatenate(outputs)

    @limit_blas_threads()
    def flush(self, channel_count: int, params: Params) -> Signal:
        output = self._processor.flush(len(self._selection.channels), params)
        return output[:, : self._stages.mode.output_channel_count]

    def set_look(self, look: Look | None) -> None:
        self._look = look
        self._processor.set_look(look)

    def get_band_powers(self) -> np.ndarray | None:
        return self._processor.get_band_powers()

    def _process_part(self, part: Signal, params: Params) -> Signal:
        """Process samples of one of the monitor's blocks, with a crossfade after a change."""
        output = self._apply_processor(self._processor, self._selection, part, params)
        if self._previous is None:
            return output
        crossfade_length = round(CROSSFADE_S * self._fs)
        start = self._sample_index % self._block_length
        stop = min(start + len(part), crossfade_length)
        previous_output = self._apply_processor(*self._previous, part[: stop - start], params)
        if stop == crossfade_length:
            self._previous = None
        fade_out = 1 - np.arange(start, stop)[:, None] / crossfade_length
        head = output[: stop - start]
        return np.concatenate([head + fade_out * (previous_output - head), output[len(head) :]])

    def _apply_processor(
        self, processor: BlockProcessor, selection: ChannelSelection, block: Signal, params: Params
    ) -> Signal:
        output = processor.process(selection.select_channels(block), params)
        return self._stages.arrange_output(output, block, selection)

    def _check_microphones(self, params: Params) -> None:
        """Analyse the block that is complete, and replace the processor if the channels change."""
        self._past_blocks.append(np.concatenate(self._block_parts))
        self._block_parts = []
        faults = self._monitor.step(self._past_blocks[-1])
        selection = self._monitor.get_current_selection()
        if self._stages.is_input_changed(self._selection, selection):
            self._previous = (self._processor, self._selection)
            self._selection = selection
            mics = selection.select_positions(self._mics)
            self._processor = create_processor_chain(self._stages.stages, self._fs, mics)
            self._processor.set_look(self._look)
            pre_roll = np.concatenate(self._past_blocks)
            self._apply_processor(self._processor, selection, pre_roll, params)
        self._stages.report_faults(faults, selection)
