"""`report.html` of a comparison."""

from collections.abc import Sequence
from pathlib import Path

from optenh.comparison import text
from optenh.comparison.examples import MAX_DURATION_S, Example
from optenh.comparison.result import Comparison
from optenh.plots.chart import Plot, create_gain_chart
from optenh.report.html import write_page
from optenh.report.player import create_clips

# In the page. `result.json` has all of them.
MAX_CONDITION_COUNT = 60
MAX_ERROR_COUNT = 50


def write_comparison_report(
    comparison: Comparison, examples: Sequence[Example], path: Path
) -> None:
    """Write the page to `path`, with all plots and audio embedded."""
    write_page(
        path,
        "system_comparison.html",
        comparison=comparison,
        examples=examples,
        gain_plot=_plot_gains(comparison),
        text=text,
        create_clips=create_clips,
        max_condition_count=MAX_CONDITION_COUNT,
        max_error_count=MAX_ERROR_COUNT,
        max_duration_s=MAX_DURATION_S,
    )


def _plot_gains(comparison: Comparison) -> Plot:
    charts = []
    for name, measure in comparison.measures.items():
        estimates = [comparison.estimates[system][name] for system in comparison.candidates]
        if any(estimate.gain is not None for estimate in estimates):
            charts.append(
                create_gain_chart(
                    [[each.gain, each.gain_low, each.gain_high] for each in estimates],
                    row_labels=comparison.candidates,
                    title=measure.label,
                    label="Gain over the baseline",
                )
            )
    return Plot(charts, "Gains over the baseline, with their intervals")
