"""Everything that a port needs to know about a preset, as JSON values."""

from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from optenh.enhancers import Params, ProcessingMode
from optenh.enhancers.config.python import ClassStageConfig
from optenh.enhancers.stages import compressor, stft_stage, wpe
from optenh.study.preset import Preset

# Any valid value, in dB SPL. A stream needs one, but its latency doesn't depend on it.
PLACEHOLDER_FULL_SCALE_DB = 100.0


class StageFraming(NamedTuple):
    """The frames of one stage. `frame_length` and `hop` are in samples at `sample_rate`, in Hz."""

    stage: str
    sample_rate: int
    frame_length: int
    hop: int
    window: str


def describe_preset(preset: Preset, fs: int, directory: Path) -> dict[str, Any]:
    """Return the content of an exported JSON file, which `Preset.load` also reads.

    Every key and every parameter is present, so that the meaning depends on no default.

    Args:
        preset: What to export.
        fs: Sample rate in Hz.
        directory: The directory of the file, which paths of the user's code are relative to.
    """
    pipeline = preset.pipeline
    params = pipeline.resolve_params(preset.params)
    content = preset.to_dict(directory)
    mic_count = len(preset.mics) if preset.mics else None
    channels = preset.channels or (list(range(mic_count)) if mic_count else None)
    latency_samples = _compute_latency(preset, fs)
    return {
        "format": content["format"],
        "version": version("optenh"),
        "enhancer": content["enhancer"],
        "warning": preset.warning,
        "sample_rate": fs,
        "causal": pipeline.mode.is_causal,
        "low_latency": preset.low_latency,
        "binaural": preset.binaural,
        "latency_samples": latency_samples,
        "latency_ms": None if latency_samples is None else 1000 * latency_samples / fs,
        "framing": [framing._asdict() for framing in _describe_framing(preset, params, fs)],
        "mics": preset.mics,
        "channels": channels,
        "channel_count": preset.channel_count if preset.channels else mic_count,
        "look": content.get("look"),
        "listener": preset.listener.model_dump() if pipeline.has_compressor else None,
        "params": params,
        "units": {name: parameter.unit for name, parameter in pipeline.parameters.items()},
        "defaults": preset.defaults,
    }


def _compute_latency(preset: Preset, fs: int) -> int | None:
    """Return the delay of the stream in samples, or None if `preset` is not causal."""
    pipeline = preset.pipeline
    if not (pipeline.mode.is_causal and pipeline.can_stream):
        return None
    if pipeline.has_compressor:
        preset = preset.with_listener(full_scale=PLACEHOLDER_FULL_SCALE_DB)
    return preset.create_stream(fs).latency


def _describe_framing(preset: Preset, params: Params, fs: int) -> list[StageFraming]:
    """Return the framing of each stage that is known to have one, in processing order."""
    pipeline = preset.pipeline
    external_configs = {config.name: config for config in preset.enhancer.external_stages}
    framings = []
    for stage in pipeline.stages:
        config = external_configs.get(stage.name)
        if isinstance(config, ClassStageConfig):
            framings.append(_describe_blocks(config, fs))
        elif stage.name == wpe.NAME:
            frame_length, hop = wpe.get_framing(params, fs, pipeline.mode)
            framings.append(StageFraming(stage.name, fs, frame_length, hop, "sqrt_hann"))
        elif not stage.is_external and stage.name != compressor.NAME:
            framings.append(_describe_stft(stage.name, pipeline.mode, params, fs))
    return framings


def _describe_blocks(config: ClassStageConfig, fs: int) -> StageFraming:
    class_fs = config.sample_rate or fs
    block_size = config.get_block_size(class_fs)
    return StageFraming(config.name, class_fs, block_size, block_size, "none")


def _describe_stft(stage_name: str, mode: ProcessingMode, params: Params, fs: int) -> StageFraming:
    """Return the framing of `mvdr`, `se` or `mvdr+se`, whose first stage has `frame_ms`."""
    framing = stft_stage.get_framing(stage_name.partition("+")[0], params, fs, mode)
    window = "asymmetric" if framing.asymmetric_window else "sqrt_hann"
    return StageFraming(stage_name, fs, framing.overlap * framing.hop, framing.hop, window)
