"""`Stream`: an enhancer on blocks of audio as they arrive."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optenh.audio import Signal, as_rate, as_signal
from optenh.audio.stft import get_hop_length
from optenh.enhancers.api import parse_look
from optenh.enhancers.base import ProcessingMode
from optenh.enhancers.blocks import skip_samples, split_at_period
from optenh.enhancers.config import parse_enhancer_config
from optenh.enhancers.look import Look
from optenh.enhancers.microphones.faults import FaultHandler, MicrophoneFault, log_fault
from optenh.enhancers.parameters import Params, Value
from optenh.errors import InputError
from optenh.hearing import Listener

CHOOSE_PERIOD_HOPS = 16


class Stream:
    """Enhances blocks of any size. The output does not depend on the block sizes.

    Args:
        fs: Sample rate in Hz.
        enhancer: Any of `wpe`, `mvdr`, `se` and `compressor` joined by +, or a mapping with the
            key `class` or `chain`.
        mics: Positions in metres, shape (channels, 3). Without them, `mvdr` estimates everything
            from the signal, and the first block determines the channel count.
        params: Values such as `{"se.gain_floor_db": -20}`. The others keep their defaults.
        choose: Called about four times a second with the band powers of the last 8 s, shape
            (frames, bands). It returns the parameters to change, or None. Digital silence is
            omitted, and the calls start with the first audio. It needs `mvdr` or `se`.
        low_latency: Reduce the latency to at most 10 ms.
        binaural: Input and output are the left and the right ear. `mics` is not needed.
        look: The talker's direction, as for `enhance`.
        on_fault: Called with each `MicrophoneFault` that is found. By default, a warning is logged.
        **listener: As for `enhance`. The compressor also requires `full_scale`.

    Attributes:
        latency: Delay of the output in samples. `mvdr` and `se` together take 32 ms, or 8 ms with
            `low_latency`. The compressor adds 2 ms, and `wpe` nothing.
        faults: The microphone faults so far. One that has ended has an `end_s`.
    """

    def __init__(
        self,
        fs: int,
        enhancer: Any = "mvdr+se",
        mics: ArrayLike | None = None,
        params: Params | None = None,
        choose: Callable[[np.ndarray], Params | None] | None = None,
        *,
        low_latency: bool = False,
        binaural: bool = False,
        look: Look | Mapping[str, float] | None = None,
        on_fault: FaultHandler | None = log_fault,
        **listener: Any,
    ) -> None:
        self.fs = as_rate(fs)
        self.faults: list[MicrophoneFault] = []
        self._look = parse_look(look)
        self._choose_params = choose
        self._on_fault = on_fault
        mode = ProcessingMode(
            causal=True,
            low_latency=low_latency,
            binaural=binaural,
            listener=Listener.from_options(**listener),
            look=self._look,
        )
        self._enhancer = parse_enhancer_config(enhancer).build_with_params(params or {}, mode)
        self._enhancer.check_look(self._look, has_positions=mics is not None)
        self._params = self._enhancer.resolve_params(params or {})

        mic_count = 2 if binaural or mics is None else len(np.atleast_1d(mics))
        self._mics = self._enhancer.validate_mics(mics, mic_count)
        self._processor = self._enhancer.create_block_processor(
            self.fs, self._mics, self._record_fault
        )
        self.latency = self._processor.latency
        self._output_channel_count = _count_output_channels(mode, self._enhancer.has_compressor)
        self._input_channel_count: int | None = None
        self._sample_count = 0

    @property
    def elapsed_s(self) -> float:
        """The duration of the input so far."""
        return self._sample_count / self.fs

    @property
    def params(self) -> dict[str, Value]:
        """All parameters. Assigning a mapping changes only its keys; the change fades in."""
        return dict(self._params)

    @params.setter
    def params(self, params: Params) -> None:
        if params:
            self._params = self._enhancer.resolve_params({**self._params, **params})

    @property
    def look(self) -> Look | None:
        """The talker's direction. Assign a mapping to change it, or None to follow the talker."""
        return self._look

    @look.setter
    def look(self, look: Look | Mapping[str, float] | None) -> None:
        new_look = parse_look(look)
        self._enhancer.check_look(new_look, has_positions=self._mics is not None)
        self._look = new_look
        self._processor.set_look(new_look)

    def process(self, block: ArrayLike) -> Signal:
        """Enhance the next block.

        Args:
            block: Shape (samples,) or (samples, channels). It may be empty.

        Returns:
            As many samples, delayed by `latency`: shape (samples,), or (samples, 2) for two ears.
        """
        if not np.size(block):
            return self._format_output(np.zeros((0, 2)))
        samples = as_signal(block, "the block")
        self._check_channel_count(samples.shape[1])
        return self._process_samples(samples)

    def flush(self) -> Signal:
        """Return the last `latency` samples of the output, by processing silence."""
        if self._input_channel_count is None or self.latency == 0:
            return self._format_output(np.zeros((self.latency, 2)))
        return self._format_output(self._processor.flush(self._input_channel_count, self._params))

    def process_blocks(self, blocks: Iterable[ArrayLike]) -> Iterator[Signal]:
        """Yield the output for a complete recording, aligned with it and of the same length.

        Args:
            blocks: The recording in consecutive blocks, each as for `process`.
        """

        def iterate_outputs() -> Iterator[Signal]:
            yield from map(self.process, blocks)
            yield self.flush()

        return skip_samples(iterate_outputs(), self.latency)

    def _check_channel_count(self, channel_count: int) -> None:
        if channel_count == self._input_channel_count:
            return
        self._enhancer.validate_mics(self._mics, channel_count)
        if self._input_channel_count is not None:
            raise InputError(
                f"the block has {channel_count} channels, but the first block had "
                f"{self._input_channel_count}; create a new Stream for it"
            )
        self._input_channel_count = channel_count

    def _process_samples(self, samples: Signal) -> Signal:
        choose_period = CHOOSE_PERIOD_HOPS * get_hop_length(self.fs)
        outputs = []
        for part in split_at_period(samples, self._sample_count, choose_period):
            outputs.append(self._format_output(self._processor.process(part, self._params)))
            self._sample_count += len(part)
            if self._choose_params and self._sample_count % choose_period == 0:
                band_powers = self._processor.get_band_powers()
                if band_powers is not None and len(band_powers) > 0:
                    self.params = self._choose_params(band_powers) or {}
        return np.concatenate(outputs)

    def _format_output(self, output: Signal) -> Signal:
        return output if self._output_channel_count == 2 else output[:, 0]

    def _record_fault(self, fault: MicrophoneFault) -> None:
        self.faults.append(fault)
        if self._on_fault:
            self._on_fault(fault)


def _count_output_channels(mode: ProcessingMode, has_compressor: bool) -> int:
    """Return 2 for two ears, or for a compressor that fits one channel to two different ears."""
    if not has_compressor:
        return mode.output_channel_count
    return len(mode.listener.assign_channels(np.zeros((1, mode.output_channel_count))))
