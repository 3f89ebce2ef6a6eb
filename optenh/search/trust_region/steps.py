"""The random steps of exploratory trials, between points as `SearchSpace.encode_params` gives."""

import numpy as np

from optenh.enhancers import Value
from optenh.search.space import ONE_HOT_SCALE, SearchSpace

# A step's standard deviation, as a fraction of a parameter's range, falls with the number of
# parameters and of trials. It is larger in a parameter whose length scale is long.
INITIAL_STEP_STD = 0.2
STEP_DIMENSION_EXPONENT = 0.09
STEP_DECAY_TRIALS_PER_PARAMETER = 5
STEP_DECAY_EXPONENT = 0.5
LENGTH_SCALE_EXPONENT = 0.45
MIN_STEP_STD = 0.01
MAX_STEP_STD = 0.3
MIN_STEP_STD_IN_GRID_STEPS = 0.35
JUMP_PROBABILITY = 0.15  # Of drawing one numeric parameter from its whole range.
CHOICE_PROBABILITY = 0.08  # Of trying each alternative choice.
MAX_CHOICE_PROBABILITY = 0.3  # Of trying any.


class StepDistribution:
    """Gaussian steps in the numeric parameters, with occasional jumps and changes of a choice."""

    def __init__(self, space: SearchSpace) -> None:
        self._space = space
        self._numeric_parameters = space.numeric_parameters
        self._choice_slices = _find_choice_slices(space)
        grid_steps = np.array([(p.step or 0) / (p.high - p.low) for p in self._numeric_parameters])
        self._min_stds = np.maximum(MIN_STEP_STD_IN_GRID_STEPS * grid_steps, MIN_STEP_STD)
        self._relative_stds = np.ones(len(grid_steps))

    def adapt_to_scales(self, inverse_length_scales: np.ndarray) -> None:
        """Take smaller steps where the scales, shape (objectives, dimensions), are shorter."""
        log_scales = np.log(inverse_length_scales).mean(axis=0)[: len(self._numeric_parameters)]
        self._relative_stds = np.exp(LENGTH_SCALE_EXPONENT * (log_scales.mean() - log_scales))

    def compute_stds(self, trial_count: int) -> np.ndarray:
        """Return the standard deviations after `trial_count` trials: (numeric parameters,)."""
        parameter_count = len(self._numeric_parameters)
        progress = trial_count / (STEP_DECAY_TRIALS_PER_PARAMETER * parameter_count)
        std = INITIAL_STEP_STD * parameter_count**-STEP_DIMENSION_EXPONENT
        std *= (1 + progress) ** -STEP_DECAY_EXPONENT
        stds = np.minimum(std * self._relative_stds, MAX_STEP_STD)
        return np.maximum(stds, self._min_stds)

    def draw_point(
        self, center: np.ndarray, trial_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a random point near `center`. It may lie outside the unit cube."""
        point = self.draw_numeric_step(center, trial_count, rng)
        alternatives = self.list_choice_alternatives(point)
        probability = min(CHOICE_PROBABILITY * len(alternatives), MAX_CHOICE_PROBABILITY)
        if alternatives and (rng.random() < probability or not self._numeric_parameters):
            return alternatives[rng.integers(len(alternatives))]
        return point

    def draw_numeric_step(
        self, center: np.ndarray, trial_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a point as `draw_point` does, but always with the choices of `center`."""
        point = center.copy()
        numeric_count = len(self._numeric_parameters)
        if numeric_count:
            point[:numeric_count] += rng.normal(0, self.compute_stds(trial_count))
            if rng.random() < JUMP_PROBABILITY:
                point[rng.integers(numeric_count)] = rng.random()
        return point

    def list_choice_alternatives(self, point: np.ndarray) -> list[np.ndarray]:
        """Return the points that differ from `point` in the choice of one parameter."""
        alternatives = []
        for choices in self._choice_slices.values():
            for index in np.flatnonzero(point[choices] == 0):
                alternative = point.copy()
                alternative[choices] = 0
                alternative[choices.start + index] = ONE_HOT_SCALE
                alternatives.append(alternative)
        return alternatives

    def decode_point(self, point: np.ndarray) -> dict[str, Value]:
        """Return the parameters of a trial at the valid point nearest to `point`."""
        coordinates = point.clip(0, 1).tolist()
        searched = {
            parameter.name: parameter.from_unit_interval(coordinate)
            for parameter, coordinate in zip(self._numeric_parameters, coordinates, strict=False)
        }
        for name, choices in self._choice_slices.items():
            searched[name] = self._space.searched_parameters[name].choices[point[choices].argmax()]
        return self._space.create_params(searched)


def _find_choice_slices(space: SearchSpace) -> dict[str, slice]:
    """Return the coordinates of each categorical parameter in an encoded point."""
    slices = {}
    start = len(space.numeric_parameters)
    for name, parameter in space.searched_parameters.items():
        if parameter.choices:
            slices[name] = slice(start, start + len(parameter.choices))
            start += len(parameter.choices)
    return slices
