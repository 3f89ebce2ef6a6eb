"""Drawing a `Plot` with matplotlib."""

from math import ceil
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from optenh.plots.chart import Chart, Mark, Plot
from optenh.plots.theme import COLORS

MAX_COLUMN_COUNT = 3
MAX_LEGEND_COLUMN_COUNT = 5
MIN_FIGURE_WIDTH_INCHES = 7
CHART_WIDTH_INCHES = 3.8
CHART_HEIGHT_INCHES = 2.7
CATEGORY_HEIGHT_INCHES = 0.22
LABEL_HEIGHT_INCHES = 1
AREA_OPACITY = 0.18
LINE_STYLES: dict[Mark, dict[str, Any]] = {
    Mark.DOTS: {"linestyle": "", "marker": "o", "markersize": 4.5},
    Mark.SMALL_DOTS: {"linestyle": "", "marker": "o", "markersize": 2.5},
    Mark.SQUARES: {"linestyle": "", "marker": "s", "markersize": 7},
    Mark.LINE: {"linewidth": 1.3},
    Mark.DASHED_LINE: {"linewidth": 0.9, "linestyle": "--"},
}
RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # A $ in a user's label must not start a formula.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def draw_figure(plot: Plot) -> Figure:
    """Return a figure with a grid of the plot's charts, and its legend above them."""
    row_count = max(ceil(len(plot.charts) / MAX_COLUMN_COUNT), 1)
    column_count = ceil(len(plot.charts) / row_count)
    width_inches = max(CHART_WIDTH_INCHES * column_count, MIN_FIGURE_WIDTH_INCHES)
    row_height_inches = max(map(_get_height_inches, plot.charts), default=CHART_HEIGHT_INCHES)
    with matplotlib.rc_context(RC_PARAMS):
        figure = Figure((width_inches, row_height_inches * row_count), layout="constrained")
        handles: dict[str, Artist] = {}
        for index, chart in enumerate(plot.charts, start=1):
            axes = figure.add_subplot(row_count, column_count, index)
            handles = _draw_chart(axes, chart) | handles
        if labels := [series.label for series in plot.legend]:
            figure.legend(
                [handles[label] for label in labels],
                labels,
                loc="outside upper center",
                ncols=MAX_LEGEND_COLUMN_COUNT,
            )
    return figure


def _get_height_inches(chart: Chart) -> float:
    if chart.y_axis.categories:
        return LABEL_HEIGHT_INCHES + CATEGORY_HEIGHT_INCHES * len(chart.y_axis.categories)
    return CHART_HEIGHT_INCHES


def _draw_chart(axes: Axes, chart: Chart) -> dict[str, Artist]:
    """Draw `chart`, and return the artist of each series by its label."""
    x_scale, y_scale = chart.create_scales()
    if chart.image is not None:
        extent = (x_scale.start, x_scale.end, y_scale.start, y_scale.end)
        axes.imshow(chart.image, extent=extent, aspect="auto")
    handles: dict[str, Artist] = {}
    for series in chart.series:
        x = x_scale.clip_values(series.x)
        y = y_scale.clip_values(series.y)
        color = COLORS[series.color].light
        if series.mark is Mark.AREA:
            (handles[series.label],) = axes.fill(x, y, color, alpha=AREA_OPACITY, linewidth=0)
        else:
            (handles[series.label],) = axes.plot(x, y, color=color, **LINE_STYLES[series.mark])
    axes.set(
        title=chart.title,
        xlabel=chart.x_axis.label,
        ylabel=chart.y_axis.label,
        xscale="log" if x_scale.is_log else "linear",
        yscale="log" if y_scale.is_log else "linear",
    )
    axes.set_xticks(list(x_scale.ticks), list(x_scale.ticks.values()))
    axes.set_yticks(list(y_scale.ticks), list(y_scale.ticks.values()))
    axes.minorticks_off()
    axes.set(xlim=(x_scale.start, x_scale.end), ylim=(y_scale.start, y_scale.end))
    return handles
