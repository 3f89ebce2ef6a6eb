"""A user's function or command as a stage.

A `Backend` runs the user's code. `ExternalAdapter` selects and resamples the input, validates the
output, and restores its sample rate, alignment and length.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from optenh.audio import Signal, alignment, as_signal, resample
from optenh.enhancers.base import ProcessingMode, Processor
from optenh.enhancers.parameters import Params
from optenh.errors import InputError

# Takes a signal, its sample rate and the arguments. Returns the output and its sample rate.
type Runner = Callable[[Signal, int, Params], tuple[ArrayLike, int]]


class Backend(Protocol):
    """Runs one kind of user code."""

    def create_runner(self, mics: np.ndarray | None) -> Runner:
        """Load the code, and return a function that runs it for audio from `mics`."""


@dataclass(frozen=True, kw_only=True)
class StageOptions:
    """The settings that every kind of external stage has.

    Attributes:
        name: The stage's name, for error messages.
        argument_names: Maps each parameter's name in the study to its name in the user's code.
        uses_all_channels: Run the code once on shape (samples, channels). Otherwise it runs on
            shape (samples,), for the first channel or for each ear.
        sample_rate: The rate in Hz at which the code runs, or None for that of the audio.
    """

    name: str
    argument_names: Mapping[str, str]
    uses_all_channels: bool
    sample_rate: int | None
    mode: ProcessingMode

    def get_arguments(self, params: Params) -> Params:
        """Return the stage's values by argument name, with copies of vectors for it to modify."""
        arguments = {}
        for name, argument_name in self.argument_names.items():
            value = params[name]
            arguments[argument_name] = (
                value.copy() if isinstance(value, list | np.ndarray) else value
            )
        return arguments

    def select_channels(self, signal: Signal) -> Signal:
        """Return the channels of `signal`, shape (samples, channels), that the code receives."""
        return signal if self.uses_all_channels else signal[:, : self.mode.output_channel_count]

    def split_inputs(self, signal: Signal) -> list[Signal]:
        """Return the input of each run of the code, from the result of `select_channels`."""
        return [signal] if self.uses_all_channels else list(signal.T)

    def merge_outputs(self, outputs: Sequence[ArrayLike]) -> Signal:
        """Validate the output of each run, and return one signal of shape (samples, channels)."""
        signals = [as_signal(output, f"the output of {self.name}") for output in outputs]
        if len(signals) == 1:
            merged = signals[0]
        else:
            length = min(map(len, signals))
            merged = np.stack([signal[:length, 0] for signal in signals], axis=1)
        if self.mode.binaural and merged.shape[1] != 2:
            raise InputError(
                f"{self.name} must return both ears, with shape (samples, 2), not {merged.shape}"
            )
        return merged

    def check_audible(self, output: Signal, signal: Signal) -> None:
        """Raise InputError if `output` is silent although the input `signal` is not."""
        if signal.any() and not output.any():
            raise InputError(f"the output of {self.name} is silent")


@dataclass(frozen=True)
class ExternalAdapter:
    """Adapts a backend to the interface of `Stage.prepare`."""

    options: StageOptions
    backend: Backend

    def prepare(self, signal: Signal, fs: int, mics: np.ndarray | None) -> Processor:
        """Resample `signal`, load the code, and return a function that runs it with parameters."""
        options = self.options
        input_fs = options.sample_rate or fs
        signal = options.select_channels(signal)
        inputs = options.split_inputs(resample(signal, fs, input_fs).astype(float))
        run = self.backend.create_runner(mics)

        def process(params: Params) -> Signal:
            results = [run(samples, input_fs, options.get_arguments(params)) for samples in inputs]
            output = options.merge_outputs([samples for samples, _ in results])
            options.check_audible(output, signal)
            _, output_fs = results[0]
            output = resample(output.astype(float), output_fs, fs)
            delay = alignment.estimate_delay(output[:, 0], signal[:, 0], fs)
            return alignment.remove_delay(output, delay, len(signal))

        return process
