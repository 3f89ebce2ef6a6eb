"""Instances of a user's class with the methods `reset(**params)` and `process(block)`.

Construction may load a library or a model, so a process keeps its idle instances and reuses them.
"""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from optenh._internal import user_functions
from optenh.audio import Signal, alignment, as_signal
from optenh.audio.signals import PCM16_FULL_SCALE
from optenh.enhancers.parameters import Params, is_number
from optenh.errors import InputError, SetupError

CACHED_POOL_COUNT = 64
CACHED_LATENCY_COUNT = 64
MAX_LATENCY_S = 2
PROBE_DURATION_S = 1.5
PROBE_RMS = 0.05


@dataclass(frozen=True, kw_only=True)
class InstanceSpec:
    """What an instance is constructed for. Only an equal specification reuses the instance.

    Attributes:
        name: The stage's name, for error messages.
        constructor: The class, or a function that returns an instance.
        fs: The sample rate in Hz of the blocks.
        block_size: The number of samples in each block.
        dtype: The type of the samples: `float64`, `float32` or `int16`.
        argument_names: The keyword arguments of `reset`.
    """

    name: str
    constructor: Callable[..., Any]
    fs: int
    block_size: int
    dtype: str
    argument_names: tuple[str, ...]


class ClassInstance:
    """Calls one instance, and validates what it returns. Get one from `acquire_instance`."""

    def __init__(self, spec: InstanceSpec, options: Params, pool: list[ClassInstance]) -> None:
        self._spec = spec
        self._pool = pool
        self._measured_latencies: dict[str, int] = {}
        try:
            with user_functions.convert_exceptions(f"{spec.name}({spec.fs})"):
                self._instance = spec.constructor(spec.fs, **options)
        except InputError as error:
            # A missing method or a wrong signature would explain the error better.
            if isinstance(spec.constructor, type):
                _check_methods(spec.name, spec.constructor)
            message = f"the constructor of {spec.name} must take the sample rate as fs"
            _check_signature(spec.constructor, message, [spec.fs], options)
            raise SetupError(str(error)) from error
        _check_methods(spec.name, self._instance)
        _check_signature(
            self._instance.reset,
            f"{spec.name}.reset must take the parameters under search",
            [],
            dict.fromkeys(spec.argument_names),
        )

    def return_to_pool(self) -> None:
        """Make this instance available to `acquire_instance`."""
        self._pool.append(self)

    def reset(self, arguments: Params) -> None:
        """Start a signal."""
        with user_functions.convert_exceptions(f"{self._spec.name}.reset"):
            self._instance.reset(**arguments)

    def set_params(self, arguments: Params) -> None:
        """Change the parameters within a signal. Without such a method, the instance is reset."""
        if not hasattr(self._instance, "set_params"):
            self.reset(arguments)
            return
        with user_functions.convert_exceptions(f"{self._spec.name}.set_params"):
            self._instance.set_params(**arguments)

    def process_blocks(self, samples: Signal) -> Signal:
        """Return the output, shape (samples, channels), for one or more whole blocks.

        Args:
            samples: Shape (samples,) or (samples, channels), with a full scale of ±1.
        """
        spec = self._spec
        scale = PCM16_FULL_SCALE if spec.dtype == "int16" else 1
        if spec.dtype == "int16":
            samples = np.rint(samples * scale).clip(-scale, scale - 1)
        outputs: list[np.ndarray] = []
        for start in range(0, len(samples), spec.block_size):
            # Both arrays are copies, since the instance may modify, keep or reuse either.
            block = np.array(samples[start : start + spec.block_size], spec.dtype, order="C")
            with user_functions.convert_exceptions(f"{spec.name}.process"):
                output = self._instance.process(block)
            outputs.append(self._copy_output(output, block))
        if len({output.shape for output in outputs}) > 1:
            raise InputError(f"{spec.name}.process returned blocks with different channel counts")
        return np.concatenate(outputs, dtype=float)

    def get_declared_latency(self) -> int | None:
        """Return the instance's attribute `latency` in samples, or None if it has none."""
        spec = self._spec
        with user_functions.convert_exceptions(f"{spec.name}.latency"):
            latency: Any = getattr(self._instance, "latency", None)
        if latency is None:
            return None
        max_latency = MAX_LATENCY_S * spec.fs
        if not (is_number(latency) and 0 <= latency <= max_latency and latency % 1 == 0):
            raise InputError(
                f"{spec.name}.latency is {latency!r}; expected a whole number of samples from 0 to "
                f"{max_latency}. If the attribute has another meaning, set the key latency_ms"
            )
        return round(float(latency))

    def measure_latency(self, arguments: Params, channel_count: int | None) -> int:
        """Return the delay in samples of a test signal. The instance is reset before and after.

        Args:
            arguments: Those of the most recent call of `reset`.
            channel_count: For blocks of shape (samples, channels); None for shape (samples,).
        """
        key = repr(arguments)
        if key not in self._measured_latencies:
            if len(self._measured_latencies) >= CACHED_LATENCY_COUNT:
                self._measured_latencies.clear()
            probe = _create_probe_signal(self._spec.fs, self._spec.block_size)
            samples = np.tile(probe[:, None], channel_count) if channel_count else probe
            output = self.process_blocks(samples)
            self.reset(arguments)
            delay = alignment.estimate_delay(output[:, 0], probe, self._spec.fs)
            self._measured_latencies[key] = max(delay, 0)
        return self._measured_latencies[key]

    def _copy_output(self, output: Any, block: np.ndarray) -> Signal:
        """Return a validated copy with a full scale of ±1, shape (samples, channels)."""
        name = f"{self._spec.name}.process"
        if output is None or isinstance(output, tuple):
            received = "None" if output is None else "a tuple"
            raise InputError(f"{name} must return a block of samples, not {received}")
        shape = tuple(np.shape(output))
        is_mono_expected = block.ndim == 1
        if shape[:1] != block.shape[:1] or (is_mono_expected and shape[1:] not in ((), (1,))):
            raise InputError(
                f"{name} returned a block of the wrong length: got shape {shape} for a block of "
                f"shape {block.shape}; expected {len(block)} samples along the first axis"
            )
        if block.dtype == np.int16:  # Arithmetic may have changed the type, but not the scale.
            output = np.asarray(output) / PCM16_FULL_SCALE
        return as_signal(output, f"the output of {name}").copy()


def acquire_instance(spec: InstanceSpec, mics: np.ndarray | None) -> ClassInstance:
    """Return an idle instance, or a new one if there is none. Call `return_to_pool` after use.

    The constructor gets the sample rate, and `mics` and `block_size` if it has those parameters.

    Raises:
        SetupError: If the constructor fails, or a method is missing.
    """
    options: dict[str, Any] = {}
    with suppress(ValueError):  # A compiled class may have no signature.
        parameters = user_functions.get_signature(spec.constructor).parameters
        available_options = {"mics": mics, "block_size": spec.block_size}
        options = {name: value for name, value in available_options.items() if name in parameters}
    mics_key = mics.tobytes() if "mics" in options and mics is not None else None
    pool = _get_pool((spec, mics_key))
    try:
        return pool.pop()
    except IndexError:
        pass
    return ClassInstance(spec, options, pool)


@lru_cache(maxsize=CACHED_POOL_COUNT)
def _get_pool(key: Hashable) -> list[ClassInstance]:
    """Return the list of idle instances for `key`."""
    return []


def _check_signature(
    function: Callable[..., Any], message: str, arguments: list[Any], keywords: Mapping[str, Any]
) -> None:
    """Raise SetupError with `message` unless `function` accepts the arguments."""
    try:
        with suppress(ValueError):  # A compiled function may have no signature.
            user_functions.get_signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise SetupError(f"{message}: {error}") from None


def _check_methods(name: str, instance: object) -> None:
    for method_name, arguments in (("process", "block"), ("reset", "**params")):
        if not callable(getattr(instance, method_name, None)):
            raise SetupError(
                f"the class {name} has no method {method_name}; "
                f"add def {method_name}(self, {arguments})"
            )


@lru_cache(maxsize=8)
def _create_probe_signal(fs: int, block_size: int) -> Signal:
    """Return whole blocks of synthetic syllables, shape (samples,), that a suppressor passes."""
    block_count = int(PROBE_DURATION_S * fs) // block_size + 1
    time_s = np.arange(block_count * block_size) / fs
    pitch_hz = 140 + 40 * np.sin(2 * np.pi * 0.9 * time_s) + 10 * np.sin(2 * np.pi * 4.3 * time_s)
    phase = 2 * np.pi * np.cumsum(pitch_hz) / fs
    voiced = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 21))
    noise = np.random.default_rng(0).standard_normal(len(time_s))
    envelope = np.maximum(-np.sin(2 * np.pi * 3 * time_s), 0)
    probe = envelope * (voiced + 0.1 * noise) + 0.001 * noise
    return probe * PROBE_RMS / probe.std()
