"""Instrumental measures of speech quality and intelligibility."""

from optenh.measures.api import score
from optenh.measures.base import Direction, Measure, Scorer
from optenh.measures.config import MeasureConfig, parse_measure_config
from optenh.measures.registry import MEASURES, get_measure

__all__ = [
    "MEASURES",
    "Direction",
    "Measure",
    "MeasureConfig",
    "Scorer",
    "get_measure",
    "parse_measure_config",
    "score",
]
