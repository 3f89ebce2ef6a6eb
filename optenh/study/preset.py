"""`best.yaml`: the enhancer, parameters and array that a study exports."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PrivateAttr, model_validator

from optenh import enhancers
from optenh._internal.filesystem import write_text
from optenh.audio import Signal, as_signal
from optenh.audio.channel_map import ChannelIndex, ChannelMap, check_channel_list
from optenh.audio.coherence import as_positions
from optenh.audio.signals import MAX_CHANNELS
from optenh.config.base import ConfigError, ConfigModel, map_leaves
from optenh.config.relative_paths import relativize_paths
from optenh.config.yaml_io import dump_yaml, validate_config
from optenh.enhancers import Enhancer, EnhancerConfig, Params, ProcessingMode, Value
from optenh.enhancers.defaults import FORMER_DEFAULTS
from optenh.enhancers.look import Look
from optenh.enhancers.microphones import FaultHandler, MicrophoneFault
from optenh.enhancers.streaming import Stream
from optenh.errors import InputError, format_unknown_name
from optenh.hearing.listener import Listener, create_missing_audiogram_error
from optenh.scenes.config import ArrayConfig
from optenh.study.config import StudyConfig
from optenh.study.preset_file import PRESET_FORMAT_VERSION, read_preset_file
from optenh.study.summary import StudySummary, Verdict

logger = logging.getLogger(__name__)


class Preset(ConfigModel):
    """Everything that is needed to apply a study's result.

    Attributes:
        enhancer: The selected enhancer.
        params: The exported parameter values.
        mics: Microphone positions in metres, shape (channels, 3).
        sample_rate: The study's sample rate in Hz.
        channels: The channel of each microphone in the device's captures, counted from 0.
        channel_count: The number of channels in a capture.
        look: The talker's direction.
        causal: Use the streaming form of the enhancer.
        low_latency: Use a streaming form with at most 10 ms of latency.
        binaural: The input and the output are two ears.
        listener: The audiogram and levels that a compressor is fitted to.
        conditions: Parameter values by condition, if they were better than the shared ones.
        warning: Logged when the preset is applied: the evidence for the verdict `unprocessed`.
        defaults: The parameter values that the study compared its trials with.
    """

    enhancer: EnhancerConfig
    params: dict[str, Any] = {}
    mics: list[list[float]] | None = None
    sample_rate: int | None = None
    channels: list[ChannelIndex] = []
    channel_count: int | None = Field(None, ge=1, le=MAX_CHANNELS)
    look: Look | None = None
    causal: bool = False
    low_latency: bool = False
    binaural: bool = False
    listener: Listener = Listener()
    conditions: dict[str, dict[str, Any]] = {}
    warning: str = ""
    defaults: dict[str, Any] = {}
    _format_warning: str = PrivateAttr("")

    @model_validator(mode="after")
    def _validate_params(self) -> Self:
        self.pipeline.resolve_params(self.params)
        return self

    @model_validator(mode="after")
    def _validate_channels(self) -> Self:
        if not self.channels:
            return self
        try:
            check_channel_list(self.channels, len(self.mics or self.channels))
        except ValueError as error:
            raise ConfigError(str(error), "channels") from None
        if self.channel_count and self.channel_count <= max(self.channels):
            message = f"expected more than {max(self.channels)}, the largest index in channels"
            raise ConfigError(message, "channel_count")
        return self

    @classmethod
    def load(cls, path: Path, **overrides: Any) -> Self:
        """Read anything that `read_preset_file` does, with `overrides` in place of its keys."""
        preset_file = read_preset_file(path)
        preset = validate_config(cls, preset_file.content | overrides, str(path))
        if preset_file.format_version == 1:
            return preset._complete_params(FORMER_DEFAULTS)
        if preset_file.format_version is None:
            preset._format_warning = _describe_omitted_params(preset, path)
        return preset

    @classmethod
    def from_study(cls, study: StudyConfig, summary: StudySummary) -> Self:
        """Return the preset that a finished study exports."""
        per_condition = summary.per_condition
        pipeline = study.enhancers[summary.enhancer]
        preset = cls(
            enhancer=next(config for config in study.enhancer if config.name == summary.enhancer),
            params=summary.params,
            sample_rate=study.scenes.sample_rate,
            look=study.look if pipeline.needs_array else None,
            causal=study.causal,
            low_latency=study.low_latency,
            binaural=study.scenes.is_binaural,
            listener=_get_exported_listener(study) if pipeline.has_compressor else Listener(),
            conditions=per_condition.params if per_condition and per_condition.beats_shared else {},
            warning=summary.reason if summary.verdict is Verdict.UNPROCESSED else "",
            defaults=study.get_search_space(summary.enhancer).default_params,
        )
        if study.scenes.array:
            preset = preset.with_array(study.scenes.array)
        return preset._complete_params(preset.defaults)

    def write_file(self, path: Path) -> None:
        """Write a preset file, with the paths of the user's code relative to it."""
        write_text(path, dump_yaml(self.to_dict(path.parent)))

    def to_dict(self, directory: Path) -> dict[str, Any]:
        """Return the content of a preset file in `directory`, without unset optional keys."""
        required = self.model_dump(include={"enhancer", "params", "mics", "sample_rate"})
        content = required | self.model_dump(exclude=set(required), exclude_defaults=True)
        if self.look:
            content["look"] = self.look.model_dump()
        content["enhancer"], _ = relativize_paths(content["enhancer"], directory)
        # A string that was loaded from a file has a subclass of `str`, which YAML can't represent.
        content = map_leaves(lambda value: str(value) if isinstance(value, str) else value, content)
        return {"format": PRESET_FORMAT_VERSION, **content}

    @property
    def pipeline(self) -> Enhancer:
        """The enhancer, built for this preset's processing mode."""
        mode = ProcessingMode(
            causal=self.causal,
            low_latency=self.low_latency,
            binaural=self.binaural,
            listener=self.listener,
            look=self.look,
        )
        return self.enhancer.build_with_params(self.params, mode)

    @property
    def channel_map(self) -> ChannelMap:
        """The channels of the microphones in the device's captures."""
        return ChannelMap(tuple(self.channels), self.channel_count)

    def with_params(self, params: Params) -> Self:
        """Return a copy with `params` as its parameter values."""
        return self.model_copy(update={"params": params})

    def with_defaults(self) -> Self:
        """Return a copy with `defaults` as its parameter values.

        Raises:
            InputError: The default of an external stage's parameter is unknown.
        """
        for stage in self.pipeline.stages:
            for parameter in stage.parameters:
                if stage.is_external and parameter.name not in self.defaults:
                    raise InputError(
                        f"this file has no default for {parameter.name}; pass the study's "
                        "directory, or add the key defaults"
                    )
        preset = self.model_copy(update={"params": self.defaults, "conditions": {}})
        preset._format_warning = ""
        return preset

    def with_listener(self, **options: Any) -> Self:
        """Return a copy with another `audiogram` or other levels. None keeps the present value.

        Raises:
            InputError: There are options but no compressor, or a compressor but no audiogram.
        """
        overrides = {key: value for key, value in options.items() if value is not None}
        has_compressor = self.pipeline.has_compressor
        if overrides and not has_compressor:
            raise InputError(
                f"{min(overrides)} applies only to an enhancer with a compressor, and "
                f"{self.enhancer.name} has none; omit it"
            )
        listener = Listener.from_options(**dict(self.listener) | overrides)
        if has_compressor and not listener.audiogram:
            raise create_missing_audiogram_error("a compressor that was tuned for a group")
        return self.model_copy(update={"listener": listener})

    def with_condition(self, condition: str | None) -> Self:
        """Return a copy with the parameters of `condition`. None keeps the shared parameters."""
        if condition is None:
            return self
        if not self.conditions:
            raise InputError(
                f"condition is '{condition}', but this result has no per-condition parameters; "
                "omit it"
            )
        if condition not in self.conditions:
            raise InputError(format_unknown_name("condition", condition, self.conditions))
        return self.with_params(self.conditions[condition])

    def with_look(self, look: Look | Mapping[str, Any] | None) -> Self:
        """Return a copy with another look direction. None, or an omitted key, keeps the present."""
        if look is None:
            return self
        if not self.pipeline.needs_array:
            raise InputError(
                f"look applies only to an enhancer with mvdr, and {self.enhancer.name} has none; "
                "omit it"
            )
        if self.look and isinstance(look, Mapping):
            look = self.look.model_dump() | dict(look)
        return self.model_copy(update={"look": validate_config(Look, look, "look")})

    def with_array(self, array: ArrayConfig) -> Self:
        """Return a copy with the microphone positions and the channel map of `array`."""
        if (array.shape == "ears") != self.binaural:
            raise InputError(
                "the parameters for two ears and for a microphone array differ, so one cannot "
                "replace the other; run a study with this array"
            )
        channel_map = array.channel_map
        return self.model_copy(
            update={
                "mics": array.compute_positions().tolist(),
                "channels": list(channel_map.channels),
                "channel_count": channel_map.channel_count,
            }
        )

    def with_mics(self, mics: ArrayLike | None, channel_count: int) -> Self:
        """Return a copy with other positions, for audio with `channel_count` channels.

        None keeps the present ones. With a position for each channel, no channel map applies.
        """
        if mics is None:
            return self
        positions = as_positions(mics).tolist()
        keeps_map = channel_count != len(positions) == len(self.channels)
        preset = self if keeps_map else self.without_channel_map()
        return preset.model_copy(update={"mics": positions})

    def without_channel_map(self) -> Self:
        """Return a copy for audio that has only the microphones, in the order of `mics`."""
        return self.model_copy(update={"channels": [], "channel_count": None})

    def to_causal(self) -> Self:
        """Return a copy that streams, without the parameters that need look-ahead.

        Raises:
            InputError: A stage cannot stream.
        """
        preset = self.model_copy(update={"causal": self.causal or not self.low_latency})
        pipeline = preset.pipeline
        for stage in self.enhancer.external_stages:
            if not stage.can_stream:
                raise InputError(
                    f"{stage.name} receives each signal whole, so it cannot stream; apply it "
                    "offline, or write it as a class with process(block)"
                )
        return preset._map_params(
            lambda params: {name: params[name] for name in params if name in pipeline.parameters}
        )

    def find_mic_channels(self, channel_count: int) -> list[int] | None:
        """Return the channels to use from audio with `channel_count` channels, or None for all.

        Raises:
            InputError: The audio is neither a capture nor the microphones that a beamformer needs.
        """
        indices = self.channel_map.get_indices(channel_count)
        mic_count = len(self.channels)
        if indices is None and mic_count not in (0, channel_count) and self.pipeline.needs_array:
            raise InputError(
                f"the array has {mic_count} microphones but the audio has {channel_count} "
                f"channel{'s' if channel_count > 1 else ''}; expected only the microphones, or a "
                f"capture with them in the channels {self.channel_map.format_channels()}. Select "
                "other channels with --channels"
            )
        return indices

    def enhance(self, signal: ArrayLike, fs: int, mics: ArrayLike | None = None) -> Signal:
        """Enhance a signal.

        Args:
            signal: Shape (samples,) or (samples, channels): a capture, or only the microphones.
            fs: Sample rate in Hz.
            mics: Microphone positions in metres, shape (channels, 3); by default the preset's.

        Returns:
            The enhanced signal, shape (samples,), or (samples, 2) if the preset is binaural.
        """
        samples = as_signal(signal)
        preset = self.with_mics(mics, samples.shape[1])
        indices = preset.find_mic_channels(samples.shape[1])
        output = enhancers.enhance(
            samples if indices is None else samples[:, indices],
            fs,
            causal=self.causal,
            on_fault=partial(_log_fault, channel_indices=indices),
            **preset._get_processing_options(),
        )
        self.warn_on_rate_mismatch(fs)
        return output

    def create_stream(
        self,
        fs: int,
        select_params: Callable[[np.ndarray, float], Params | None] | None = None,
        on_fault: FaultHandler | None = None,
    ) -> Stream:
        """Return a stream that applies this preset, without the parameters that need look-ahead.

        Args:
            fs: Sample rate in Hz.
            select_params: Updates the parameters while the stream runs; see `Stream`'s `choose`.
                It also gets the stream's time in seconds.
            on_fault: Called with each faulty microphone. By default it is logged.
        """

        def select_causal_params(band_powers: np.ndarray) -> Params | None:
            params = select_params(band_powers, stream.elapsed_s) if select_params else None
            causal_names = stream.params.keys()
            return params and {name: params[name] for name in params if name in causal_names}

        def log_fault(fault: MicrophoneFault) -> None:
            _log_fault(fault, stream.channel_indices)

        stream: _CaptureStream = _CaptureStream(
            self.find_mic_channels,
            fs=fs,
            choose=select_causal_params if select_params else None,
            on_fault=on_fault or log_fault,
            **self.to_causal()._get_processing_options(),
        )
        self._log_warnings()
        return stream

    def warn_on_rate_mismatch(self, fs: int) -> None:
        """Log a warning if `fs` differs from the study's sample rate, and log `warning`."""
        self._log_warnings()
        if self.sample_rate not in (None, fs):
            _log_warning_once(
                f"The audio is processed at its sample rate of {fs} Hz, but the study evaluated "
                f"the parameters at {self.sample_rate} Hz. To evaluate them at {fs} Hz, run a "
                "study with that scenes.sample_rate."
            )

    def _log_warnings(self) -> None:
        if self._format_warning:
            _log_warning_once(self._format_warning)
        if self.warning:
            _log_warning_once(
                "The study's verdict is unprocessed: the output is likely to be worse than the "
                f"input. {self.warning}"
            )

    def _complete_params(self, values: Params) -> Self:
        """Return a copy in which `values` supplies every parameter value that is missing."""
        fallbacks = {name: values[name] for name in self.pipeline.parameters if name in values}
        return self._map_params(lambda params: fallbacks | dict(params))

    def _map_params(self, convert: Callable[[Params], dict[str, Value]]) -> Self:
        """Return a copy with `convert` applied to each of its sets of parameter values."""
        return self.model_copy(
            update={
                "params": convert(self.params),
                "conditions": {name: convert(params) for name, params in self.conditions.items()},
                "defaults": convert(self.defaults),
            }
        )

    def _get_processing_options(self) -> dict[str, Any]:
        """Return the keyword arguments that `optenh.enhance` and `Stream` have in common."""
        names = ("enhancer", "mics", "params", "look", "low_latency", "binaural")
        return {name: getattr(self, name) for name in names} | dict(self.listener)


class _CaptureStream(Stream):
    """A `Stream` that selects the microphones from each block.

    Args:
        find_mic_channels: Returns the channels to use for a channel count, or None for all.
        **options: The arguments of `Stream`.

    Attributes:
        channel_indices: The channels that were selected from the last block, or None for all.
    """

    def __init__(
        self, find_mic_channels: Callable[[int], list[int] | None], **options: Any
    ) -> None:
        super().__init__(**options)
        self._find_mic_channels = cache(find_mic_channels)  # It builds the enhancer.
        self.channel_indices: list[int] | None = None

    def process(self, block: ArrayLike) -> Signal:
        if np.size(block) == 0:
            return super().process(block)
        samples = as_signal(block, "the block")
        indices = self.channel_indices = self._find_mic_channels(samples.shape[1])
        return super().process(samples if indices is None else samples[:, indices])


def _get_exported_listener(study: StudyConfig) -> Listener:
    """Return the study's listener. For a group it has no audiogram: the user must supply one."""
    listeners = study.listeners.create_listeners()
    if len(listeners) > 1:
        return listeners[0].model_copy(update={"audiogram": None})
    return listeners[0]


def _describe_omitted_params(preset: Preset, path: Path) -> str:
    """Return a warning if a file without the key `format` sets only some built-in parameters."""
    builtin_names = preset.pipeline.parameters.keys() & FORMER_DEFAULTS.keys()
    omitted_names = builtin_names - preset.params.keys()
    if omitted_names in (set(), builtin_names):
        return ""
    return (
        f"{path} omits {len(omitted_names)} parameters, which take the present defaults. Add "
        f"`format: {PRESET_FORMAT_VERSION}` to confirm that, or `format: 1` for the defaults of "
        "optenh 0.1.0."
    )


def _log_fault(fault: MicrophoneFault, channel_indices: Sequence[int] | None) -> None:
    logger.warning(f"Microphone check: {fault.format_message(channel_indices)}.")


@cache  # However many files are processed.
def _log_warning_once(message: str) -> None:
    logger.warning(message)
