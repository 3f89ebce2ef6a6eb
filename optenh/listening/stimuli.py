"""The audio files of a MUSHRA test and its definition file, `test.json`.

The anchor follows ITU-R BS.1534, and loudness is measured by ITU-R BS.1770. Signals have the shape
(samples,) or (samples, ears).
"""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyloudnorm
import soundfile
from pydantic import TypeAdapter, ValidationError
from scipy.signal import fftconvolve, firwin, kaiserord

from optenh._internal.filesystem import create_output_directory, write_text
from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.errors import InputError

DEFINITION_FILE = "test.json"
REFERENCE_SYSTEM = "reference"
ANCHOR_SYSTEM = "anchor35"
RATING_SCALES = ("quality", "reverberation")

TARGET_LOUDNESS_LUFS = -26.0
MAX_PEAK_AMPLITUDE = 0.98
FADE_S = 0.01  # Applied at both ends, so that looped playback does not click.

ANCHOR_PASSBAND_HZ = 3_500
ANCHOR_TRANSITION_HZ = 450
ANCHOR_ATTENUATION_DB = 60


@dataclass(frozen=True, kw_only=True)
class MushraItem:
    """One utterance, whose versions are rated on one page. The fields are keys of `test.json`."""

    name: str
    condition: str


@dataclass(frozen=True, kw_only=True)
class MushraTestDefinition:
    """The content of `test.json`, whose keys are the field names.

    Attributes:
        training: The practice item that precedes each scale. Its ratings are discarded.
        items: The rated items.
        systems: The versions of each item, including the hidden reference and the anchor.
        secret: Seeds the presentation order, so that a listener cannot reconstruct it.
        best_trial: Identifies the study's best trial when the test was created. None if unknown.
        scales: Those of `RATING_SCALES` on which every item is rated, in order.
    """

    training: MushraItem
    items: list[MushraItem]
    systems: list[str]
    secret: str
    best_trial: str | None = None
    scales: tuple[str, ...] = RATING_SCALES

    @classmethod
    def from_directory(cls, test_directory: Path) -> Self:
        """Read `test.json` in `test_directory`."""
        path = test_directory / DEFINITION_FILE
        try:
            return TypeAdapter(cls).validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(
                f"{path} is corrupt: expected a JSON object with the keys training, items, "
                "systems and secret. Restore the file"
            ) from None


def get_audio_path(item: MushraItem, system: str) -> str:
    """Return the path of one version of `item`, relative to the test directory."""
    return f"audio/{item.name}/{system}.wav"


def write_mushra_test(
    test_directory: Path,
    stimuli: Sequence[tuple[MushraItem, Mapping[str, Signal]]],
    fs: int,
    *,
    best_trial: str | None = None,
    scales: tuple[str, ...] = RATING_SCALES,
) -> None:
    """Add an anchor to each item, normalise the loudness, and write the audio and `test.json`.

    Args:
        test_directory: The output directory.
        stimuli: Each item with its signals by system name. The first item is the practice item.
            All items have the same systems, which include `REFERENCE_SYSTEM`.
        fs: Sample rate in Hz.
        best_trial: See `MushraTestDefinition`.
        scales: See `MushraTestDefinition`.
    """
    for item, signals in stimuli:
        anchor = create_anchor(signals[REFERENCE_SYSTEM], fs)
        normalized = _normalize_loudness({**signals, ANCHOR_SYSTEM: anchor}, fs)
        for system, signal in normalized.items():
            path = test_directory / get_audio_path(item, system)
            create_output_directory(path.parent)
            # Uncompressed files of one item have equal sizes, so the size identifies no system.
            soundfile.write(path, signal, fs, subtype="PCM_24")
    training_item, *rated_items = (item for item, _ in stimuli)
    definition = MushraTestDefinition(
        training=training_item,
        items=rated_items,
        systems=list(normalized),
        secret=secrets.token_hex(16),
        best_trial=best_trial,
        scales=scales,
    )
    write_text(test_directory / DEFINITION_FILE, json.dumps(asdict(definition), indent=2) + "\n")


def create_anchor(reference: Signal, fs: int) -> Signal:
    """Return the MUSHRA low anchor: `reference` after a zero-phase FIR low-pass filter.

    The filter is flat up to 3.5 kHz and attenuates by 60 dB from 4 kHz.

    Args:
        reference: Clean speech, shape (samples,) or (samples, ears).
        fs: Sample rate in Hz.
    """
    min_tap_count, beta = kaiserord(ANCHOR_ATTENUATION_DB, 2 * ANCHOR_TRANSITION_HZ / fs)
    tap_count = min_tap_count | 1  # An odd length has an integer delay, which "same" removes.
    cutoff_hz = ANCHOR_PASSBAND_HZ + ANCHOR_TRANSITION_HZ / 2
    taps = firwin(tap_count, cutoff_hz, window=("kaiser", beta), fs=fs)
    return np.apply_along_axis(fftconvolve, 0, reference, taps, mode="same")


def _normalize_loudness(signals: Mapping[str, Signal], fs: int) -> dict[str, Signal]:
    """Fade all signals and scale them to one loudness, since listeners prefer louder audio.

    If any signal would exceed `MAX_PEAK_AMPLITUDE`, all are attenuated by the same factor.
    """
    meter = pyloudnorm.Meter(fs)
    normalized = {}
    for system, signal in signals.items():
        fade_in = np.minimum(np.arange(len(signal)) / (FADE_S * fs), 1)
        # An RMS of 0.1 keeps a quiet signal above the meter's absolute gate.
        faded = (0.1 * signal.T / signal.std() * fade_in * fade_in[::-1]).T
        gain_db = TARGET_LOUDNESS_LUFS - meter.integrated_loudness(faded)
        normalized[system] = faded * 10 ** (gain_db / 20)
    max_peak = max(map(compute_peak, normalized.values()))
    headroom_gain = min(MAX_PEAK_AMPLITUDE / max_peak, 1)
    return {system: headroom_gain * signal for system, signal in normalized.items()}
