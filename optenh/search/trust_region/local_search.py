"""One local search: a centre, the random steps around it, and the surrogates that move it."""

import math
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from optenh._internal.blas import limit_blas_threads
from optenh.search.history import WINDOW_TRIAL_COUNT, Observation, TrialHistory
from optenh.search.screening import Screener
from optenh.search.trust_region import schedule
from optenh.search.trust_region.acquisition import Acquisition
from optenh.search.trust_region.models import ModelFitter
from optenh.search.trust_region.steps import StepDistribution

# In standard deviations of a step. The radius grows with the number of parameters, as the length
# of a step does.
MIN_TRUST_REGION_RADIUS = 3.0
RADIUS_IN_STEP_LENGTHS = 0.6
MAX_BACKTRACKING_STEPS = 5
NEGLIGIBLE_GAIN_FRACTION = 0.1  # Of the typical size of a gain.

# Progress is a gain of this fraction of the incumbent's gain over the baseline, plus this fraction
# of the search's deficit to the incumbent.
MIN_PROGRESS_FRACTION = 0.01
MIN_DEFICIT_FRACTION = 0.25


class CenterPrediction(NamedTuple):
    """The centre's predicted gain over the anchor, and the typical size of a gain, in margins."""

    gain: float
    scale: float


class LocalSearch:
    """Moves a centre towards a local optimum, from the trials that were drawn around it.

    Args:
        history: The trials of all local searches, which the caller keeps up to date.
        screener: Supplies predictions where a slow measure was not computed.
        center: The starting point.

    Attributes:
        center: The current centre, as `SearchSpace.encode_params` gives it.
        varies_choices: Whether the categorical parameters may change.
        trial_count: The number of its trials, including the one being sampled. The caller counts.
        observations: Its latest trials. The caller appends them.
        steps: The distribution of the random steps.
        models: The fitter of the surrogates.
    """

    def __init__(self, history: TrialHistory, screener: Screener, center: np.ndarray) -> None:
        self.center = center
        self.varies_choices = True
        self.trial_count = 1
        self.observations: deque[Observation] = deque(maxlen=WINDOW_TRIAL_COUNT)
        self.steps = StepDistribution(history.space)
        self.models = ModelFitter(history, screener, self.observations)
        self._history = history
        self._progress_gain = -math.inf
        self._progress_trial_count = 0

    @property
    def is_update_due(self) -> bool:
        """Whether the centre is moved before the trial being sampled."""
        return self.trial_count % schedule.get_update_interval(self.trial_count) == 0

    @property
    def stall_count(self) -> int:
        """The number of its trials since `record_gain` last saw progress."""
        return self.trial_count - self._progress_trial_count

    def record_gain(self, gain: float) -> None:
        """Note the best gain of this search over the baseline, in margins of the objective."""
        total_gain = self._history.compute_total_gain(self._history.incumbent)
        deficit = max(total_gain - gain, 0)
        min_progress = MIN_PROGRESS_FRACTION * total_gain + MIN_DEFICIT_FRACTION * deficit
        if gain > self._progress_gain + min_progress:
            self._progress_gain = gain
            self.reset_stall_count()

    def reset_stall_count(self) -> None:
        """Count the trials without progress from now."""
        self._progress_trial_count = self.trial_count

    def draw_point(self, rng: np.random.Generator) -> np.ndarray:
        """Return a random step from the centre."""
        draw = self.steps.draw_point if self.varies_choices else self.steps.draw_numeric_step
        return draw(self.center, self.trial_count, rng)

    @limit_blas_threads()
    def update_center(
        self, anchor: Observation, rng: np.random.Generator
    ) -> CenterPrediction | None:
        """Fit the surrogates and move the centre. Return None if there are too few trials."""
        history = self._history
        draw_point = partial(self.draw_point, rng)
        acquisition = self.models.create_acquisition(anchor, self.trial_count, draw_point, rng)
        if acquisition is None:
            return None
        front_points = [anchor.point]
        if history.problem.is_pareto:
            encode_params = history.space.encode_params
            front_points = [np.array(encode_params(each.params)) for each in history.pareto_front]
        starts = np.array([self.center, *front_points, *(o.point for o in self.observations)])
        point = self._avoid_failures(self._maximize_acquisition(acquisition, starts), anchor.point)
        self.center = np.array(history.space.encode_params(self.steps.decode_point(point)))

        gains = acquisition.predict_gains(np.array([self.center, *front_points]))
        gain = float(gains[0] - gains[1:].max())
        if gain < NEGLIGIBLE_GAIN_FRACTION * acquisition.scale:
            # Such a centre is not verified, so no trial would show that an allowance is too large.
            self.models.reduce_allowances()
        return CenterPrediction(gain, acquisition.scale)

    def _maximize_acquisition(self, acquisition: Acquisition, starts: np.ndarray) -> np.ndarray:
        """Return the best point in the trust region around the best of `starts`."""
        point = starts[acquisition.compute_values(starts).argmax()]
        if numeric_count := len(self._history.space.numeric_parameters):
            scales = [model.surrogate.inverse_length_scales for model in acquisition.objectives]
            self.steps.adapt_to_scales(np.array(scales))
            radius = max(MIN_TRUST_REGION_RADIUS, RADIUS_IN_STEP_LENGTHS * math.sqrt(numeric_count))
            radii = radius * self.steps.compute_stds(self.trial_count)
            point = acquisition.maximize_locally(point, radii)
        if not self.varies_choices:
            return point
        options = np.array([point, *self.steps.list_choice_alternatives(point)])
        return options[acquisition.compute_values(options).argmax()]

    def _avoid_failures(self, point: np.ndarray, anchor_point: np.ndarray) -> np.ndarray:
        """Return `point`, moved towards `anchor_point` until the nearest trial did not fail."""
        failed_points = self._history.failed_points
        if not failed_points:
            return point
        points = [anchor_point, *(each.point for each in self.observations)]
        for _ in range(MAX_BACKTRACKING_STEPS):
            if cdist([point], points).min() < cdist([point], failed_points).min():
                return point
            point = (point + anchor_point) / 2
        return anchor_point
