"""The analysis of a finished study: its sensitivity to each parameter, and its worst scenes."""

from optenh.analysis.scenes import ExampleScene, load_example_scenes, load_worst_scenes
from optenh.analysis.sensitivity import Sensitivity, load_sensitivity

__all__ = [
    "ExampleScene",
    "Sensitivity",
    "load_example_scenes",
    "load_sensitivity",
    "load_worst_scenes",
]
