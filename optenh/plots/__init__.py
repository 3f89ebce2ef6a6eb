"""The plots of the reports. Each function returns a `Plot`, which a notebook shows as an image."""

from optenh.plots.audio import plot_audiograms, plot_spectrograms
from optenh.plots.chart import Plot
from optenh.plots.held_out import plot_condition_scores, plot_gains, plot_scene_gains
from optenh.plots.search import plot_pareto_front, plot_search_history
from optenh.plots.sensitivity import (
    plot_parameter_effects,
    plot_sensitivity,
    plot_vector_parameters,
)
from optenh.plots.validation import plot_condition_correlations, plot_correlations, plot_ratings

__all__ = [
    "Plot",
    "plot_audiograms",
    "plot_condition_correlations",
    "plot_condition_scores",
    "plot_correlations",
    "plot_gains",
    "plot_parameter_effects",
    "plot_pareto_front",
    "plot_ratings",
    "plot_scene_gains",
    "plot_search_history",
    "plot_sensitivity",
    "plot_spectrograms",
    "plot_vector_parameters",
]
