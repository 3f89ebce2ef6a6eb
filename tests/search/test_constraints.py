"""Parsing `constraints`, and keeping every trial within them."""

import math
from itertools import pairwise

import numpy as np
import pytest

from optenh import InputError
from optenh.search.constraints import Constraint
from optenh.study.config import load_study_config
from tests.search.space_support import create_study, draw_trials, load_space

PARAMS = {
    "a": 2,
    "b": 3.0,
    "g": [1, 2, 4],
    "mode": "a",
    "flag": True,
    "Gate.bands.3.gain-db": -6,
    "lambda": 0.5,
}


def create_range(default, low=0, high=1, **options):
    return {"low": low, "high": high, "default": default, **options}


PAIR = {"a": create_range(0.2), "b": create_range(0.8)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a < b", True),
        ("a < 2", False),
        ("a <= 2 <= b", True),
        ("1 < b < a", False),
        ("b > a >= 2", True),
        ("-a ** 2 + 7 // a * b % 5 == 0", True),
        ("a != 2", False),
        ("g[0] + g[-1] == 5", True),
        ("g < 4", False),
        ("g[1:] > g[:-1]", True),
        ("max(g, b) / min(g) == sum(g) - 3", True),
        ("abs(a - b) == sqrt(log2(a))", True),
        ("mode == 'a' and flag == true", True),
        ('mode != "a" or not a > b', True),
        ("flag", True),
        ("not flag or a > b", False),
        ("not a <= 2", False),
        ("not a < 2", True),
        ("Gate.bands.3.gain-db < -lambda", True),
        ("b / (a - 2) > 0", False),
        ("not sqrt(-a) > 0", False),
        ("a < 9 ** 9 ** 9", False),  # It overflows, and takes no time.
    ],
)
def test_constraint_has_the_value_of_its_expression(text, expected):
    assert Constraint.from_text(text, PARAMS).is_satisfied(PARAMS) is expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a <", "invalid syntax"),
        ("", "invalid syntax"),
        ("a = b", "write == for equality"),
        ("a + b", "expected a comparison"),
        ("1 < 2", "names no parameter"),
        ("a < gian[0]", "did you mean 'gain'"),
        ("a.real < b", "unknown parameter 'a.real'"),
        ("a is b", "unsupported comparison"),
        ("a ^ 2 < b", "unsupported operation"),
        ("[a for a in gain] < b", "unsupported operation"),
        ("open('file') < a", "unsupported function"),
        ("gain[4] < a", "index 4 is out of range"),
        ("gain[a] < b", "index must be an integer"),
        ("gain[3:1] < b", "selects none"),
        ("gain[1:] < gain", "3 elements with 4"),
        ("a[0] < b", "only a vector"),
        ("mode < a", "'fast' is not a number"),
        ("mode != 'fsat' or a < b", "did you mean 'fast'"),
        ("a < " + "-" * 900 + "b", "nested operations"),
        ("a < b" + " + b" * 300, "1,000 characters"),
        ("a > b + 1", "unsatisfiable"),
        ("a * a + b * b < 0", "unsatisfiable"),
        ("fixed > 1", "unsatisfiable"),
        ("a > b", r"defaults violate .*\(a = 0.2, b = 0.8\)"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_constraint_is_rejected_with_its_text(text, message):
    search = PAIR | {
        "gain": create_range(0, size=4),
        "mode": {"choices": ["fast", "slow"], "default": "fast"},
        "fixed": 1,
    }

    with pytest.raises(InputError, match=message) as error:
        load_space(search, text)

    assert "constraints" in str(error.value)
    assert f"'{text[:100]}" in str(error.value)


def test_conflict_names_only_the_constraints_that_cause_it():
    with pytest.raises(InputError, match="'a < b' together with 'b < a' is unsatisfiable") as error:
        load_space(PAIR, "a < b", "a < 0.9", "b < a")

    assert "0.9" not in str(error.value)


@pytest.mark.parametrize(
    "search",
    [
        {"a": create_range(0, low=2, high=3), "b": create_range(1, high=2)},
        {"a": create_range(0, low=1, high=2, step=1), "b": create_range(1, high=1.9, step=1)},
    ],
)
def test_constraint_that_only_the_defaults_satisfy_is_unsatisfiable(search):
    with pytest.raises(InputError, match="'a < b' is unsatisfiable"):
        load_space(search, "a < b")


def test_defaults_may_miss_a_bound_by_a_rounding_error():
    assert load_space({"a": create_range(0.1), "b": create_range(0.2)}, "a + b <= 0.3")


def test_constraint_applies_only_to_the_enhancers_with_its_parameters():
    content = {"enhancer": ["se", "mvdr+se"], "objective": "stoi"}

    study = load_study_config(content | {"constraints": "mvdr.loading < 2 * se.mu"})

    assert len(study.get_search_space("mvdr+se").constraints) == 1
    assert not study.get_search_space("se").constraints


def test_malformed_constraint_error_has_its_line(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text("enhancer: se\nobjective: stoi\nconstraints:\n- se.mu > 0\n- se.mu >\n")

    with pytest.raises(InputError, match=r"line 5: constraints\.1: 'se\.mu >'"):
        load_study_config(path)


STEPPED = {name: create_range(index, high=9, step=1) for index, name in enumerate("abcd")}
# Each case has a search section, a constraint, and the same condition in Python.
CASES = {
    "log scale": (
        {"a": create_range(5, 1, 100, log=True), "b": create_range(50, 10, 500, log=True)},
        "4 * a < b",
        lambda a, b: 4 * a < b,
    ),
    "steps": (STEPPED, "a < b < c < d", lambda a, b, c, d: a < b < c < d),
    "fractional steps": (
        {"a": create_range(0.1, step=0.1), "b": create_range(0.3, step=0.15)},
        "a + b <= 0.6",
        lambda a, b: a + b <= 0.6,
    ),
    "stepped equality": (
        STEPPED,
        "a + 2 * b + c == 4 + d - 3",
        lambda a, b, c, d: a + 2 * b + c == 1 + d,
    ),
    "mixed equality": (
        {"a": create_range(0.2, step=0.01), "b": create_range(0.8)},
        "a + b == 1",
        lambda a, b: math.isclose(a + b, 1, abs_tol=2e-9),
    ),
    "narrow band": (
        {"a": create_range(0.5), "b": create_range(0.5)},
        "abs(a - b) < 1e-6",
        lambda a, b: abs(a - b) < 1e-6,
    ),
    "corner without the defaults in range": (
        {name: create_range(-1) for name in "abcde"},
        "a + b + c + d + e < 0.01",
        lambda **values: sum(values.values()) < 0.01,
    ),
    "small disc": (
        PAIR,
        "(a - 0.2) ** 2 + (b - 0.8) ** 2 < 1e-8",
        lambda a, b: math.hypot(a - 0.2, b - 0.8) < 1e-4,
    ),
    "two regions": (PAIR, "abs(a - b) > 0.5", lambda a, b: abs(a - b) > 0.5),
    "divisibility": (
        {
            "hop": {"choices": [48, 64, 160], "default": 64},
            "frame": create_range(512, 100, 999, step=1),
        },
        "frame % hop == 0",
        lambda hop, frame: frame % hop == 0,
    ),
    "choice": (
        PAIR | {"mode": {"choices": ["fast", "slow"], "default": "fast"}},
        "mode == 'slow' or a < b",
        lambda a, b, mode: mode == "slow" or a < b,
    ),
    "inactive parameter": (
        {
            "mode": {"choices": ["x", "y"], "default": "x"},
            "a": create_range(0.2),
            "b": create_range(0.3, active_if={"mode": "y"}),
        },
        "a < b",
        lambda a, b, mode: a < b,
    ),
    "interpolated element": (
        {"g": create_range(0.1, size=20), "a": create_range(0.5)},
        "g[7] + g[12] < a",
        lambda g, a: g[7] + g[12] < a,
    ),
    "slope of a vector": (
        {"g": create_range(0, high=25, size=8, shape="independent", step=1)},
        "-2 <= g[1:] - g[:-1] <= 2",
        lambda g: all(abs(b - a) <= 2 for a, b in pairwise(g)),
    ),
}


@pytest.mark.parametrize(("search", "text", "is_satisfied"), CASES.values(), ids=CASES)
def test_random_proposals_give_feasible_and_distinct_trials(search, text, is_satisfied):
    trials = draw_trials(load_space(search, text), 20)

    assert all(is_satisfied(**params) for params in trials)
    assert len(set(map(str, trials))) >= 10


def test_repaired_trials_do_not_accumulate_at_the_boundary():
    gaps = np.array([p["b"] - p["a"] for p in draw_trials(load_space(PAIR, "a < b"), 400)])

    # Uniform points in the triangle have gaps with the density 2 (1 - gap): 4 % are below 0.02,
    # and their mean is 1/3. A projection would put half of the trials at 0.
    assert np.mean(gaps < 0.02) < 0.08
    assert gaps.mean() == pytest.approx(1 / 3, abs=0.06)


def test_repair_is_local_repeatable_and_keeps_unrelated_parameters():
    space = load_space(PAIR | {"c": create_range(0.5)}, "a < b", "c < 0.9")
    proposal = {"a": 0.51, "b": 0.5, "c": 0.7}

    params = space.create_params(proposal)

    assert params == space.create_params(proposal)
    assert params == pytest.approx(proposal, abs=0.04)
    assert params["c"] == 0.7


def test_feasible_proposal_is_unchanged():
    assert load_space(PAIR, "a < b").create_params({"a": 0.3, "b": 0.4}) == {"a": 0.3, "b": 0.4}


def test_constraint_is_never_executed(tmp_path):
    text = f"a < __import__('pathlib').Path('{tmp_path / 'marker'}').touch()"

    with pytest.raises(InputError, match="unsupported function"):
        load_study_config(create_study(PAIR, text))

    assert not (tmp_path / "marker").exists()
