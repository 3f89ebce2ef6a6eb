"""From the arguments to a list of outputs to score. Every input error is raised here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optenh.audio.file_index import FileIndex
from optenh.audio.transcript_files import find_transcript
from optenh.comparison.checks import check_preset, list_caveats
from optenh.comparison.headers import check_headers
from optenh.comparison.items import Item, ItemSet, format_count
from optenh.comparison.matching import describe_missing_file, match_files
from optenh.comparison.outputs import OutputTask, ScoringOptions, UnusableItemError
from optenh.comparison.sources import DirectoryListing, list_directory, load_items, merge_listings
from optenh.comparison.systems import DirectorySystem, PresetSystem, System, load_systems
from optenh.config.base import ensure_list
from optenh.errors import InputError
from optenh.evaluation.listeners import ListenersConfig
from optenh.hearing import Listener
from optenh.measures import MeasureConfig
from optenh.measures.api import select_measure_configs
from optenh.measures.base import DEFAULT_LISTENER, WIDE_BAND_RATE_HZ
from optenh.measures.transcripts import check_transcripts

MAX_TIMEOUT_S = 1_000_000  # The system's poll() takes milliseconds as a 32-bit integer.

# By system name, for each item: the task, or the reason why there is nothing to score.
type TaskTable = dict[str, list[OutputTask | InputError]]


@dataclass(frozen=True, kw_only=True)
class ComparisonPlan:
    """What a comparison will score.

    Attributes:
        systems: By name, the baseline first.
        item_set: The items.
        tasks: One entry for each system and item.
        measure_configs: The measures. The first one ranks the worst items.
        options: The settings for scoring.
        timeout_s: The time limit for one output, if any system runs the user's code.
        warnings: What limits the validity of the result, as sentences.
    """

    systems: Mapping[str, System]
    item_set: ItemSet
    tasks: TaskTable
    measure_configs: Sequence[MeasureConfig]
    options: ScoringOptions
    timeout_s: float
    warnings: Sequence[str]


def plan_comparison(
    arguments: Mapping[str, str],
    *,
    source: Path | None,
    reference: Path | None,
    measures: Any,
    listener: Listener,
    align: bool,
    timeout_s: float,
) -> ComparisonPlan:
    """Resolve and check the arguments of `optenh.compare`. `source` is its argument `on`."""
    if not 0 < timeout_s <= MAX_TIMEOUT_S:
        raise InputError(f"timeout is {timeout_s:g} s; expected above 0, at most {MAX_TIMEOUT_S}")
    systems = load_systems(arguments, source)
    item_set = load_items(source, reference) if source else None
    listings = {
        name: list_directory(system.directory, None if source else reference)
        for name, system in systems.items()
        if isinstance(system, DirectorySystem)
    }
    item_set = item_set or merge_listings(list(listings.values()), reference)
    if item_set.study and listener != DEFAULT_LISTENER:
        raise InputError(f"--on {source} determines the listeners; omit the audiogram and levels")
    systems = {name: _prepare_system(name, systems[name], item_set, listener) for name in systems}

    warnings = list(item_set.warnings)
    tasks: TaskTable = {}
    for name, system in systems.items():
        if isinstance(system, DirectorySystem):
            tasks[name] = _match_directory(system, listings[name], item_set.items)
            warnings += _describe_unmatched_files(name, listings[name], tasks[name])
        else:
            tasks[name] = [OutputTask(system, item) for item in item_set.items]
    rates = _apply_header_checks(tasks, item_set.items)
    warnings += list_caveats(systems, item_set, rates)

    scene_listeners = item_set.study.listeners if item_set.study else ListenersConfig()
    if item_set.study:
        listener = scene_listeners.create_listeners()[0]
    configs = _select_measures(measures, item_set, min(rates.values()), listener)
    if any(config.measure.uses_transcript or config.measure.uses_metadata for config in configs):
        transcripts = _attach_transcripts(tasks, item_set.items)
        if item_set.has_references or not any(transcripts):
            warnings += check_transcripts(
                [config.measure for config in configs],
                transcripts,
                has_references=item_set.has_references,
            )
    return ComparisonPlan(
        systems=systems,
        item_set=item_set,
        tasks=tasks,
        measure_configs=configs,
        options=ScoringOptions(align=align, listener=listener, scene_listeners=scene_listeners),
        timeout_s=timeout_s,
        warnings=warnings,
    )


def _prepare_system(name: str, system: System, item_set: ItemSet, listener: Listener) -> System:
    """Check a preset, and fit its compressor to the listener of recordings in files."""
    if not isinstance(system, PresetSystem):
        return system
    if system.preset.enhancer.has_compressor and not item_set.study:
        options = listener.model_dump(exclude_defaults=True)
        system = replace(system, preset=system.preset.with_listener(**options))
    check_preset(name, system, item_set.items)
    return system


def _match_directory(
    system: DirectorySystem, listing: DirectoryListing, items: Sequence[Item]
) -> list[OutputTask | InputError]:
    matches = match_files(items, list(listing))
    if not any(matches):
        raise InputError(
            f"no file in {system.directory} has the name of a recording; it has "
            f"{next(iter(listing))}, and expected are names such as {items[0].name}"
            + (". `optenh simulate` writes a study's scenes" if items[0].scene else "")
        )
    index = FileIndex(() if all(matches) else listing)
    return [
        OutputTask(system, item, listing[match].file)
        if match
        else InputError(describe_missing_file(item, system.directory, index))
        for item, match in zip(items, matches, strict=True)
    ]


def _describe_unmatched_files(
    name: str, listing: DirectoryListing, tasks: Sequence[OutputTask | InputError]
) -> list[str]:
    """Return a sentence if files are missing and others are unused, since those may be misnamed."""
    used_paths = {task.path for task in tasks if isinstance(task, OutputTask)}
    unused_names = [key for key, task in listing.items() if task.file not in used_paths]
    if len(used_paths) == len(tasks) or not unused_names:
        return []
    count_text = format_count(len(unused_names), "file")
    return [f"{name} has {count_text} that no recording matches, such as {unused_names[0]}."]


def _select_item_tasks(tasks: TaskTable, index: int) -> dict[str, OutputTask]:
    column = {name: system_tasks[index] for name, system_tasks in tasks.items()}
    return {name: task for name, task in column.items() if isinstance(task, OutputTask)}


def _apply_header_checks(tasks: TaskTable, items: Sequence[Item]) -> dict[str, int]:
    """Replace each task that must fail with its error. Return each system's highest rate in Hz."""
    highest_rates: dict[str, int] = {}
    for index, item in enumerate(items):
        errors, rates = check_headers(item, _select_item_tasks(tasks, index))
        for name, error in errors.items():
            tasks[name][index] = error
        for name, fs in rates.items():
            highest_rates[name] = max(fs, highest_rates.get(name, 0))
    if not highest_rates:
        errors_in_order = [error for system_tasks in tasks.values() for error in system_tasks]
        item_errors = [error for error in errors_in_order if isinstance(error, UnusableItemError)]
        raise InputError(f"no file can be scored: {(item_errors or errors_in_order)[0]}")
    return highest_rates


def _select_measures(
    measures: Any, item_set: ItemSet, fs: int, listener: Listener
) -> list[MeasureConfig]:
    """Return the requested measures; by default the study's, or else those of `optenh score`."""
    study_configs = item_set.study.measure_configs if item_set.study else {}
    if measures is not None:
        measures = [
            study_configs.get(entry, entry) if isinstance(entry, str) else entry
            for entry in ensure_list(measures)
        ]
    elif study_configs:
        measures = [
            (fs < WIDE_BAND_RATE_HZ and config.measure.narrow_band) or config
            for config in study_configs.values()
            if item_set.has_references or not config.measure.needs_reference
        ]
    return select_measure_configs(
        measures, has_reference=item_set.has_references, fs=fs, listener=listener
    )


def _attach_transcripts(tasks: TaskTable, items: Sequence[Item]) -> list[str]:
    """Give all tasks of an item the same transcript, and return those of the usable items."""
    transcripts = []
    for index, item in enumerate(items):
        item_tasks = _select_item_tasks(tasks, index)
        if item_tasks and not (item.transcript or item.scene):
            output_paths = [task.path for task in item_tasks.values()]
            transcript = find_transcript(item.input_path, item.reference_path, *output_paths)
            item = replace(item, transcript=transcript)
        for name, task in item_tasks.items():
            tasks[name][index] = replace(task, item=item)
        if item_tasks:
            transcripts.append(item.transcript)
    return transcripts
