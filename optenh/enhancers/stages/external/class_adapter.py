"""A user's class that processes blocks of a fixed size, as a stage.

Whole signals and streams take the same path:

    resample -> collect whole blocks -> the class -> drop its latency -> resample -> output buffer
"""

import weakref
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from optenh._internal import user_functions
from optenh.audio import Signal, alignment
from optenh.enhancers.base import BlockProcessor, Processor
from optenh.enhancers.parameters import Params
from optenh.enhancers.stages.external.adapter import StageOptions
from optenh.enhancers.stages.external.class_instance import (
    ClassInstance,
    InstanceSpec,
    acquire_instance,
)
from optenh.enhancers.stages.external.stream_resampler import StreamResampler
from optenh.errors import InputError

CHUNK_S = 10  # A whole signal is passed on in chunks, which bounds the temporary arrays.
MAX_LOW_LATENCY_MS = 10
ASSUMED_CHANNEL_COUNT = 2  # A stream without `mics` learns the count only from its first block.


@dataclass(frozen=True, kw_only=True)
class ClassAdapter:
    """Adapts a class to `Stage.prepare` and `Stage.create_block_processor`.

    Attributes:
        reference: A class, `file.py:Class` or `module:Class`.
        get_block_size: Returns the number of samples in a block, for the class's rate in Hz.
        dtype: The type of the samples in a block.
        latency_ms: The delay of the class's output, or None to ask or measure it.
        default_params: The parameters with which a stream starts.
    """

    options: StageOptions
    reference: str | Callable[..., Any]
    get_block_size: Callable[[int], int]
    dtype: str
    latency_ms: float | None
    default_params: Params

    def prepare(self, signal: Signal, fs: int, mics: np.ndarray | None) -> Processor:
        """Return a function that resets the class with parameters, and feeds it `signal`."""
        spec = self._create_instance_spec(fs)

        def process(params: Params) -> Signal:
            processor = ClassBlockProcessor(self, spec, fs, mics, params)
            with closing(processor):
                if self.options.mode.is_causal:  # The output must equal that of a stream.
                    processor.measure_unknown_latency(signal.shape[1])
                output = _process_aligned(processor, signal, fs, params)
            self.options.check_audible(output, self.options.select_channels(signal))
            return output

        return process

    def create_block_processor(self, fs: int, mics: np.ndarray | None) -> BlockProcessor:
        """Return a processor that has its instances to itself until it is garbage-collected."""
        spec = self._create_instance_spec(fs)
        processor = ClassBlockProcessor(self, spec, fs, mics, self.default_params)
        try:
            processor.measure_unknown_latency(ASSUMED_CHANNEL_COUNT if mics is None else len(mics))
        except InputError as error:
            if mics is not None or not self.options.uses_all_channels:
                raise
            raise InputError(
                f"{error}. Its latency was being measured with {ASSUMED_CHANNEL_COUNT} channels; "
                "pass mics, or declare the latency"
            ) from error
        return processor

    def _create_instance_spec(self, fs: int) -> InstanceSpec:
        class_fs = self.options.sample_rate or fs
        reference = self.reference
        constructor = (
            user_functions.load_class(reference) if isinstance(reference, str) else reference
        )
        return InstanceSpec(
            name=self.options.name,
            constructor=constructor,
            fs=class_fs,
            block_size=self.get_block_size(class_fs),
            dtype=self.dtype,
            argument_names=tuple(self.options.argument_names.values()),
        )


class ClassBlockProcessor(BlockProcessor):
    """Takes blocks of any size at `fs` Hz, and feeds instances of the class: one for each ear.

    Attributes:
        is_latency_known: Whether `latency` includes the delay of the class's own output.
    """

    def __init__(
        self,
        adapter: ClassAdapter,
        spec: InstanceSpec,
        fs: int,
        mics: np.ndarray | None,
        params: Params,
    ) -> None:
        self._options = adapter.options
        self._spec = spec
        self._fs = fs
        self._params = params
        self._arguments = self._options.get_arguments(params)
        self._input_resampler = StreamResampler(fs, spec.fs)
        self._output_resampler = StreamResampler(spec.fs, fs)
        self._incomplete_block: Signal | None = None
        self._output_buffer: Signal | None = None

        self._instances: list[ClassInstance] = []
        self.close = weakref.finalize(self, _release_instances, self._instances)
        uses_all_channels = self._options.uses_all_channels
        try:
            for _ in range(1 if uses_all_channels else self._options.mode.output_channel_count):
                self._instances.append(acquire_instance(spec, mics))
                self._instances[-1].reset(self._options.get_arguments(params))
            self._reads_latency = adapter.latency_ms is None
            self._declared_latency = (
                self._instances[0].get_declared_latency()
                if adapter.latency_ms is None
                else round(adapter.latency_ms * spec.fs / 1000)
            )
            self.is_latency_known = self._declared_latency is not None
            self._set_class_latency(self._declared_latency or 0)
        except BaseException:
            self.close()
            raise

    def measure_unknown_latency(self, channel_count: int) -> None:
        """Measure the class's delay with a test signal, unless it is declared. Call it first."""
        if self.is_latency_known:
            return
        arguments = self._options.get_arguments(self._params)
        probe_channel_count = channel_count if self._options.uses_all_channels else None
        self._set_class_latency(self._instances[0].measure_latency(arguments, probe_channel_count))
        self.is_latency_known = True

    def process(self, block: Signal, params: Params) -> Signal:
        """Return as many samples as `block` has, delayed by `latency`."""
        if params is not self._params:
            self._update_params(params)
        samples = self._input_resampler.step(self._options.select_channels(block).astype(float))
        if self._incomplete_block is not None:
            samples = np.concatenate([self._incomplete_block, samples])
        whole_length = len(samples) - len(samples) % self._spec.block_size
        self._incomplete_block = samples[whole_length:]
        if whole_length:
            self._append_output(self._call_instances(samples[:whole_length]))
        elif self._output_buffer is None:
            self._append_output(np.zeros((0, self._count_output_channels(samples.shape[1]))))
        assert self._output_buffer is not None
        output = self._output_buffer[: len(block)]
        self._output_buffer = self._output_buffer[len(block) :]
        return output

    def _set_class_latency(self, class_latency: int) -> None:
        """Set `latency` for a delay of `class_latency` samples at the rate of the class."""
        self._remaining_class_latency = class_latency
        self.latency = self._spec.block_size - 1 + class_latency
        if self._spec.fs != self._fs:
            look_ahead_s = self._input_resampler.look_ahead_s + self._output_resampler.look_ahead_s
            self.latency = ceil((self.latency / self._spec.fs + look_ahead_s) * self._fs)
        latency_ms = 1000 * self.latency / self._fs
        if self._options.mode.low_latency and latency_ms > MAX_LOW_LATENCY_MS:
            raise InputError(
                f"low_latency allows {MAX_LOW_LATENCY_MS} ms, but {self._options.name} has a "
                f"latency of {latency_ms:.1f} ms with its blocks; shorten them, or use causal"
            )

    def _call_instances(self, samples: Signal) -> Signal:
        inputs = self._options.split_inputs(samples)
        outputs = [
            instance.process_blocks(instance_input)
            for instance, instance_input in zip(self._instances, inputs, strict=True)
        ]
        return self._options.merge_outputs(outputs)

    def _append_output(self, output: Signal) -> None:
        if self._output_buffer is None:
            self._output_buffer = np.zeros((self.latency, output.shape[1]))
        if output.shape[1] != self._output_buffer.shape[1]:
            raise InputError(
                f"{self._options.name}.process returned {output.shape[1]} channels after "
                f"{self._output_buffer.shape[1]}; expected the same count for every block"
            )
        dropped_count = min(self._remaining_class_latency, len(output))
        self._remaining_class_latency -= dropped_count
        resampled = self._output_resampler.step(output[dropped_count:])
        self._output_buffer = np.concatenate([self._output_buffer, resampled])

    def _count_output_channels(self, channel_count: int) -> int:
        """Return the output's channel count, before the class has received any of the signal."""
        if not self._options.uses_all_channels:
            return len(self._instances)
        output = self._call_instances(np.zeros((self._spec.block_size, channel_count)))
        self._instances[0].reset(self._options.get_arguments(self._params))
        return output.shape[1]

    def _update_params(self, params: Params) -> None:
        arguments = self._options.get_arguments(params)
        if not all(np.array_equal(arguments[name], self._arguments[name]) for name in arguments):
            for instance in self._instances:
                instance.set_params(self._options.get_arguments(params))
        self._params = params
        self._arguments = arguments
        if self._reads_latency:
            latency = self._instances[0].get_declared_latency()
            if latency != self._declared_latency:
                raise InputError(
                    f"the new parameters change {self._options.name}.latency from "
                    f"{self._declared_latency} to {latency}; create a new stream for them"
                )


def _process_aligned(
    processor: ClassBlockProcessor, signal: Signal, fs: int, params: Params
) -> Signal:
    """Return the output for all of `signal`, without delay. Silence flushes the last samples."""

    def process_silence(length: int) -> list[Signal]:
        return [processor.process(np.zeros((length, signal.shape[1])), params)] if length else []

    chunk_length = CHUNK_S * fs
    chunks = [
        processor.process(signal[start : start + chunk_length], params)
        for start in range(0, len(signal), chunk_length)
    ]
    output = np.concatenate([*chunks, *process_silence(processor.latency)])[processor.latency :]
    if processor.is_latency_known:
        return output
    delay = max(alignment.estimate_delay(output[:, 0], signal[:, 0], fs), 0)
    return np.concatenate([output, *process_silence(delay)])[delay:]


def _release_instances(instances: list[ClassInstance]) -> None:
    for instance in instances:
        instance.return_to_pool()
