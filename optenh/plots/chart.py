"""The description of a plot as data: series of points in charts.

`optenh.report.charts` draws it in a page, where its text keeps its size at any width and its
colours follow the theme. `optenh.plots.figure` draws it with matplotlib.
"""

import io
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from optenh.plots.axes import Axis, Scale

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOTEBOOK_DPI = 100


class Mark(StrEnum):
    """How a series is drawn. The values are CSS classes."""

    DOTS = "dots"
    SMALL_DOTS = "small-dots"
    SQUARES = "squares"
    LINE = "line"
    DASHED_LINE = "dashed-line"
    AREA = "area"  # The points are the corners of a translucent polygon.


@dataclass(frozen=True)
class Series:
    """Points that are drawn alike.

    Attributes:
        mark: How they are drawn.
        x: Shape (points,). NaN omits a point and breaks a line. Infinity is the chart's edge.
        y: Like `x`.
        color: A key of `optenh.plots.theme.COLORS`.
        label: The text in the legend. A series without one is not listed.
    """

    mark: Mark
    x: ArrayLike
    y: ArrayLike
    _: KW_ONLY
    color: str = "accent"
    label: str = ""


@dataclass(frozen=True, kw_only=True)
class Chart:
    """One pair of axes.

    Attributes:
        title: The text above it.
        x_axis: The horizontal axis.
        y_axis: The vertical axis.
        series: What is drawn, from back to front.
        image: RGB pixels that fill the chart, uint8, shape (rows, columns, 3), the top row first.
    """

    title: str = ""
    x_axis: Axis
    y_axis: Axis
    series: Sequence[Series] = ()
    image: np.ndarray | None = None

    def create_scales(self) -> tuple[Scale, Scale]:
        """Return the horizontal and the vertical scale."""
        x_values = np.concatenate([[], *(np.asarray(series.x, float) for series in self.series)])
        y_values = np.concatenate([[], *(np.asarray(series.y, float) for series in self.series)])
        return (
            self.x_axis.create_scale(x_values, is_vertical=False),
            self.y_axis.create_scale(y_values, is_vertical=True),
        )


@dataclass(frozen=True, repr=False)
class Plot:
    """Charts with a common legend. A notebook shows it as an image.

    Attributes:
        charts: The charts, which fill a grid. There are none if the data to plot does not exist.
        description: What the plot shows, or why it has no charts.
    """

    charts: Sequence[Chart]
    description: str

    def __repr__(self) -> str:
        return f"<Plot: {self.description}>"

    @property
    def legend(self) -> list[Series]:
        """The first series with each label."""
        series_by_label: dict[str, Series] = {}
        for chart in self.charts:
            for series in chart.series:
                if series.label and np.size(series.x):
                    series_by_label.setdefault(series.label, series)
        return list(series_by_label.values())

    def to_figure(self) -> Figure:
        """Return the plot as a matplotlib figure, to edit or to save."""
        from optenh.plots.figure import draw_figure

        return draw_figure(self)

    def _repr_png_(self) -> bytes | None:
        if not self.charts:
            return None
        buffer = io.BytesIO()
        self.to_figure().savefig(buffer, format="png", dpi=NOTEBOOK_DPI)
        return buffer.getvalue()


def create_horizontal_guide(y: float, label: str = "", color: str = "muted") -> Series:
    """Return a dashed line across a chart at `y`."""
    return Series(Mark.DASHED_LINE, [-np.inf, np.inf], [y, y], color=color, label=label)


def create_vertical_guide(x: float, label: str = "", color: str = "muted") -> Series:
    """Return a dashed line from the bottom to the top of a chart at `x`."""
    return Series(Mark.DASHED_LINE, [x, x], [-np.inf, np.inf], color=color, label=label)


def create_segments(
    x_bounds: tuple[ArrayLike, ArrayLike], y_bounds: tuple[ArrayLike, ArrayLike], color: str
) -> Series:
    """Return separate lines, such as intervals, from their starts and ends of shape (lines,)."""
    x, y = (
        np.column_stack([start, end, np.full(np.size(start), np.nan)]).ravel()
        for start, end in (x_bounds, y_bounds)
    )
    return Series(Mark.LINE, x, y, color=color)


def create_interval_rows(
    estimates: ArrayLike, lows: ArrayLike, highs: ArrayLike, colors: Sequence[str]
) -> list[Series]:
    """Return a dot with a horizontal interval in each row. All arguments have the shape (rows,)."""
    values = np.array([estimates, lows, highs], float)
    series = []
    for color in dict.fromkeys(colors):
        rows = np.flatnonzero(np.array(colors) == color)
        estimate, low, high = values[:, rows]
        series.append(create_segments((low, high), (rows, rows), color))
        series.append(Series(Mark.DOTS, estimate, rows, color=color))
    return series


def create_gain_chart(
    gains: Sequence[Sequence[float | None]], *, row_labels: Sequence[str], title: str, label: str
) -> Chart:
    """Return a chart with one gain in each row, coloured if its interval excludes 0.

    Args:
        gains: The mean and the bounds of its interval, shape (rows, 3). None or NaN is omitted.
        row_labels: The name of each row.
        title: The text above the chart.
        label: The label of the horizontal axis.
    """
    means, lows, highs = np.array(gains, float).T
    colors = np.select([lows > 0, highs < 0], ["positive", "negative"], "muted").tolist()
    return Chart(
        title=title,
        x_axis=Axis(label=label),
        y_axis=Axis(categories=row_labels),
        series=[create_vertical_guide(0), *create_interval_rows(means, lows, highs, colors)],
    )
