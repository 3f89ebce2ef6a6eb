import numpy as np
import pytest

from optenh.analysis.sweep import ParameterSweep
from optenh.study.config import load_study_config
from tests.analysis.known_problem import STUDY


def create_sweep(name, dimension):
    """Return the sweep of a scalar of the parameter `x`, around its default."""
    study = load_study_config(STUDY | {"search": {"x": dimension}, "constraints": []})
    space = study.get_search_space("encode_loss")
    return ParameterSweep(name, space, space.default_params)


def test_initial_values_include_a_default_outside_the_range():
    sweep = create_sweep("x", {"low": 1, "high": 100, "default": 0, "log": True})

    assert sweep.list_initial_values(3) == [1, 10, 100, 0]


def test_control_point_of_monotonic_vector_stays_between_its_neighbours():
    dimension = {"low": 0, "high": 10, "default": [2, 5, 8], "shape": "increasing"}
    sweep = create_sweep("x[1]", dimension)

    assert sweep.list_initial_values(3) == [2, 5, 8]


def test_sweep_of_control_point_keeps_the_shape_of_a_jagged_default():
    default = [5, 8, 5, 2, 5]
    sweep = create_sweep("x[0]", {"low": 0, "high": 10, "default": default, "points": 2})

    changes = np.subtract(sweep.create_params(1)["x"], default)

    assert changes == pytest.approx([-4, -3, -2, -1, 0])


def test_flat_range_stops_at_the_first_loss():
    sweep = create_sweep("x", {"low": 0, "high": 10, "default": 5})
    losses = {0: 0, 2: 0.3, 4: -0.1, 5: 0, 8: 0.05, 10: np.inf}

    # From 4 to 2 the loss rises by 0.4 margins, and it reaches 0.1 half-way.
    assert sweep.find_flat_range(losses) == pytest.approx((3, 8))
