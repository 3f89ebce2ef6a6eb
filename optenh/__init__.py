"""Tunes speech enhancers on simulated rooms, with held-out evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from optenh.errors import InputError, StudyError

if TYPE_CHECKING:
    from optenh import plots
    from optenh.api import (
        analyze,
        compare,
        evaluate_predictor,
        load,
        run,
        train_predictor,
        validate,
    )
    from optenh.enhancers import enhance
    from optenh.enhancers.microphones import check_microphones
    from optenh.enhancers.streaming import Stream
    from optenh.measures import score
    from optenh.results.result import Result

__all__ = [
    "InputError",
    "Result",
    "Stream",
    "StudyError",
    "analyze",
    "check_microphones",
    "compare",
    "enhance",
    "evaluate_predictor",
    "load",
    "plots",
    "run",
    "score",
    "train_predictor",
    "validate",
]

# Imported on first use, so that worker processes and `optenh --help` start quickly.
_MODULES_BY_NAME = {
    "Result": "optenh.results.result",
    "Stream": "optenh.enhancers.streaming",
    "analyze": "optenh.api",
    "compare": "optenh.api",
    "check_microphones": "optenh.enhancers.microphones",
    "enhance": "optenh.enhancers",
    "evaluate_predictor": "optenh.api",
    "load": "optenh.api",
    "run": "optenh.api",
    "score": "optenh.measures",
    "train_predictor": "optenh.api",
    "validate": "optenh.api",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("optenh.plots")
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'optenh' has no attribute '{name}'")
    return getattr(import_module(_MODULES_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
