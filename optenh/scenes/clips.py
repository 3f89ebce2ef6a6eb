"""Sampling audio clips from a list of files, skipping the unusable ones."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from optenh.audio import Signal
from optenh.errors import InputError
from optenh.scenes.base import report_warning

DATA_DIRECTORY = Path(__file__).with_name("data")  # The bundled speech and babble.


@dataclass(frozen=True)
class Clip:
    """A segment of one channel of a file: `samples`, shape (samples,), at the file's rate `fs`.

    Its `transcript` is empty unless the file has one and the segment has all of the file's speech.
    """

    name: str
    samples: Signal
    fs: int
    transcript: str = field(default="", kw_only=True)


def iterate_clips(
    paths: list[Path],
    read_clip: Callable[[Path], Clip],
    source_description: str,
    rng: np.random.Generator,
) -> Iterator[Clip]:
    """Yield clips indefinitely, cycling through the files in a random order and reading lazily.

    Args:
        paths: The audio files.
        read_clip: Reads a clip from a file. If it raises InputError, the file is dropped with a
            warning.
        source_description: How the error message refers to the files.
        rng: Determines the order of the files.

    Raises:
        InputError: No usable file remains.
    """
    queue = deque(paths[index] for index in rng.permutation(len(paths)))
    errors = []
    while queue:
        path = queue.popleft()
        try:
            clip = read_clip(path)
        except InputError as error:
            errors.append(error)
            continue
        if errors:
            suffix = f", and {len(errors) - 1} more" if len(errors) > 1 else ""
            report_warning(f"Excluded from the scenes: {errors[0]}{suffix}.")
            errors.clear()
        queue.append(path)
        yield clip
    raise InputError(f"{source_description} has no usable file: {errors[0]}")
