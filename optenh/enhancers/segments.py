"""Enhancing a long recording in overlapping windows, which bounds the memory use.

The input is read once, in blocks of one second, so the durations here also count blocks.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.enhancers.dsp.silence import SilenceMask, find_silent_runs

SEGMENT_S = 30
PRE_ROLL_S = 4  # Input before each segment, in which the estimators converge.
MIN_WINDOW_S = 12  # A shorter last segment gets this pre-roll, so that WPE has enough frames.
POST_ROLL_S = 1
CROSSFADE_S = 0.25

# Takes a complete signal, and the time in the recording at which each of its seconds starts.
# Returns the output, which has the same length.
type WindowEnhancer = Callable[[Signal, list[int]], Signal]


def get_max_unsegmented_length(fs: int) -> int:
    """Return the number of samples up to which a recording is enhanced in a single window."""
    return (SEGMENT_S + PRE_ROLL_S) * fs


def enhance_segments(
    enhance_window: WindowEnhancer,
    read_samples: Callable[[int, int], Signal],
    sample_count: int,
    fs: int,
) -> Iterator[Signal]:
    """Yield the output for a recording in consecutive blocks.

    Long runs of digital silence are shortened first, so that every window has enough audio.

    Args:
        enhance_window: Returns the output for one window.
        read_samples: Returns the input from a start index up to an end index.
        sample_count: Length of the recording.
        fs: Sample rate in Hz.
    """
    # For each block that has been read but not output, the number of samples skipped after it.
    skipped_lengths: deque[int] = deque()
    block_times_s: list[int] = []

    def read_blocks() -> Iterator[Signal]:
        was_silent = False
        peak = 0.0
        for start in range(0, sample_count, fs):
            block = read_samples(start, min(start + fs, sample_count))
            peak = max(peak, compute_peak(block))
            is_silent = find_silent_runs(block, fs, peak) == [slice(0, len(block))]
            if is_silent and was_silent:
                skipped_lengths[-1] += len(block)
            else:
                skipped_lengths.append(0)
                block_times_s.append(start // fs)
                yield block
            was_silent = is_silent

    def enhance_blocks(window: Signal, first_block_index: int) -> Signal:
        return enhance_window(window, block_times_s[first_block_index:])

    for segment in _enhance_windows(enhance_blocks, read_blocks(), fs):
        for start in range(0, len(segment), fs):
            yield segment[start : start + fs]
            skipped_length = skipped_lengths.popleft()
            for offset in range(0, skipped_length, fs):
                yield np.zeros((min(fs, skipped_length - offset), *segment.shape[1:]))


def _enhance_windows(
    enhance_blocks: Callable[[Signal, int], Signal], blocks: Iterable[Signal], fs: int
) -> Iterator[Signal]:
    """Yield the output for each segment of `blocks`, cross-faded with the previous one."""
    max_segment_blocks = SEGMENT_S + PRE_ROLL_S
    blocks = iter(blocks)
    past_blocks: list[Signal] = []
    next_blocks = list(islice(blocks, max_segment_blocks + 1))
    previous_tail: Signal | None = None
    block_index = 0
    while next_blocks:
        block_count = SEGMENT_S if len(next_blocks) > max_segment_blocks else len(next_blocks)
        pre_roll_s = MIN_WINDOW_S if len(next_blocks) + PRE_ROLL_S < MIN_WINDOW_S else PRE_ROLL_S
        pre_roll = _select_pre_roll(past_blocks, pre_roll_s, fs)
        window_blocks = [*pre_roll, *next_blocks[: block_count + POST_ROLL_S]]
        output = enhance_blocks(np.concatenate(window_blocks), block_index - len(pre_roll))
        output = output[len(pre_roll) * fs :]
        if previous_tail is not None:
            _apply_crossfade(previous_tail, output)
        previous_tail = output[block_count * fs :][: round(CROSSFADE_S * fs)]
        yield output[: block_count * fs]
        block_index += block_count
        past_blocks = [*past_blocks, *next_blocks[:block_count]][-MIN_WINDOW_S:]
        next_blocks = [*next_blocks[block_count:], *islice(blocks, block_count)]


def _select_pre_roll(past_blocks: list[Signal], duration_s: int, fs: int) -> list[Signal]:
    """Return the last blocks that have `duration_s` of audio besides digital silence, or all."""
    active_count = 0
    for index in reversed(range(len(past_blocks))):
        active_count += SilenceMask(past_blocks[index], fs).active_count
        if active_count >= duration_s * fs:
            return past_blocks[index:]
    return past_blocks


def _apply_crossfade(previous_tail: Signal, output: Signal) -> None:
    """Fade linearly from `previous_tail` to `output`, in place at the start of `output`."""
    head = output[: len(previous_tail)]
    fade_out = np.linspace(1, 0, len(previous_tail))
    head += (fade_out * (previous_tail - head).T).T
