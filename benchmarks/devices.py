"""PESQ and STOI of the built-in enhancers at their defaults, beside the input and the yardstick.

The scenes are those of device_scenes.py. The first table has a talker in noise, and the second has
a louder talker in another direction.
"""

from common import FS, print_row

# isort: split
import argparse
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas
from device_scenes import SETUPS, TALKER_SETUPS, DeviceScene, Setup, generate_scenes
from yardstick import apply_yardstick

import optenh

type System = Callable[[DeviceScene], np.ndarray]

LOOK_WIDTH_DEG = 40
BLOCK_LENGTH = FS // 4  # It doesn't affect a stream's output.


def get_look(scene: DeviceScene) -> dict[str, float]:
    return {"azimuth": scene.azimuth_deg, "width": LOOK_WIDTH_DEG}


def enhance_offline(enhancer: str, scene: DeviceScene, *, use_look: bool = False) -> np.ndarray:
    look = get_look(scene) if use_look else None
    return optenh.enhance(scene.mixture, FS, enhancer, scene.mics, look=look)


def enhance_streamed(enhancer: str, scene: DeviceScene, *, use_look: bool = False) -> np.ndarray:
    stream = optenh.Stream(FS, enhancer, scene.mics, look=get_look(scene) if use_look else None)
    blocks = np.array_split(scene.mixture, len(scene.mixture) // BLOCK_LENGTH)
    return np.concatenate(list(stream.process_blocks(blocks)))


NOISE_SYSTEMS: dict[str, System] = {
    "input": lambda scene: scene.mixture[:, 0],
    "yardstick": lambda scene: apply_yardstick(scene.mixture, scene.mics),
    "mvdr+se": partial(enhance_offline, "mvdr+se"),
    "wpe+mvdr+se": partial(enhance_offline, "wpe+mvdr+se"),
    "mvdr+se, streamed": partial(enhance_streamed, "mvdr+se"),
    "wpe+mvdr+se, streamed": partial(enhance_streamed, "wpe+mvdr+se"),
}
TALKER_SYSTEMS: dict[str, System] = {
    "input": NOISE_SYSTEMS["input"],
    "yardstick": lambda scene: apply_yardstick(scene.mixture, scene.mics, scene.azimuth_deg),
    "wpe+mvdr+se": NOISE_SYSTEMS["wpe+mvdr+se"],
    "wpe+mvdr+se, look": partial(enhance_offline, "wpe+mvdr+se", use_look=True),
    "wpe+mvdr+se, look, streamed": partial(enhance_streamed, "wpe+mvdr+se", use_look=True),
}


def load_scenes(setups: dict[str, Setup], arguments: argparse.Namespace) -> list[DeviceScene]:
    options = {"corpus_name": arguments.corpus, "count": arguments.scenes, "cache": arguments.cache}
    return [
        scene
        for name, setup in setups.items()
        for scene in generate_scenes(name, setup, seed=0, **options)
    ]


def print_table(systems: dict[str, System], scene_groups: dict[str, list[DeviceScene]]) -> None:
    """Print a row for each system, with its mean scores in each group and over all scenes."""
    print_row("PESQ / STOI", *scene_groups, "all")
    for name, system in systems.items():
        group_scores = [
            [optenh.score(system(scene), FS, scene.reference) for scene in scenes]
            for scenes in scene_groups.values()
        ]
        columns = [*group_scores, list(chain.from_iterable(group_scores))]
        means = [pandas.DataFrame(map(dict, scores)).mean() for scores in columns]
        print_row(name, *(f"{mean.pesq:.2f} / {mean.stoi:.2f}" for mean in means))


def main() -> None:
    system_names = list(NOISE_SYSTEMS | TALKER_SYSTEMS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--corpus",
        choices=["speech", "speech72"],
        default="speech",
        help="The test talkers, or the talkers for development.",
    )
    parser.add_argument("--scenes", type=int, default=4, help="For each setup.")
    parser.add_argument("--systems", nargs="+", choices=system_names, default=system_names)
    parser.add_argument("--cache", type=Path, help="A directory that keeps the scenes.")
    arguments = parser.parse_args()

    def select_systems(systems: dict[str, System]) -> dict[str, System]:
        return {name: system for name, system in systems.items() if name in arguments.systems}

    noise_scenes = {
        field: load_scenes({n: s for n, s in SETUPS.items() if s.noise_field == field}, arguments)
        for field in ("diffuse", "point")
    }
    print_table(select_systems(NOISE_SYSTEMS), noise_scenes)
    talker_scenes = {name: load_scenes({name: s}, arguments) for name, s in TALKER_SETUPS.items()}
    print_table(select_systems(TALKER_SYSTEMS), talker_scenes)


if __name__ == "__main__":
    main()
