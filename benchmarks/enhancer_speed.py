"""CPU time of the built-in enhancers at their defaults: offline, beside peers, and as streams."""

from common import FS, format_number, measure_cpu_ms_per_second, print_row

# isort: split
import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from device_scenes import SETUPS, DeviceScene, generate_scenes
from yardstick import apply_nara_wpe, apply_yardstick

import optenh

SETUP_NAMES = ("polimi4-point", "polimi8-diffuse")
BLOCK_LENGTH = 256
WARM_UP_SAMPLES = 2 * FS


def enhance_scene(enhancer: str, scene: DeviceScene) -> np.ndarray:
    return optenh.enhance(scene.mixture, FS, enhancer, scene.mics)


OFFLINE_SYSTEMS: dict[str, Callable[[DeviceScene], np.ndarray]] = {
    "`mvdr+se`": partial(enhance_scene, "mvdr+se"),
    "`wpe+mvdr+se`": partial(enhance_scene, "wpe+mvdr+se"),
    "The yardstick": lambda scene: apply_yardstick(scene.mixture, scene.mics),
    "`wpe` alone": partial(enhance_scene, "wpe"),
    "nara_wpe alone": lambda scene: apply_nara_wpe(scene.mixture),
}


def measure_offline(system: Callable[[DeviceScene], object], scenes: list[DeviceScene]) -> float:
    """Return the CPU milliseconds for a second of audio."""
    durations_s = [len(scene.mixture) / FS for scene in scenes]
    return measure_cpu_ms_per_second(lambda index: system(scenes[index]), durations_s)


def measure_stream(enhancer: str, scenes: list[DeviceScene], *, low_latency: bool) -> str:
    """Return the mean load of one core, and the 99th percentile of a block's CPU time."""
    signal = np.concatenate([scene.mixture for scene in scenes])
    create_stream = partial(optenh.Stream, FS, enhancer, scenes[0].mics, low_latency=low_latency)
    create_stream().process(signal[:WARM_UP_SAMPLES])
    stream = create_stream()
    times_s = [time.process_time()]
    for start in range(0, len(signal), BLOCK_LENGTH):
        stream.process(signal[start : start + BLOCK_LENGTH])
        times_s.append(time.process_time())
    load_percent = 100 * (times_s[-1] - times_s[0]) * FS / len(signal)
    return f"{load_percent:.0f} %, {1000 * np.percentile(np.diff(times_s), 99):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=3, help="For each array; at least 2.")
    options = {"corpus_name": "speech", "count": parser.parse_args().scenes, "seed": 0}
    scenes_by_array = [
        list(generate_scenes(name, SETUPS[name], cache=None, **options)) for name in SETUP_NAMES
    ]
    print_row("offline, in ms for a second of audio", *SETUP_NAMES)
    for label, system in OFFLINE_SYSTEMS.items():
        times_ms = [measure_offline(system, scenes) for scenes in scenes_by_array]
        print_row(label, *(f"{format_number(time_ms)} ms" for time_ms in times_ms))
    print_row("stream", *SETUP_NAMES)
    for low_latency in (False, True):
        for name in ("mvdr+se", "wpe+mvdr+se"):
            label = f"`{name}`, " + ("`low_latency`" if low_latency else "`causal`")
            cells = [measure_stream(name, s, low_latency=low_latency) for s in scenes_by_array]
            print_row(label, *cells)


if __name__ == "__main__":
    main()
