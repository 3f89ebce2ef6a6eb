"""Computing a measure once for one signal, however many composites contain it."""

from collections.abc import Callable

from optenh.measures.base import Measure

type MeasureKey = tuple[str, int, bool]


def get_measure_key(measure: Measure) -> MeasureKey:
    """Return a key that ignores `margin`, and tells a user's measure from a built-in namesake."""
    return measure.name, id(measure.prepare), measure.takes_listener


class ScoreMemo:
    """The scores of one signal, which `compute_score(measure)` computes when first needed."""

    def __init__(self, compute_score: Callable[[Measure], float]) -> None:
        self._compute_score = compute_score
        self._scores: dict[MeasureKey, float] = {}

    def get_score(self, measure: Measure) -> float:
        """Return the score of `measure`. That of a composite is derived from its components'."""
        if weighted_sum := measure.weighted_sum:
            return weighted_sum.combine_scores(map(self.get_score, weighted_sum.components))
        key = get_measure_key(measure)
        if key not in self._scores:
            self._scores[key] = self._compute_score(measure)
        return self._scores[key]
