"""The types that define a stage: `Stage`, `BlockProcessor` and `ProcessingMode`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from optenh.audio import Signal
from optenh.enhancers.look import Look
from optenh.enhancers.parameters import Parameter, Params
from optenh.hearing import Listener

type Processor = Callable[[Params], Signal]  # Enhances one prepared signal.


@dataclass(frozen=True, kw_only=True)
class ProcessingMode:
    """The settings of an enhancer that are not tunable parameters.

    Attributes:
        causal: Use only the input that a stream would have received.
        low_latency: Causal, with a latency of at most 10 ms.
        binaural: Input and output are the left and the right ear.
        listener: The listener to whom a compressor is fitted.
        look: The talker's direction, or None to follow the strongest talker.
    """

    causal: bool = False
    low_latency: bool = False
    binaural: bool = False
    listener: Listener = field(default_factory=Listener)
    look: Look | None = None

    @property
    def is_causal(self) -> bool:
        """Whether `causal` or `low_latency` is set."""
        return self.causal or self.low_latency

    @property
    def output_channel_count(self) -> int:
        """Number of output channels, before a compressor fits a mono signal to two ears."""
        return 2 if self.binaural else 1


OFFLINE_MODE = ProcessingMode()


class BlockProcessor(ABC):
    """A stage with its state, for consecutive blocks of one signal.

    The output must not depend on the block sizes.

    Attributes:
        latency: Delay of the output in samples. It is constant, and known on construction.
    """

    latency: int = 0

    @abstractmethod
    def process(self, block: Signal, params: Params) -> Signal:
        """Return as many samples as `block` has, delayed by `latency`.

        Args:
            block: Shape (samples, channels), with at least one sample and the channel count of the
                first block. It must not be modified, nor kept without a copy.
            params: The enhancer's resolved parameters, with their prefixes. It is the same object
                until a value changes.

        Returns:
            Shape (samples, output channels).
        """

    def flush(self, channel_count: int, params: Params) -> Signal:
        """Return the last `latency` samples, which is at least 1, for input that has ended."""
        return self.process(np.zeros((self.latency, channel_count)), params)

    def set_look(self, look: Look | None) -> None:  # noqa: B027 - Only a beamformer overrides it.
        """Change the talker's direction for the following blocks."""

    def get_band_powers(self) -> np.ndarray | None:
        """Return the input of `Stream`'s `choose`, or None if this stage does not compute it."""
        return None


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A processing step. Input and output have shape (samples, channels) and equal lengths.

    Attributes:
        summary: A one-line description, for `optenh list enhancers`.
        prepare: Takes the signal, its sample rate in Hz and the microphone positions or None. It
            does the work that does not depend on the parameters, and returns a `Processor` for the
            rest. Neither may modify its input.
        create_block_processor: Takes the sample rate in Hz and the microphone positions or None.
            The processor's output, less its latency, equals that of `prepare` in a causal mode.
            None if the stage cannot stream.
        needs_array: Whether it needs two or more microphones. It uses their positions if known.
        uses_all_channels: Whether it uses more than the first channel.
        is_fast: Whether it takes less time than a slow measure such as PESQ.
        list_source_files: Returns the files of an external stage. None for a built-in stage.
    """

    name: str
    summary: str = ""
    parameters: tuple[Parameter, ...]
    prepare: Callable[[Signal, int, np.ndarray | None], Processor]
    create_block_processor: Callable[[int, np.ndarray | None], BlockProcessor] | None = None
    needs_array: bool = False
    uses_all_channels: bool = False
    is_fast: bool = False
    list_source_files: Callable[[], list[Path]] | None = None

    @property
    def is_external(self) -> bool:
        """Whether it runs a user's function or command."""
        return self.list_source_files is not None
