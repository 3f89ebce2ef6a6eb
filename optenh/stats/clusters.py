"""Which scenes are correlated, and which population an interval over them can cover."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

# The key of each factor in a scene's metadata, and the name of its clusters.
FACTOR_NAMES = {
    "talker": "talkers",
    "room": "rooms",
    "noise_recording": "noise recordings",
    "interferer_recording": "interferer recordings",
}
SCENES = "scenes"
# With fewer labels, a factor's variance can't be estimated usefully, so the factor is fixed.
MIN_CLUSTER_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class Clusters:
    """The crossed factors of a set of scenes.

    Attributes:
        scene_count: The number of scenes.
        random_factors: The factors that an interval generalises over. By name: each scene's
            cluster index, shape (scenes,).
        label_counts: By name, the number of distinct labels of each random or fixed factor.
    """

    scene_count: int
    random_factors: Mapping[str, np.ndarray]
    label_counts: Mapping[str, int]

    @classmethod
    def from_metadata(
        cls, scenes: Sequence[Mapping[str, object]], factor_names: Mapping[str, str] = FACTOR_NAMES
    ) -> Self:
        """Group scenes by the keys of `factor_names`. An unlabelled scene is its own cluster."""
        random_factors = {}
        label_counts = {}
        for key, name in factor_names.items():
            labels = [str(scene.get(key) or "") for scene in scenes]
            indices = {label: index for index, label in enumerate(sorted(set(labels) - {""}))}
            if indices:
                label_counts[name] = len(indices)
            if len(indices) >= MIN_CLUSTER_COUNT:
                random_factors[name] = np.array(
                    [indices.get(label, len(indices) + row) for row, label in enumerate(labels)]
                )
        return cls(
            scene_count=len(scenes), random_factors=random_factors, label_counts=label_counts
        )

    @property
    def counts(self) -> dict[str, int]:
        """The number of scenes, and of clusters in each random factor."""
        return {SCENES: self.scene_count} | {
            name: self.label_counts[name] for name in self.random_factors
        }

    @property
    def min_count(self) -> int:
        """The smallest of `counts`, which limits the precision of a mean."""
        return min(self.counts.values())

    @property
    def degrees_of_freedom(self) -> int:
        """Those of an interval over the factor with the fewest clusters; at least 1."""
        return max(self.min_count - 1, 1)

    def describe_population(self) -> str:
        """Return a phrase such as "new talkers (4 tested), with the same 2 rooms"."""
        counts = {name: self.label_counts[name] for name in self.random_factors} or self.counts
        random_phrases = [f"new {name} ({count} tested)" for name, count in counts.items()]
        fixed_phrases = [
            f"the same {count} {name}" if count > 1 else f"the same {name.removesuffix('s')}"
            for name, count in self.label_counts.items()
            if name not in self.random_factors
        ]
        population = " and ".join(random_phrases)
        return f"{population}, with {' and '.join(fixed_phrases)}" if fixed_phrases else population

    def get_outer_factors(self) -> dict[str, np.ndarray]:
        """Return the random factors, except any that is nested in another.

        If each talker was recorded in one room, the rooms' variance already has the talkers'.
        """
        factors = dict(self.random_factors)
        for name, indices in self.random_factors.items():
            others = [other for other_name, other in factors.items() if other_name != name]
            if any(_is_nested(indices, other) for other in others):
                del factors[name]
        return factors


def _is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    return len(set(zip(inner, outer, strict=True))) == len(set(inner))
