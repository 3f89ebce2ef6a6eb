"""Operations on `BlockProcessor`s: running several in sequence, and running one on a signal."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from optenh.audio import Signal
from optenh.enhancers.base import BlockProcessor
from optenh.enhancers.look import Look
from optenh.enhancers.parameters import Params


class ProcessorChain(BlockProcessor):
    """Block processors that run in sequence.

    Each gets the output of the one before without its latency, and so the same signal as offline.
    The first `latency` samples of the output are zeros.
    """

    def __init__(self, processors: Sequence[BlockProcessor]) -> None:
        self._processors = processors
        self._remaining_latencies = [processor.latency for processor in processors]
        self._channel_counts = [0] * len(processors)
        self.latency = sum(processor.latency for processor in processors)

    def process(self, block: Signal, params: Params) -> Signal:
        return _join_outputs([self._process_from(0, block, params)], len(block))

    def flush(self, channel_count: int, params: Params) -> Signal:
        """Flush each processor through the later ones, so that none sees another's padding."""
        outputs = []
        for index, processor in enumerate(self._processors):
            if processor.latency > 0:
                tail = processor.flush(self._channel_counts[index], params)
                outputs.append(
                    self._process_from(index + 1, self._skip_latency(index, tail), params)
                )
        return _join_outputs(outputs, self.latency)

    def _process_from(self, first_index: int, block: Signal, params: Params) -> Signal:
        for index in range(first_index, len(self._processors)):
            if len(block) > 0:
                self._channel_counts[index] = block.shape[1]
                block = self._skip_latency(index, self._processors[index].process(block, params))
        return block

    def _skip_latency(self, index: int, output: Signal) -> Signal:
        skipped_length = min(self._remaining_latencies[index], len(output))
        self._remaining_latencies[index] -= skipped_length
        return output[skipped_length:]

    def set_look(self, look: Look | None) -> None:
        for processor in self._processors:
            processor.set_look(look)

    def get_band_powers(self) -> np.ndarray | None:
        candidates = (processor.get_band_powers() for processor in self._processors)
        return next((powers for powers in candidates if powers is not None), None)


def _join_outputs(outputs: list[Signal], length: int) -> Signal:
    """Concatenate `outputs` after enough zeros for `length`. Zeros alone have two channels."""
    outputs = [output for output in outputs if len(output) > 0]
    padding_length = length - sum(map(len, outputs))
    return np.concatenate(
        [np.zeros((padding_length, outputs[0].shape[1] if outputs else 2)), *outputs]
    )


def process_signal(processor: BlockProcessor, signal: Signal, params: Params) -> Signal:
    """Return a new processor's output for a complete signal, with its latency removed.

    Args:
        processor: It must not have processed any block.
        signal: Shape (samples, channels).
        params: The enhancer's resolved parameters.
    """
    return np.concatenate(list(process_blocks(processor, [signal], params)))


def process_blocks(
    processor: BlockProcessor, blocks: Iterable[Signal], params: Params
) -> Iterator[Signal]:
    """Like `process_signal`, for a signal in one or more consecutive blocks."""

    def iterate_outputs() -> Iterator[Signal]:
        for block in blocks:
            yield processor.process(block, params)
        if processor.latency > 0:
            yield processor.flush(block.shape[1], params)

    return skip_samples(iterate_outputs(), processor.latency)


def skip_samples(blocks: Iterable[Signal], sample_count: int) -> Iterator[Signal]:
    """Yield `blocks` without their first `sample_count` samples, and no empty block."""
    for block in blocks:
        if len(block) > sample_count:
            yield block[sample_count:]
        sample_count = max(sample_count - len(block), 0)


def split_at_period(block: Signal, start_index: int, period: int) -> Iterator[Signal]:
    """Yield consecutive parts of `block` that extend over no multiple of `period`.

    Args:
        block: Shape (samples, channels).
        start_index: The index of its first sample in the signal.
        period: In samples.
    """
    start = 0
    while start < len(block):
        stop = start + period - (start_index + start) % period
        yield block[start:stop]
        start = stop
