"""Plots of a study's scores on the test scenes."""

from collections.abc import Mapping, Sequence

import numpy as np

from optenh.analysis.scenes import get_system_labels, load_scene_scores
from optenh.errors import InputError, format_unknown_name
from optenh.measures import Measure
from optenh.plots.axes import Axis
from optenh.plots.chart import (
    Chart,
    Mark,
    Plot,
    Series,
    create_gain_chart,
    create_horizontal_guide,
)
from optenh.plots.theme import get_category_color
from optenh.results.result import Result
from optenh.study.examples import compute_scene_gains, get_exported_system
from optenh.study.summary import MeasureComparison, System

# By their key in a scene's metadata.
SCENE_VARIABLE_LABELS = {
    "snr": "SNR (dB)",
    "t60": "T60 (s)",
    "distance": "Distance (m)",
    "sir": "SIR (dB)",
}
BASELINE_STYLES = {
    System.UNPROCESSED: ("gain over the unprocessed audio", "purple"),
    System.DEFAULTS: ("gain over the defaults", "accent"),
}


def plot_gains(results: Result | Mapping[str, Result]) -> Plot:
    """Plot the best trial's held-out gain over the defaults, with its interval, for each measure.

    Args:
        results: One study, which gets a row for each enhancer; or studies by the labels of their
            rows.
    """
    if isinstance(results, Result):
        tables = {name: each.held_out for name, each in results.study_summary.enhancers.items()}
        measures = results.study.measures
    else:
        tables = {name: result.study_summary.held_out for name, result in results.items()}
        measures = {}
        for result in results.values():
            measures |= result.study.measures
    charts = [
        create_gain_chart(
            [_get_gain_and_bounds(table.get(name)) for table in tables.values()],
            row_labels=list(tables),
            title=measure.label,
            label="Gain over the defaults",
        )
        for name, measure in measures.items()
    ]
    return Plot(charts, "Held-out gains, with their intervals")


def plot_condition_scores(result: Result) -> Plot:
    """Plot each system's mean held-out score in each condition, for each measure.

    Args:
        result: The study.
    """
    system_labels = get_system_labels(result)
    systems = [system for system in System if system in system_labels]
    charts = []
    for name, measure in result.study.measures.items():
        tables = result.study_summary.conditions
        rows = {condition: table[name] for condition, table in tables.items() if name in table}
        series = [
            Series(
                Mark.DOTS,
                np.array([row.get_mean(system) for row in rows.values()], float),
                np.arange(len(rows)),
                color="faint" if index == 0 else get_category_color(index - 1),
                label=system_labels[system],
            )
            for index, system in enumerate(systems)
        ]
        x_axis = Axis(label=f"{measure.direction.name.capitalize()} is better")
        y_axis = Axis(categories=list(rows))
        charts.append(Chart(title=measure.label, x_axis=x_axis, y_axis=y_axis, series=series))
    return Plot(charts, "Held-out scores by condition")


def plot_scene_gains(result: Result, measures: str | Sequence[str] | None = None) -> Plot:
    """Plot the exported parameters' gain on each test scene against its SNR, T60 and distance.

    Each line is a least-squares fit. A variable that no scene has is omitted.

    Args:
        result: The study.
        measures: The names of measures of the study; by default its objectives.
    """
    scores = load_scene_scores(result)
    exported_system = get_exported_system(result.study_summary)
    charts = []
    for measure in _select_measures(result, measures):
        if measure.name in result.study_summary.simulated_for:  # It was scored on other scenes.
            continue
        gains = compute_scene_gains(scores, exported_system, measure)
        for key, label in SCENE_VARIABLE_LABELS.items():
            values = np.array([scene.get(key) for scene in result.study_summary.scenes], float)
            if np.isfinite(values).any():
                charts.append(
                    Chart(
                        x_axis=Axis(label=label, ticks=_list_constant_ticks(values)),
                        y_axis=Axis(label=f"Gain in {measure.label}"),
                        series=[create_horizontal_guide(0), *_create_gain_series(values, gains)],
                    )
                )
    if not charts:
        return Plot([], "The SNR, T60 and distance of the test scenes are not known")
    return Plot(charts, "Gain on each test scene")


def _select_measures(result: Result, names: str | Sequence[str] | None) -> list[Measure]:
    if names is None:
        return list(result.study.problem.objectives)
    measures = result.study.measures
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in measures:
            raise InputError(format_unknown_name("measure of this study", name, measures))
    return [measures[name] for name in names]


def _list_constant_ticks(values: np.ndarray) -> list[float]:
    """Return the one tick of a variable that is constant, or else none for the default ticks."""
    distinct_values = np.unique(values[np.isfinite(values)]).tolist()
    return distinct_values if len(distinct_values) == 1 else []


def _get_gain_and_bounds(row: MeasureComparison | None) -> list[float | None]:
    return [row.gain, row.gain_low, row.gain_high] if row else [None] * 3


def _create_gain_series(values: np.ndarray, gains: Mapping[System, np.ndarray]) -> list[Series]:
    series = []
    for baseline, baseline_gains in gains.items():
        label, color = BASELINE_STYLES[baseline]
        is_known = np.isfinite(values) & np.isfinite(baseline_gains)
        x = values[is_known]
        y = baseline_gains[is_known]
        series.append(Series(Mark.DOTS, x, y, color=color, label=label))
        if len(set(x)) > 1:
            bounds = np.array([x.min(), x.max()])
            fitted_gains = np.polynomial.Polynomial.fit(x, y, deg=1)(bounds)
            series.append(Series(Mark.LINE, bounds, fitted_gains, color=color))
    return series
