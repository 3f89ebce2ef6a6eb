"""The audio in a comparison's page: the first item of each condition, and the worst items."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from optenh.audio import Signal, resample
from optenh.comparison.items import Item
from optenh.comparison.outputs import OutputTask, ScoringOptions, load_output
from optenh.comparison.plan import ComparisonPlan
from optenh.comparison.result import Comparison
from optenh.comparison.scoring import map_outputs
from optenh.errors import InputError
from optenh.study.examples import equalize_levels

MAX_TYPICAL_COUNT = 3
MAX_WORST_COUNT = 4
MAX_DURATION_S = 10
REFERENCE_LABEL = "Clean reference"


@dataclass(frozen=True, kw_only=True)
class Example:
    """One item with the audio of each system.

    Attributes:
        item: The item.
        is_worst: Whether it was selected for its low gain, and not regardless of its scores.
        scores: By system name, then by measure name.
        signals: By system name, and the reference: aligned, at equal levels and within ±1, shape
            (samples, channels).
        fs: Sample rate in Hz.
    """

    item: Item
    is_worst: bool
    scores: Mapping[str, Mapping[str, float | None]]
    signals: Mapping[str, Signal]
    fs: int


class _Excerpt(NamedTuple):
    signal: Signal
    reference: Signal | None
    fs: int


def render_examples(
    plan: ComparisonPlan, comparison: Comparison, workers: int | None
) -> list[Example]:
    """Return the examples. A system without a usable output is omitted from an example."""
    items = plan.item_set.items
    worst_indices = _find_worst_indices(items, comparison)
    indices = dict.fromkeys([*worst_indices, *_find_typical_indices(items, comparison)])
    tasks = {
        (index, name): task
        for index in indices
        for name, system_tasks in plan.tasks.items()
        if isinstance(task := system_tasks[index], OutputTask)
    }
    results = map_outputs(
        partial(_load_excerpt, options=plan.options),
        list(tasks.values()),
        lambda task, error: None,
        plan=plan,
        workers=workers,
    )
    excerpts: dict[int, dict[str, _Excerpt]] = defaultdict(dict)
    for (index, name), excerpt in zip(tasks, results, strict=True):
        if excerpt:
            excerpts[index][name] = excerpt
    examples = []
    for index, item_excerpts in excerpts.items():
        signals, fs = _equalize_excerpts(item_excerpts, plan.item_set.has_references)
        examples.append(
            Example(
                item=items[index],
                is_worst=index in worst_indices,
                scores=comparison.get_item_scores(index),
                signals=signals,
                fs=fs,
            )
        )
    return examples


def _find_worst_indices(items: Sequence[Item], comparison: Comparison) -> list[int]:
    """Return each candidate's worst items in the first measure, interleaved by rank."""
    measure_name = next(iter(comparison.measures))
    rankings = [comparison.find_worst_items(name, measure_name) for name in comparison.candidates]
    names = dict.fromkeys(worst.file for rank in zip_longest(*rankings) for worst in rank if worst)
    indices = {item.name: index for index, item in enumerate(items) if item.name in names}
    return [indices[name] for name in names][:MAX_WORST_COUNT]


def _find_typical_indices(items: Sequence[Item], comparison: Comparison) -> list[int]:
    """Return the first item of each condition that has all scores."""
    incomplete_names = {failure.file for failure in comparison.failures}
    incomplete_names |= {exclusion.file for exclusion in comparison.exclusions}
    indices: dict[object, int] = {}
    for index, item in enumerate(items):
        if item.name not in incomplete_names:
            indices.setdefault(item.labels.get("condition"), index)
    return list(indices.values())[:MAX_TYPICAL_COUNT]


def _load_excerpt(task: OutputTask, options: ScoringOptions) -> _Excerpt | None:
    try:
        pair = load_output(task, options)
    except InputError:
        return None
    length = MAX_DURATION_S * pair.fs
    reference = None if pair.reference is None else pair.reference[:length].copy()
    return _Excerpt(pair.signal[:length].copy(), reference, pair.fs)


def _equalize_excerpts(
    excerpts: Mapping[str, _Excerpt], has_reference: bool
) -> tuple[dict[str, Signal], int]:
    """Return the signals at one rate and one RMS."""
    widest = max(excerpts.values(), key=lambda excerpt: excerpt.fs)
    signals = {name: resample(each.signal, each.fs, widest.fs) for name, each in excerpts.items()}
    if has_reference and widest.reference is not None:
        signals[REFERENCE_LABEL] = widest.reference
    return equalize_levels(signals), widest.fs
