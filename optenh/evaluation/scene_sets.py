"""Named sets of scenes. Measures with the same set share one run of the enhancer on each scene."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from optenh.scenes.base import SceneSpec


class SceneSet(NamedTuple):
    """The scenes on which a measure is computed. Sets with the same name hold the same scenes."""

    name: str
    scenes: Sequence[SceneSpec]


def group_measures_by_scene_set(
    scene_sets: Mapping[str, SceneSet],
) -> list[tuple[SceneSet, list[str]]]:
    """Return each distinct set with the names of its measures, in order of first occurrence.

    Args:
        scene_sets: The scene set of each measure, by the measure's name.
    """
    groups: dict[str, tuple[SceneSet, list[str]]] = {}
    for measure_name, scene_set in scene_sets.items():
        _, measure_names = groups.setdefault(scene_set.name, (scene_set, []))
        measure_names.append(measure_name)
    return list(groups.values())
