"""The public function `optenh.enhance`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optenh.audio import Signal, as_rate, as_signal
from optenh.config.yaml_io import validate_config
from optenh.enhancers.base import ProcessingMode
from optenh.enhancers.config import parse_enhancer_config
from optenh.enhancers.look import Look
from optenh.enhancers.microphones.faults import FaultHandler, log_fault
from optenh.enhancers.parameters import Params
from optenh.hearing import Listener


def enhance(
    signal: ArrayLike,
    fs: int,
    enhancer: Any = "mvdr+se",
    mics: ArrayLike | None = None,
    params: Params | None = None,
    *,
    causal: bool = False,
    low_latency: bool = False,
    binaural: bool = False,
    look: Look | Mapping[str, float] | None = None,
    on_fault: FaultHandler | None = log_fault,
    **listener: Any,
) -> Signal:
    """Enhance a recording.

    Args:
        signal: Shape (samples,) or (samples, channels). `se` alone uses one channel.
        fs: Sample rate in Hz.
        enhancer: Any of `wpe`, `mvdr`, `se` and `compressor` joined by +; a function; or a mapping
            with the key `function`, `command`, `class` or `chain`.
        mics: Positions in metres, shape (channels, 3), with z up. Without them, `mvdr` estimates
            everything from the signal.
        params: Values such as `{"se.gain_floor_db": -20}`. The others keep their defaults.
        causal: Return the output of a `Stream`, with its latency removed.
        low_latency: Like `causal`, for a stream with a latency of at most 10 ms.
        binaural: The two channels are the left and the right ear. `mics` is not needed.
        look: The talker's direction for `mvdr`, such as `{"azimuth": 90, "width": 40}`, in degrees
            anticlockwise from the array's x axis. It needs `mics` or `binaural`.
        on_fault: Called with a `MicrophoneFault` for each channel that is left out, and for a
            wrong channel order. By default, a warning is logged.
        **listener: For the compressor: `audiogram`, and any of `level`, `full_scale` and
            `max_level`.

    Returns:
        A signal of the input's length, aligned with the direct sound in its first channel that
        has no fault. The shape is (samples, 2) if `binaural` is set or the compressor has an
        audiogram with two different ears, and (samples,) otherwise.
    """
    mode = ProcessingMode(
        causal=causal,
        low_latency=low_latency,
        binaural=binaural,
        listener=Listener.from_options(**listener),
        look=parse_look(look),
    )
    pipeline = parse_enhancer_config(enhancer).build_with_params(params or {}, mode)
    pipeline.check_look(mode.look, has_positions=mics is not None)
    resolved_params = pipeline.resolve_params(params or {})
    samples = as_signal(signal)
    fs = as_rate(fs)
    segments = pipeline.process_in_segments(
        lambda start, end: samples[start:end],
        sample_count=len(samples),
        fs=fs,
        mics=mics,
        params=resolved_params,
        on_fault=on_fault,
    )
    return np.concatenate(list(segments))


def parse_look(look: Look | Mapping[str, float] | None) -> Look | None:
    """Return the validated `look` argument, or raise InputError."""
    return None if look is None else validate_config(Look, look, "look")
