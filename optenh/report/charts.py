"""The layout of a chart in a page, for `templates/plot.html`.

The series are SVG paths that stretch with the page. All text is HTML, which keeps its size.
"""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from optenh.plots.axes import Scale
from optenh.plots.chart import Chart, Mark, Series
from optenh.report.data_uri import encode_data_uri

VIEW_BOX_SIZE = 1000
JPEG_QUALITY = 85
POINT_MARKS = (Mark.DOTS, Mark.SMALL_DOTS, Mark.SQUARES)


class Tick(NamedTuple):
    """A label, and its distance from the left or the bottom as a percentage of the axis."""

    percentage: float
    label: str


class ChartLayout(NamedTuple):
    """A chart in the coordinates of a page.

    Attributes:
        x_ticks: The ticks of the horizontal axis.
        y_ticks: The ticks of the vertical axis.
        paths: Each visible series, with its SVG path data.
        image_uri: The chart's image as a data URI, or "" if it has none.
    """

    x_ticks: list[Tick]
    y_ticks: list[Tick]
    paths: list[tuple[Series, str]]
    image_uri: str


def compute_chart_layout(chart: Chart) -> ChartLayout:
    """Return the layout of `chart`, with paths in a square of `VIEW_BOX_SIZE`."""
    x_scale, y_scale = chart.create_scales()
    paths = [(series, _format_path(series, x_scale, y_scale)) for series in chart.series]
    return ChartLayout(
        x_ticks=_list_ticks(x_scale),
        y_ticks=_list_ticks(y_scale),
        paths=[(series, path) for series, path in paths if path],
        image_uri="" if chart.image is None else _encode_image(chart.image),
    )


def _list_ticks(scale: Scale) -> list[Tick]:
    percentages = (100 * scale.to_fractions(list(scale.ticks))).round(2).tolist()
    return list(map(Tick, percentages, scale.ticks.values(), strict=True))


def _format_path(series: Series, x_scale: Scale, y_scale: Scale) -> str:
    x_values = VIEW_BOX_SIZE * x_scale.to_fractions(series.x)
    y_values = VIEW_BOX_SIZE * (1 - y_scale.to_fractions(series.y))
    is_defined = np.isfinite(x_values + y_values).tolist()
    commands = []
    for index, (x, y) in enumerate(zip(x_values.tolist(), y_values.tolist(), strict=True)):
        if not is_defined[index]:
            continue
        if series.mark in POINT_MARKS:  # A point is the cap of a very short line.
            commands.append(f"M{x:.0f} {y:.0f}h.1")
        else:
            is_connected = index > 0 and is_defined[index - 1]
            commands.append(f"{'L' if is_connected else 'M'}{x:.0f} {y:.0f}")
    return "".join(commands)


def _encode_image(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format="jpeg", quality=JPEG_QUALITY)
    return encode_data_uri(buffer.getvalue(), "image/jpeg")
