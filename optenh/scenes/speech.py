"""Dry speech: the talkers, their division into tuning and test splits, and their utterances."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from optenh.audio import Signal, as_rate
from optenh.audio.io import AudioReader, find_audio_files, warn_about_skipped_files
from optenh.audio.transcript_files import find_transcript
from optenh.errors import InputError
from optenh.scenes.base import Split, report_warning
from optenh.scenes.clips import DATA_DIRECTORY, Clip, iterate_clips
from optenh.scenes.config import BUILTIN, LIBRISPEECH
from optenh.scenes.downloads import fetch_corpus
from optenh.scenes.grouping import GroupKind, group_files, split_groups

# Fixed, because each half of the bundled babble contains the voices of one split. Each split has
# female and male talkers, and some of the lower-quality recordings.
BUILTIN_TALKERS = {
    Split.TUNE: ("allison", "arctic-awb", "ivrvoice", "librivox", "nsh"),
    Split.TEST: ("arctic-female", "cards", "carlo", "june"),
}
MAX_TALKERS = 400
MAX_UTTERANCE_S = 8.0  # An excerpt is taken from a longer file.
MAX_EXCERPT_ATTEMPTS = 8
MIN_ACTIVE_SPEECH_S = 1.0
ACTIVITY_RANGE_DB = 35  # A frame is active if its power is within this range of the maximum.
FRAME_S = 0.02
PADDING_FRAMES = 3  # Retained around the active frames, for soft onsets and decays.
BANDWIDTH_FRAME_S = 0.032
BANDWIDTH_RANGE_DB = 70  # The bandwidth ends where the spectrum is this far below its maximum.
MIN_BANDWIDTH_FRACTION = 0.8  # Of half the study's sample rate.
MAX_NARROWBAND_FRACTION = 0.25  # Of the utterances.


@dataclass(frozen=True)
class Talker:
    """A talker's name, and an infinite iterator of their utterances."""

    name: str
    utterances: Iterator[Clip]


def split_talkers(speech: str, rng: np.random.Generator) -> dict[Split, list[Talker]]:
    """Return the talkers of each split.

    Args:
        speech: The value of `scenes.speech`: "builtin", "librispeech" or a directory.
        rng: Random number generator.
    """
    if speech == BUILTIN:
        directory = DATA_DIRECTORY / "speech"
        return {
            split: [
                _create_talker(name, find_audio_files(directory / name), directory, rng)
                for name in names
            ]
            for split, names in BUILTIN_TALKERS.items()
        }
    if speech == LIBRISPEECH:
        directory = fetch_corpus(LIBRISPEECH)
    else:
        directory = Path(speech)
        if not directory.is_dir():
            raise InputError(f"scenes.speech: {directory} is not a directory; check the path")
        warn_about_skipped_files(directory)
    paths_by_talker = _group_files_by_talker(directory)
    talkers = {}
    for name in rng.permutation(list(paths_by_talker))[:MAX_TALKERS].tolist():
        talker = _create_talker(name, paths_by_talker[name], directory, rng)
        try:
            first_utterance = next(talker.utterances)
        except InputError as error:
            report_warning(f"Skipped the talker {name}: {error}.")
        else:
            talkers[name] = Talker(name, chain([first_utterance], talker.utterances))
    if len(talkers) < 2:
        raise InputError(
            f"scenes.speech: {directory} has usable speech of {len(talkers)} talkers; expected "
            "two talkers or more"
        )
    names_by_split = split_groups(dict.fromkeys(talkers, 1), rng)
    return {split: [talkers[name] for name in names] for split, names in names_by_split.items()}


def check_speech_bandwidth(utterances: Iterable[Clip], fs: int) -> None:
    """Report a warning if much of the speech has less bandwidth than the rate `fs` allows."""
    bandwidths_hz = np.array([_estimate_bandwidth(utterance) for utterance in utterances])
    is_narrowband = bandwidths_hz < MIN_BANDWIDTH_FRACTION * fs / 2
    if is_narrowband.mean() > MAX_NARROWBAND_FRACTION:
        report_warning(
            f"{is_narrowband.sum()} of {len(bandwidths_hz)} utterances have a bandwidth of only "
            f"about {np.median(bandwidths_hz[is_narrowband]) / 1000:.0f} kHz, and the study's "
            f"sample rate covers {fs / 2000:g} kHz, so the result says nothing about speech at "
            "higher frequencies. Use speech with more bandwidth, or lower scenes.sample_rate."
        )


def _estimate_bandwidth(utterance: Clip) -> float:
    """Return the highest frequency in Hz of the long-term spectrum, which exposes upsampling."""
    frame_length = round(BANDWIDTH_FRAME_S * utterance.fs)
    frames = _split_into_frames(utterance.samples, frame_length)
    power = np.mean(np.abs(np.fft.rfft(frames * np.hanning(frame_length))) ** 2, axis=0)
    occupied_bins = np.flatnonzero(power >= power[2:].max() * 10 ** (-BANDWIDTH_RANGE_DB / 10))
    return float(occupied_bins[-1] * utterance.fs / frame_length)


def _group_files_by_talker(directory: Path) -> dict[str, list[Path]]:
    paths = find_audio_files(directory)
    groups = group_files(directory, paths, GroupKind.TALKER)
    if len(groups) < 2:
        raise InputError(
            f"scenes.speech: {directory} has audio of {len(groups)} talkers; expected a "
            "subdirectory for each talker, with two talkers or more so that some can be held out"
        )
    if skipped_count := len(paths) - sum(map(len, groups.values())):
        report_warning(
            f"Skipped {skipped_count} files in {directory} that are in no talker's subdirectory."
        )
    return groups


def _create_talker(
    name: str, paths: list[Path], root_directory: Path, parent_rng: np.random.Generator
) -> Talker:
    (rng,) = parent_rng.spawn(1)
    read_clip = partial(_read_utterance, root_directory=root_directory, rng=rng)
    return Talker(name, iterate_clips(paths, read_clip, f"scenes.speech: the talker {name}", rng))


def _read_utterance(path: Path, root_directory: Path, rng: np.random.Generator) -> Clip:
    """Read at most `MAX_UTTERANCE_S` of the first channel, starting at a speech onset."""
    with AudioReader(path) as reader:
        fs = as_rate(reader.fs)
        # Read twice the maximum length, to skip a leading pause. If that contains too little
        # speech, try other random offsets, and finally the start of the file.
        window_length = 2 * round(MAX_UTTERANCE_S * fs)
        max_offset = reader.length - window_length
        offsets = rng.integers(max_offset, size=MAX_EXCERPT_ATTEMPTS) if max_offset > 0 else ()
        for offset in (*offsets, 0):
            try:
                samples = reader.read(int(offset), int(offset) + window_length)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            speech, is_truncated = _trim_to_speech(samples[:, 0], fs)
            if speech is not None:
                is_excerpt = is_truncated or max_offset > 0
                transcript = "" if is_excerpt else find_transcript(path)
                name = path.relative_to(root_directory).as_posix()
                return Clip(name, speech, fs, transcript=transcript)
    raise InputError(f"{path} has under {MIN_ACTIVE_SPEECH_S:g} s of speech")


def _split_into_frames(samples: Signal, frame_length: int) -> Signal:
    """Return the complete frames without overlap, shape (frames, `frame_length`)."""
    return samples[: len(samples) // frame_length * frame_length].reshape(-1, frame_length)


def _trim_to_speech(samples: Signal, fs: int) -> tuple[Signal | None, bool]:
    """Remove the leading and trailing pauses, and any speech after `MAX_UTTERANCE_S`.

    Returns:
        The samples, or None if too few frames are active; and whether any speech was removed.
    """
    frame_length = round(FRAME_S * fs)
    power = _split_into_frames(samples, frame_length).var(axis=1, dtype=float)
    threshold = power.max(initial=0) * 10 ** (-ACTIVITY_RANGE_DB / 10)
    active_frames = np.flatnonzero(power > threshold)
    if len(active_frames) == 0:
        return None, False
    is_retained = active_frames < active_frames[0] + MAX_UTTERANCE_S / FRAME_S
    is_truncated = not is_retained.all()
    active_frames = active_frames[is_retained]
    if len(active_frames) < MIN_ACTIVE_SPEECH_S / FRAME_S:
        return None, is_truncated
    start_frame = max(active_frames[0] - PADDING_FRAMES, 0)
    end_frame = active_frames[-1] + 1 + PADDING_FRAMES
    return samples[start_frame * frame_length : end_frame * frame_length].copy(), is_truncated
