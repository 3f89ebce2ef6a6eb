"""Plots of a study's parameters: their measured sensitivity, and the values of vectors."""

from collections.abc import Sequence

import numpy as np

from optenh.analysis.scenes import get_system_labels
from optenh.analysis.sensitivity import ParameterSensitivity, load_sensitivity
from optenh.analysis.text import format_value
from optenh.errors import InputError, format_unknown_name
from optenh.measures import Measure
from optenh.plots.axes import Axis
from optenh.plots.chart import (
    Chart,
    Mark,
    Plot,
    Series,
    create_horizontal_guide,
    create_segments,
    create_vertical_guide,
)
from optenh.plots.theme import get_category_color
from optenh.results.result import Result
from optenh.study.summary import System

NO_ANALYSIS_PLOT = Plot([], "The study has no sensitivity analysis; run `optenh analyze` first")
# The vertical axis spans at least these gains, so that a negligible effect looks flat.
INCLUDED_GAINS_MARGINS = (-0.5, 0.1)
CHOICE_OFFSET = 0.12  # Separates the measures at one choice, as a fraction of the choices' spacing.


def plot_parameter_effects(result: Result) -> Plot:
    """Plot each parameter's effect: the range of each measure's mean as the parameter varies.

    Args:
        result: A study that `optenh analyze` has been run on.
    """
    sensitivity = load_sensitivity(result)
    if sensitivity is None:
        return NO_ANALYSIS_PLOT
    rows = np.arange(len(sensitivity.parameters))
    charts = []
    for index, measure in enumerate(result.study.problem.measures):
        effects = [each.effects[measure.name] for each in sensitivity.parameters.values()]
        color = get_category_color(index)
        series = [
            create_vertical_guide(measure.margin, "margin of the measure"),
            create_segments((np.zeros(len(rows)), effects), (rows, rows), color),
            Series(Mark.DOTS, effects, rows, color=color),
        ]
        x_axis = Axis(label=f"Effect on {measure.label}")
        y_axis = Axis(categories=list(sensitivity.parameters))
        charts.append(Chart(x_axis=x_axis, y_axis=y_axis, series=series))
    return Plot(charts, "The effect of each parameter")


def plot_sensitivity(result: Result, measure: str | None = None) -> Plot:
    """Plot the gain against each active parameter's value, with its 95 % interval.

    Args:
        result: A study that `optenh analyze` has been run on.
        measure: The name of one objective or guard. By default all are shown, each in units of its
            margin if there are several.
    """
    measures = {each.name: each for each in result.study.problem.measures}
    if measure is not None and measure not in measures:
        raise InputError(format_unknown_name("objective or guard", measure, measures))
    sensitivity = load_sensitivity(result)
    if sensitivity is None:
        return NO_ANALYSIS_PLOT
    plotted_measures = list(measures.values()) if measure is None else [measures[measure]]
    searched_parameters = result.study.get_search_space(result.enhancer).searched_parameters
    charts = [
        _create_sweep_chart(name, parameter, plotted_measures, searched_parameters[name].log)
        for name, parameter in sensitivity.parameters.items()
        if parameter.is_active
    ]
    return Plot(charts, "The gain against each parameter's value")


def plot_vector_parameters(result: Result) -> Plot:
    """Plot the elements of each searched vector, for the defaults and for the best trial.

    Args:
        result: The study.
    """
    space = result.study.get_search_space(result.enhancer)
    labels = get_system_labels(result)
    systems = [(labels[System.DEFAULTS], "faint", space.default_params)]
    if System.TUNED in labels:
        systems.append((labels[System.TUNED], "accent", result.best_trial.params))
    charts = [
        Chart(
            title=name,
            x_axis=Axis(label="Index", is_integer=True),
            y_axis=Axis(label="Value"),
            series=[
                Series(mark, np.arange(len(params[name])), params[name], color=color, label=label)
                for label, color, params in systems
                for mark in (Mark.LINE, Mark.SMALL_DOTS)
            ],
        )
        for name in space.vectors
    ]
    return Plot(charts, "Vector parameters" if charts else "The study searches no vector")


def _create_sweep_chart(
    name: str, parameter: ParameterSensitivity, measures: Sequence[Measure], is_log: bool
) -> Chart:
    values = [point.value for point in parameter.points]
    is_choice = parameter.flat_choices is not None
    if is_choice:
        x = np.arange(len(values), dtype=float)
        x_axis = Axis(categories=[format_value(value) for value in values])
    else:
        x = np.array(values, float)
        is_integer = all(isinstance(value, int) for value in values)
        x_axis = Axis(is_log=is_log and x.min() > 0, is_integer=is_integer)

    series = _create_value_markers(parameter, x)
    for index, measure in enumerate(measures):
        gains = [point.gains[measure.name] for point in parameter.points]
        curves = np.array([[gain.gain, gain.gain_low, gain.gain_high] for gain in gains], float).T
        if len(measures) > 1:
            curves /= measure.margin
        offset = CHOICE_OFFSET * (index - (len(measures) - 1) / 2) if is_choice else 0
        color = get_category_color(index)
        series += _create_curve_series(x + offset, curves, measure.label, color, is_choice)

    if len(measures) > 1:
        y_axis = Axis(label="Gain divided by the margin", included_values=INCLUDED_GAINS_MARGINS)
    else:
        included_gains = [measures[0].margin * gain for gain in INCLUDED_GAINS_MARGINS]
        y_axis = Axis(label=f"Gain in {measures[0].label}", included_values=included_gains)
    return Chart(title=name, x_axis=x_axis, y_axis=y_axis, series=series)


def _create_value_markers(parameter: ParameterSensitivity, x: np.ndarray) -> list[Series]:
    """Mark the flat range and the exported, default and failed values. `x` locates each point."""
    positions = dict(zip((point.value for point in parameter.points), x, strict=True))
    series = []
    if parameter.flat_range:
        low, high = parameter.flat_range
        corners_y = [-np.inf, np.inf, np.inf, -np.inf]
        series.append(
            Series(Mark.AREA, [low, low, high, high], corners_y, color="faint", label="flat range")
        )
    series.append(create_horizontal_guide(0, color="faint"))
    if parameter.default in positions:
        series.append(create_vertical_guide(positions[parameter.default], "default", "purple"))
    failed_x = [positions[point.value] for point in parameter.points if point.error]
    exported_x = [positions[parameter.exported]]
    return [
        *series,
        Series(Mark.SQUARES, exported_x, [0], color="text", label="exported"),
        Series(Mark.DOTS, failed_x, [-np.inf] * len(failed_x), color="red", label="failed"),
    ]


def _create_curve_series(
    x: np.ndarray, curves: np.ndarray, label: str, color: str, is_choice: bool
) -> list[Series]:
    """Draw one measure. `curves` has the mean and both bounds, shape (3, points)."""
    mean, low, high = curves
    if is_choice:
        return [
            create_segments((x, x), (low, high), color),
            Series(Mark.DOTS, x, mean, color=color, label=label),
        ]
    is_defined = np.isfinite(low)
    outline_x = np.append(x[is_defined], x[is_defined][::-1])
    outline_y = np.append(low[is_defined], high[is_defined][::-1])
    return [
        Series(Mark.AREA, outline_x, outline_y, color=color),
        Series(Mark.LINE, x, mean, color=color, label=label),
        Series(Mark.SMALL_DOTS, x, mean, color=color),
    ]
