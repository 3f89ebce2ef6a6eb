"""Search spaces for a user's function, and uniformly random proposals in them."""

import numpy as np

from optenh.study.config import load_study_config


def create_study(search, *constraints):
    """Return a study that can be loaded but not run: its function does not exist."""
    return {
        "enhancer": "absent.py:enhance",
        "objective": "si_sdr",
        "guards": "none",
        "report": "none",
        "search": search,
        "constraints": list(constraints),
    }


def load_space(search, *constraints):
    return load_study_config(create_study(search, *constraints)).get_search_space("enhance")


def draw_trials(space, trial_count=100):
    """Return the parameters of trials whose proposals are uniform in the space."""
    rng = np.random.default_rng(0)

    def draw_value(parameter):
        if parameter.choices:
            return parameter.choices[rng.integers(len(parameter.choices))]
        return parameter.from_unit_interval(rng.random())

    return [
        space.create_params({name: draw_value(p) for name, p in space.searched_parameters.items()})
        for _ in range(trial_count)
    ]
