"""A sensitivity analysis as text, for the terminal, the report and notebooks."""

from collections.abc import Iterator
from typing import Any

from optenh.analysis.sensitivity import ParameterSensitivity, Sensitivity, SweepPoint
from optenh.measures import Measure
from optenh.search.objectives import OptimizationProblem


def format_value(value: Any) -> str:
    """Return a parameter's value for display, with 4 significant digits or all integer digits."""
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1_000 else f"{value:.0f}"
    return str(value)


def format_summary_table(sensitivity: Sensitivity, problem: OptimizationProblem) -> list[list[str]]:
    """Return a header, a row for each parameter, and a row for each entire vector."""
    header = ["Parameter", "Exported"]
    header += [f"Effect on {objective.label}" for objective in problem.objectives]
    header += ["Flat range", "Default"]
    header += [f"{measure.label} lost at default" for measure in problem.measures]
    rows = [header]
    for name, parameter in sensitivity.parameters.items():
        effects = [each.format_score(parameter.effects[each.name]) for each in problem.objectives]
        row = [name, format_value(parameter.exported), *effects, _format_flat_range(parameter)]
        losses = _format_losses(parameter.at_default, problem)
        rows.append([*row, format_value(parameter.default), *losses])
    for name, point in sensitivity.vectors.items():
        empty_cells = [""] * (len(header) - len(problem.measures) - 1)
        rows.append([f"{name} (all)", *empty_cells, *_format_losses(point, problem)])
    return rows


def describe_columns(sensitivity: Sensitivity, problem: OptimizationProblem) -> list[str]:
    """Return the sentences that explain `format_summary_table`."""
    margins = ", ".join(f"{measure.label} {measure.margin:g}" for measure in problem.measures)
    return [
        f"The parameters were varied one at a time, on {sensitivity.scene_count} tuning scenes.",
        "The effect is the difference between the best and the worst mean score of a parameter.",
        "Within the flat range, every objective and guard loses less than a tenth of its margin.",
        f"The margins are: {margins}.",
        "The last columns give the loss if only that parameter returns to its default.",
        f"The 95 % intervals, in parentheses, cover {sensitivity.population}.",
    ]


def _format_flat_range(parameter: ParameterSensitivity) -> str:
    if not parameter.is_active:
        return "inactive"
    if parameter.flat_range is None:
        return format_value(parameter.flat_choices)
    low, high = map(format_value, parameter.flat_range)
    return f"only {low}" if low == high else f"{low} to {high}"


def _format_losses(point: SweepPoint | None, problem: OptimizationProblem) -> Iterator[str]:
    """Yield the loss in each measure at `point`, with its interval for an objective."""
    for measure in problem.measures:
        if point is None:
            yield "not allowed"
        elif point.error:
            yield "failed"
        else:
            gain = point.gains[measure.name]
            text = _format_loss(measure, gain.gain)
            if measure in problem.objectives and gain.gain_low != gain.gain_high:
                low = _format_loss(measure, gain.gain_high)
                high = _format_loss(measure, gain.gain_low)
                text += f" ({low} to {high})"
            yield text


def _format_loss(measure: Measure, gain: float | None) -> str:
    # Subtracting from 0.0 avoids -0.0.
    return measure.format_score(None if gain is None else 0.0 - gain)
