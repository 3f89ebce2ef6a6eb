"""The public plots of a study."""

import numpy as np
import pandas
import pytest

import optenh
from optenh import plots
from tests.support import FS, ROOT, SPECIAL_CHARACTER_NAME


def find_series(chart, label):
    return next(series for series in chart.series if series.label == label)


def test_scene_gains_equal_differences_in_held_out_csv():
    result = optenh.load(ROOT / "tests/data/format-1")
    table = pandas.read_csv(result.folder / "held_out.csv")
    scores = table.pivot(index="scene", columns="system", values=result.summary["objective"])
    variables = table.groupby("scene")[["snr", "t60", "distance"]].first()

    charts = plots.plot_scene_gains(result).charts

    for chart, name in zip(charts, variables, strict=True):
        series = find_series(chart, "gain over the defaults")
        assert series.x == pytest.approx(variables[name])
        assert series.y == pytest.approx(scores.tuned - scores.defaults)


def test_plot_without_data_says_why():
    result = optenh.load(ROOT / "tests/data/format-1")

    assert "optenh analyze" in repr(plots.plot_sensitivity(result))
    assert plots.plot_pareto_front(result)._repr_png_() is None
    with pytest.raises(optenh.InputError, match="pesk"):
        plots.plot_scene_gains(result, "pesk")


def test_spectrogram_shows_a_tone_at_its_frequency():
    tone = np.sin(2 * np.pi * 2000 * np.arange(FS) / FS)

    (chart,) = plots.plot_spectrograms({"tone": tone}, FS).charts

    brightest_row = chart.image.sum(axis=(1, 2)).argmax()
    assert brightest_row / (len(chart.image) - 1) == 0.75  # From 8 kHz at the top.


def test_figure_keeps_a_label_with_dollar_signs_as_text(completed_study):
    figure = plots.plot_condition_scores(completed_study).to_figure()

    _, label = figure.axes[0].get_yticklabels()
    assert label.get_text() == SPECIAL_CHARACTER_NAME and not label.get_parse_math()


def test_optuna_visualization_plots_the_search(completed_study):
    from optuna import visualization

    study = completed_study.optuna_study()

    for name in ("optimization_history", "slice", "parallel_coordinate", "param_importances"):
        assert getattr(visualization, f"plot_{name}")(study).data
