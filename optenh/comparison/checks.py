"""Checks, before any scoring, that the systems and the items fit together."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from optenh.comparison.items import Item, ItemSet
from optenh.comparison.outputs import get_scene_mics
from optenh.comparison.systems import DirectorySystem, PresetSystem, System
from optenh.errors import InputError
from optenh.measures.base import WIDE_BAND_RATE_HZ
from optenh.results.enhance_files import Recording, check_recording
from optenh.scenes.config import BUILTIN
from optenh.study.config import StudyConfig, load_study_config
from optenh.study.directory import STUDY_FILE
from optenh.study.preset import Preset
from optenh.study.preset_file import is_former_defaults


def check_preset(name: str, system: PresetSystem, items: Sequence[Item]) -> None:
    """Raise InputError if the system `name` can process none of `items`."""
    preset = system.preset
    preset.pipeline.list_source_files()
    try:
        if spec := items[0].scene:
            scene = spec.render_audio()
            preset.pipeline.validate_mics(get_scene_mics(preset, scene), scene.mixture.shape[1])
            preset.warn_on_rate_mismatch(scene.fs)
            return
        if is_former_defaults(system.path) and preset.pipeline.needs_array and not preset.mics:
            raise InputError("it needs the microphone positions; add a study as another system")
        _check_any_recording(preset, [item.input_path for item in items if item.input_path])
    except InputError as error:
        raise InputError(
            f"{name} cannot process this audio: {error}. To use the options of `optenh enhance`, "
            "run that command first, and compare its output directory"
        ) from None


def list_caveats(
    systems: Mapping[str, System], item_set: ItemSet, rates: Mapping[str, int]
) -> list[str]:
    """Return a sentence for each way in which the comparison may favour a system.

    Args:
        systems: By name.
        item_set: The items.
        rates: By system name, the highest rate in Hz at which an output is scored.
    """
    sentences = []
    full_rate = min(max(rates.values()), WIDE_BAND_RATE_HZ)
    has_listeners = item_set.study and item_set.study.listeners.audiograms
    for name, system in systems.items():
        if rates.get(name, full_rate) < full_rate:
            sentences.append(
                f"{name} has a sample rate of {rates[name]} Hz, so the measures do not count the "
                f"speech above {rates[name] / 2000:g} kHz that it lacks."
            )
        if has_listeners and isinstance(system, DirectorySystem):
            sentences.append(
                f"The audio in {name} is given NAL-R amplification, like the unprocessed audio, so "
                "it must not be amplified already."
            )
        if isinstance(system, PresetSystem) and _may_be_tuned_on(system.path, item_set):
            study_directory = _get_study_directory(system.path)
            sentences.append(
                f"{name} may have been tuned on some of this audio, which would overstate its "
                f"scores. Its own held-out audio is used with --on {study_directory}."
            )
    return sentences


def _check_any_recording(preset: Preset, paths: Sequence[Path]) -> None:
    first_error = None
    for path in paths:
        try:
            _, fs = check_recording(preset, Recording([path]))
        except InputError as error:
            first_error = first_error or error
        else:
            preset.warn_on_rate_mismatch(fs)
            return
    raise InputError(str(first_error))


def _get_study_directory(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _may_be_tuned_on(preset_path: Path, item_set: ItemSet) -> bool:
    if not preset_path.exists():  # It is a keyword, such as `defaults`.
        return False
    with suppress(InputError):  # A preset file need not have its study beside it.
        study = load_study_config(_get_study_directory(preset_path) / STUDY_FILE)
        if item_set.study:
            # Another seed divides the same talkers differently into tuning and test scenes.
            source = _get_speech_source(study)
            has_same_source = source == _get_speech_source(item_set.study) != BUILTIN
            return has_same_source and study.seed != item_set.study.seed
        if study.scenes.recordings and item_set.unsplit_table:
            return Path(study.scenes.recordings).resolve() == item_set.unsplit_table.resolve()
    return False


def _get_speech_source(study: StudyConfig) -> str:
    return study.scenes.recordings or study.scenes.speech
