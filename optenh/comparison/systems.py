"""The three kinds of system, and the interpretation of a system's argument."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from optenh.audio.channel_map import ChannelMap
from optenh.audio.io import AUDIO_SUFFIXES
from optenh.errors import InputError
from optenh.study.directory import JOURNAL_FILE, PRESET_FILE
from optenh.study.preset import Preset
from optenh.study.preset_file import FORMER_DEFAULTS_NAME, is_former_defaults

UNPROCESSED_NAME = "unprocessed"
DEFAULTS_NAME = "defaults"
# The fields that `former-defaults` takes from another preset.
DEVICE_FIELDS = ("mics", "channels", "channel_count", "binaural")
ENHANCER_FIELDS = ("enhancer", "causal", "low_latency", "listener")


@dataclass(frozen=True)
class UnprocessedSystem:
    """The input itself. `channel_map` selects the microphones from a device's capture."""

    channel_map: ChannelMap = field(default_factory=ChannelMap)


@dataclass(frozen=True)
class PresetSystem:
    """An enhancer with its parameters, from the study directory or the file at `path`."""

    preset: Preset
    path: Path


@dataclass(frozen=True)
class DirectorySystem:
    """Audio that was processed elsewhere."""

    directory: Path


type System = UnprocessedSystem | PresetSystem | DirectorySystem


def runs_external_code(system: System) -> bool:
    """Return whether `system` runs the user's code, which may crash, hang or read any file."""
    return isinstance(system, PresetSystem) and bool(system.preset.enhancer.external_stages)


def load_systems(arguments: Mapping[str, str], source: Path | None) -> dict[str, System]:
    """Return the system for each argument, by name.

    Args:
        arguments: By name, a path, `unprocessed`, `defaults` or `former-defaults`.
        source: The value of `--on`. Without it, all systems must be directories of audio.
    """
    if len(arguments) < 2:
        raise InputError(
            f"compare needs two or more systems, got {len(arguments)}; name the baseline first, "
            f"such as {UNPROCESSED_NAME}. For the scores of one system, use `optenh score`"
        )
    if source is None:
        return {name: _load_directory_system(argument) for name, argument in arguments.items()}

    systems: dict[str, System] = {
        name: _load_path_system(Path(argument).expanduser())
        for name, argument in arguments.items()
        if not _is_keyword(argument)
    }
    presets = [system.preset for system in systems.values() if isinstance(system, PresetSystem)]
    for name, argument in arguments.items():
        if _is_unprocessed(argument):
            channel_maps = (preset.channel_map for preset in presets if preset.channels)
            systems[name] = UnprocessedSystem(next(channel_maps, ChannelMap()))
        elif _is_defaults(argument):
            systems[name] = _load_defaults(presets, source)
        elif is_former_defaults(argument):
            systems[name] = _load_former_defaults(presets, source)
    return {name: systems[name] for name in arguments}


def _is_unprocessed(argument: str) -> bool:
    return argument.lower() == UNPROCESSED_NAME


def _is_defaults(argument: str) -> bool:
    """Return whether `argument` is `DEFAULTS_NAME`. An existing path of that name has priority."""
    return argument.lower() == DEFAULTS_NAME and not Path(argument).exists()


def _is_keyword(argument: str) -> bool:
    return _is_unprocessed(argument) or _is_defaults(argument) or is_former_defaults(argument)


def _is_audio_directory(path: Path) -> bool:
    return path.is_dir() and not any((path / name).exists() for name in (JOURNAL_FILE, PRESET_FILE))


def _check_path(path: Path) -> None:
    if not path.exists():
        raise InputError(
            f"{path} doesn't exist; expected a study directory, a {PRESET_FILE}, a directory of "
            f"processed audio, {UNPROCESSED_NAME}, {DEFAULTS_NAME} or {FORMER_DEFAULTS_NAME}"
        )
    if path.is_file() and path.suffix.lower() in AUDIO_SUFFIXES:
        raise InputError(
            f"{path} is one audio file; expected a directory of them. For single files, use "
            "`optenh score`"
        )


def _load_directory_system(argument: str) -> DirectorySystem:
    path = Path(argument).expanduser()
    if _is_audio_directory(path):
        return DirectorySystem(path)
    if not _is_keyword(argument):
        _check_path(path)
    raise InputError(
        f"{argument} needs the unprocessed audio; add --on with a study, a table of recordings or "
        "a directory of recordings"
    )


def _load_path_system(path: Path) -> System:
    _check_path(path)
    if _is_audio_directory(path):
        return DirectorySystem(path)
    # The comparison measures what the study's verdict would warn about.
    return PresetSystem(Preset.load(path).model_copy(update={"warning": ""}), path)


def _find_template(presets: list[Preset], source: Path) -> Preset | None:
    """Return the first of `presets`, or else the preset of `source` if that is a finished study."""
    if presets:
        return presets[0]
    return Preset.load(source) if (source / PRESET_FILE).is_file() else None


def _load_defaults(presets: list[Preset], source: Path) -> PresetSystem:
    """Return the first preset or the study's, with its default parameter values."""
    template = _find_template(presets, source)
    if template is None:
        raise InputError(
            f"{DEFAULTS_NAME} takes its enhancer from a study; add a study's directory or a "
            f"{PRESET_FILE} as another system"
        )
    preset = template.with_defaults().model_copy(update={"warning": ""})
    return PresetSystem(preset, Path(DEFAULTS_NAME))


def _load_former_defaults(presets: list[Preset], source: Path) -> PresetSystem:
    """Return the former defaults, for the enhancer and device of the first preset or the study."""
    overrides = {}
    if template := _find_template(presets, source):
        overrides = {name: getattr(template, name) for name in DEVICE_FIELDS}
        if not template.enhancer.external_stages:
            overrides |= {name: getattr(template, name) for name in ENHANCER_FIELDS}
        elif len(template.mics or ()) < 2:
            overrides["enhancer"] = "se"
    path = Path(FORMER_DEFAULTS_NAME)
    return PresetSystem(Preset.load(path, **overrides), path)
