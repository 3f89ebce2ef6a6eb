"""Vector parameters, and parameters that depend on a choice."""

from itertools import pairwise

import numpy as np
import pytest

from optenh import InputError
from optenh.study.config import load_study_config
from optenh.study.provenance import Provenance
from optenh.study.resume import save_study_config
from tests.search.space_support import create_study, draw_trials, load_space

GAIN = {"low": -25, "high": 0, "default": -10, "size": 21}
JAGGED_DEFAULT = [-3.0, -20.0, -1.5, -30.0, -8.0, -2.0, -19.0]  # One is outside the range.
MODES = {
    "mode": {"choices": ["wiener", "lsa", "gate"], "default": "gate"},
    "knee": {"choices": ["hard", "soft"], "default": "soft", "active_if": {"mode": "gate"}},
    "width": {"low": 1, "high": 9, "default": 0, "active_if": {"knee": "soft"}},
    "alpha": {"low": 0.5, "high": 1, "default": 0.2, "active_if": {"mode": ["wiener", "lsa"]}},
}


def test_vector_is_searched_through_five_evenly_spaced_elements():
    space = load_space({"gain": GAIN})

    assert list(space.searched_parameters) == [f"gain[{index}]" for index in (0, 5, 10, 15, 20)]
    assert space.default_params == {"gain": [-10] * 21}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"low": 0, "high": 8, "default": 0}, np.linspace(0, 8, 9)),
        ({"low": 1, "high": 256, "default": 1, "log": True}, 2.0 ** np.arange(9)),
    ],
)
def test_control_points_on_a_line_give_that_line_on_the_parameters_scale(entry, expected):
    space = load_space({"gain": entry | {"size": 9, "points": 3}})

    params = space.create_params({f"gain[{index}]": expected[index] for index in (0, 4, 8)})

    assert params["gain"] == pytest.approx(expected)


def test_smooth_vector_stays_in_range_and_has_a_bounded_slope():
    gains = np.array([params["gain"] for params in draw_trials(load_space({"gain": GAIN}))])

    assert gains.min() >= -25
    assert gains.max() <= 0
    # A monotone cubic's slope is at most 3 times that of its chord, which spans 5 elements.
    assert np.abs(np.diff(gains)).max() <= 3 * 25 / 5
    # Independent uniform values would have second differences of 25 * sqrt(6 / 12) = 17.7 RMS.
    assert np.diff(gains, 2).std() < 2


def test_independent_vector_has_uncorrelated_neighbours():
    space = load_space({"gain": GAIN | {"shape": "independent"}})

    gains = np.array([params["gain"] for params in draw_trials(space)])

    assert len(space.searched_parameters) == 21
    assert abs(np.corrcoef(gains[:, :-1].ravel(), gains[:, 1:].ravel())[0, 1]) < 0.1


@pytest.mark.parametrize(("shape", "sign"), [("increasing", 1), ("Decreasing", -1)])
@pytest.mark.parametrize("options", [{}, {"points": 21}, {"step": 1}])
def test_monotonic_vector_never_changes_direction(shape, sign, options):
    trials = draw_trials(load_space({"gain": GAIN | {"shape": shape} | options}), 30)

    for params in trials:
        assert all(sign * (b - a) >= 0 for a, b in pairwise(params["gain"]))
        assert {type(value) for value in params["gain"]} == {int if "step" in options else float}


@pytest.mark.parametrize("options", [{}, {"step": 0.5}, {"shape": "increasing"}])
def test_control_points_are_recovered_from_a_trials_params(options):
    space = load_space({"gain": GAIN | options})

    for params in draw_trials(space, 10):
        assert space.create_params(space.project_params(params)) == params


def test_default_list_sets_the_size_and_is_kept_exactly():
    space = load_space({"gain": {"low": -25, "high": 0, "default": JAGGED_DEFAULT}})

    assert space.default_params["gain"] == JAGGED_DEFAULT


def test_replace_param_leaves_other_vectors_unchanged():
    space = load_space({"gain": GAIN, "floor": {"low": -25, "high": 0, "default": JAGGED_DEFAULT}})

    params = space.replace_param(space.default_params, "gain[20]", 0)

    assert params["floor"] == JAGGED_DEFAULT
    assert params["gain"][:16] == pytest.approx([-10] * 16)
    assert params["gain"][20] == 0


def test_integer_range_can_be_logarithmic():
    entry = {"low": 1, "high": 1000, "default": 8, "log": True, "integer": True}

    values = [params["taps"] for params in draw_trials(load_space({"taps": entry}))]

    assert {type(value) for value in values} == {int}
    assert 15 < np.median(values) < 65  # The geometric mean of the bounds is 31.6.


def test_inactive_parameter_has_its_default():
    trials = draw_trials(load_space(MODES))

    for params in trials:
        is_gate = params["mode"] == "gate"
        assert (params["alpha"] == 0.2) == is_gate
        assert (params["width"] != 0) == (is_gate and params["knee"] == "soft")
        assert is_gate or params["knee"] == "soft"


def test_parameter_that_a_fixed_choice_deactivates_is_not_searched():
    assert list(load_space(MODES | {"mode": "lsa"}).searched_parameters) == ["alpha"]


def test_vectors_conditions_and_constraints_survive_save_and_load(tmp_path):
    search = MODES | {"gain": GAIN | {"shape": "increasing", "step": 1}, "table": {"value": [1, 2]}}
    study = load_study_config(create_study(search, "gain[0] < table[1]"))

    save_study_config(tmp_path, study, Provenance())

    reloaded = load_study_config(tmp_path / "study.yaml")
    assert reloaded.to_dict() == study.to_dict()
    assert reloaded.get_search_space("enhance") == study.get_search_space("enhance")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (GAIN | {"default": [1, 2]}, "size is 21, but the default has 2 values"),
        (GAIN | {"default": []}, "set default"),
        (GAIN | {"default": ["a"] * 21}, "set default"),
        (GAIN | {"size": 0}, "size: .*greater than or equal to 1"),
        (GAIN | {"size": 2.5}, "size: .*integer"),
        (GAIN | {"size": 10**9}, "size: .*4100"),
        (GAIN | {"points": 22}, r"points must be from 2 to size \(21\)"),
        (GAIN | {"shape": "wavy"}, "shape: .*'smooth'"),
        (GAIN | {"shape": "independent", "points": 3}, "remove points"),
        (GAIN | {"shape": "independent", "size": 1000}, "at most 257"),
        (GAIN | {"shape": "increasing", "size": 2, "default": [-1, -2]}, "shape is increasing"),
        (GAIN | {"size": None, "shape": "smooth"}, "shape applies only to a vector"),
        ({"choices": [1, 2], "default": 1, "size": 3}, "size applies only to a vector"),
        (GAIN | {"integer": True, "low": -0.5}, "must be integers"),
        (GAIN | {"active_if": {"mod": "lsa"}}, "active_if: .*did you mean 'mode'"),
        (GAIN | {"active_if": {"mode": "lms"}}, "active_if: mode must be one of"),
        (GAIN | {"active_if": {"alpha": 1}}, "active_if: alpha has a range"),
        ({"choices": [1, 2], "default": 1, "active_if": {"gain": 1}}, "active_if: .*cycle"),
    ],
)
def test_invalid_entry_is_rejected_with_its_key(entry, message):
    with pytest.raises(InputError, match=rf"search\.gain.*{message}"):
        load_space(MODES | {"gain": entry})
