"""Scoring parameter sets on the tuning scenes, with a cache from which an analysis resumes."""

import hashlib
import json
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from optenh._internal.worker_process import WorkerError
from optenh.enhancers import Params
from optenh.evaluation.executor import SceneExecutor
from optenh.evaluation.scene_sets import SceneSet, group_measures_by_scene_set
from optenh.evaluation.tasks import ScoreTask
from optenh.measures import Measure
from optenh.study.repeatability import compute_score_tolerance

CACHE_FILE = "sensitivity_scores.jsonl"
KEY_LENGTH_CHARACTERS = 32

type Scores = Mapping[str, Sequence[float]]  # By measure name, one score for each tuning scene.
type ScoreFutures = list[list[Future[dict[str, float]]]]  # By scene set, then by scene.


class SweepCache:
    """A file with one JSON line for each parameter set that has been scored.

    Args:
        study_directory: Its lock must be held.
        study_id: Scores of another study, or of another version of optenh, are not returned.
    """

    def __init__(self, study_directory: Path, study_id: str | None) -> None:
        self._path = study_directory / CACHE_FILE
        self._context = [study_id, version("optenh")]
        self._scores: dict[str, Scores] = {}
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # A crash leaves an incomplete line.
                    key, scores = json.loads(line)
                    self._scores[key] = scores

    def get_scores(self, params: Params) -> Scores | None:
        """Return the stored scores of `params`, if there are any."""
        return self._scores.get(self._compute_key(params))

    def add_scores(self, params: Params, scores: Scores) -> None:
        """Store the scores of `params`."""
        key = self._compute_key(params)
        self._scores[key] = scores
        with self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([key, scores]))  # The newline ends an incomplete line.

    def clear_scores(self) -> None:
        """Delete all stored scores."""
        self._scores.clear()
        self._path.unlink(missing_ok=True)

    def _compute_key(self, params: Params) -> str:
        text = json.dumps([self._context, dict(params)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH_CHARACTERS]


@dataclass(frozen=True, kw_only=True)
class SweepScorer:
    """Scores parameter sets of one enhancer.

    Attributes:
        enhancer: The enhancer's name.
        scene_sets: The tuning scenes of each objective and guard, by measure name.
        executor: Runs the tasks.
        cache: Provides and receives the scores. A failure is not stored, so it is tried again.
        queue_length: How many parameter sets are submitted ahead of the one that is awaited.
    """

    enhancer: str
    scene_sets: Mapping[str, SceneSet]
    executor: SceneExecutor
    cache: SweepCache
    queue_length: int

    def compute_scores(self, params: Params) -> Scores:
        """Return the scores of `params`, without the cache. Raises WorkerError."""
        return self._collect_scores(self._submit_params(params))

    def iterate_scores(self, param_sets: Sequence[Params]) -> Iterator[Scores | WorkerError]:
        """Yield the scores of each parameter set in order, or its first error."""
        queue: deque[tuple[Params, ScoreFutures]] = deque()
        for params in param_sets:
            is_cached = self.cache.get_scores(params) is not None
            queue.append((params, [] if is_cached else self._submit_params(params)))
            if len(queue) > self.queue_length:
                yield self._wait_for_scores(*queue.popleft())
        while queue:
            yield self._wait_for_scores(*queue.popleft())

    def _wait_for_scores(self, params: Params, futures: ScoreFutures) -> Scores | WorkerError:
        if scores := self.cache.get_scores(params):
            return scores
        try:
            scores = self._collect_scores(futures)
        except WorkerError as error:
            for scene_futures in futures:  # Each of them might take until its timeout.
                for future in scene_futures:
                    future.cancel()
            return error
        self.cache.add_scores(params, scores)
        return scores

    def _submit_params(self, params: Params) -> ScoreFutures:
        return [
            self.executor.submit(
                ScoreTask(system=self.enhancer, params=params, measure_names=names),
                scene_set.scenes,
            )
            for scene_set, names in group_measures_by_scene_set(self.scene_sets)
        ]

    def _collect_scores(self, futures: ScoreFutures) -> Scores:
        scores: dict[str, list[float]] = {name: [] for name in self.scene_sets}
        for scene_futures in futures:
            for future in scene_futures:
                for name, score in future.result().items():
                    scores[name].append(score)
        return scores


def are_scores_equal(
    scores: Scores, stored_scores: Mapping[str, Sequence[float | None]], measures: Sequence[Measure]
) -> bool:
    """Return whether the scores of `measures` differ from `stored_scores` only by rounding."""
    for measure in measures:
        values = np.array(scores[measure.name])
        stored_values = np.array(stored_scores.get(measure.name, []), float)
        if values.shape != stored_values.shape:
            return False
        if not np.abs(values - stored_values).max() <= compute_score_tolerance(measure, values):
            return False
    return True
