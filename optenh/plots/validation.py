"""Plots of measures against listeners' ratings."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from optenh.measures import Direction
from optenh.plots.axes import Axis
from optenh.plots.chart import (
    Chart,
    Mark,
    Plot,
    Series,
    create_interval_rows,
    create_vertical_guide,
)
from optenh.plots.theme import CATEGORY_COLORS

# These modules import pandas, which a study's report doesn't need.
if TYPE_CHECKING:
    from optenh.validation.analysis import ScaleAnalysis
    from optenh.validation.result import Validation

MAX_SCATTER_POINTS = 2_000
CURVE_POINT_COUNT = 50
RANDOM_PAIR_AGREEMENT = 0.5


def plot_correlations(validation: Validation, index: int = 0) -> Plot:
    """Plot each measure's Pearson correlation and pair agreement, with their intervals.

    Args:
        validation: The result of `optenh.validate`.
        index: The position in `validation.analyses` of the listening test and scale to plot.
    """
    from optenh.validation.recommendation import Suitability

    analysis = validation.analyses[index]
    table = analysis.table.sort_values("pearson", ascending=False)
    colors = ["accent" if standing == Suitability.FIT else "faint" for standing in table.standing]
    guides = {
        "pearson": ("Pearson correlation", analysis.noise_ceiling, "noise ceiling"),
        "pair_agreement": ("Pair agreement", RANDOM_PAIR_AGREEMENT, "chance"),
    }
    charts = [
        Chart(
            x_axis=Axis(
                label=f"{label} (dashed: {guide_label})" if np.isfinite(guide) else label,
                included_values=(0, 1),
            ),
            y_axis=Axis(categories=list(table.index)),
            series=[
                create_vertical_guide(guide),
                *create_interval_rows(
                    table[key], table[f"{key}_low"], table[f"{key}_high"], colors
                ),
            ],
        )
        for key, (label, guide, guide_label) in guides.items()
        if table[key].notna().any()
    ]
    return Plot(charts, "Pearson correlation and pair agreement, with 95 % intervals")


def plot_condition_correlations(
    validation: Validation, index: int = 0, published: Mapping[str, float] | None = None
) -> Plot:
    """Plot each measure's Pearson correlation within each condition, and its average.

    Args:
        validation: The result of `optenh.validate`.
        index: The position in `validation.analyses` of the listening test and scale to plot.
        published: Other correlations to show for comparison, by measure name.
    """
    analysis = validation.analyses[index]
    correlations = analysis.conditions.astype(float)
    rows = np.arange(len(correlations))
    series = [
        create_vertical_guide(0),
        Series(
            Mark.SMALL_DOTS,
            correlations.to_numpy().ravel(),
            rows.repeat(correlations.shape[1]),
            color="faint",
            label="one condition",
        ),
        Series(Mark.SQUARES, correlations.mean(axis=1), rows, label="average"),
    ]
    if published is not None:
        values = [published.get(name, np.nan) for name in correlations.index]
        series.append(Series(Mark.DOTS, values, rows, color="negative", label="published"))
    chart = Chart(
        title=f"{analysis.ratings.test}: {analysis.ratings.scale}",
        x_axis=Axis(label="Pearson correlation", included_values=(-1, 1)),
        y_axis=Axis(categories=list(correlations.index)),
        series=series,
    )
    return Plot([chart], "Pearson correlation in each condition")


def plot_ratings(validation: Validation, index: int = 0) -> Plot:
    """Plot the mean ratings against each measure's scores, with the fitted mapping.

    Args:
        validation: The result of `optenh.validate`.
        index: The position in `validation.analyses` of the listening test and scale to plot.
    """
    analysis = validation.analyses[index]
    arrays = analysis.arrays
    plotted_rows = np.random.default_rng(0).permutation(len(arrays.ratings))[:MAX_SCATTER_POINTS]
    system_names = analysis.ratings.items.system.groupby(arrays.systems).first()
    rows_by_label = {"": plotted_rows}
    if 1 < len(system_names) <= len(CATEGORY_COLORS):
        plotted_systems = arrays.systems[plotted_rows]
        rows_by_label = {
            name: plotted_rows[plotted_systems == system] for system, name in system_names.items()
        }

    charts = []
    for name, signed_scores in arrays.scores.items():
        direction = validation.directions[name]
        scores = direction * signed_scores
        series = [
            Series(Mark.SMALL_DOTS, scores[rows], arrays.ratings[rows], color=color, label=label)
            for (label, rows), color in zip(rows_by_label.items(), CATEGORY_COLORS, strict=False)
        ]
        charts.append(
            Chart(
                x_axis=Axis(
                    label=f"{name} (lower is better)" if direction == Direction.LOWER else name
                ),
                y_axis=Axis(label="Mean rating"),
                series=[*series, *_create_mapping_curve(analysis, signed_scores, direction)],
            )
        )
    return Plot(charts, "Mean rating against each measure")


def _create_mapping_curve(
    analysis: ScaleAnalysis, signed_scores: np.ndarray, direction: Direction
) -> list[Series]:
    """Return the curve from the scores to the ratings, or nothing if it is undefined."""
    from optenh.stats.correlation import is_correlation_defined
    from optenh.stats.mapping import MAPPING_FITTERS
    from optenh.validation.measure_metrics import MIN_MAPPED_FILE_COUNT

    is_scored = np.isfinite(signed_scores)
    scores = signed_scores[is_scored]
    ratings = analysis.arrays.ratings[is_scored]
    if len(scores) < MIN_MAPPED_FILE_COUNT or not is_correlation_defined(scores, ratings):
        return []
    mapping = MAPPING_FITTERS[analysis.mapping_name](scores, ratings)
    grid = np.linspace(scores.min(), scores.max(), CURVE_POINT_COUNT)
    return [Series(Mark.LINE, direction * grid, mapping.apply(grid), color="text")]
