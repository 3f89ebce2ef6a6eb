"""The clips of an audio player in a page, for `templates/player.html`."""

import io
from collections.abc import Mapping
from typing import NamedTuple

import soundfile

from optenh.audio import Signal
from optenh.plots import plot_spectrograms
from optenh.plots.chart import Chart
from optenh.report.data_uri import encode_data_uri


class AudioClip(NamedTuple):
    """One version of a recording. `audio_uri` is a data URI."""

    label: str
    audio_uri: str
    spectrogram: Chart


def create_clips(signals: Mapping[str, Signal], fs: int) -> list[AudioClip]:
    """Return the clips of one player. Their spectrograms share a colour scale.

    Args:
        signals: The versions of one recording by label, within ±1, shape (samples,) or
            (samples, 1 or 2). Their levels are kept.
        fs: Sample rate in Hz.
    """
    spectrograms = plot_spectrograms(signals, fs).charts
    return [
        AudioClip(label, _encode_audio(signal, fs), spectrogram)
        for (label, signal), spectrogram in zip(signals.items(), spectrograms, strict=True)
    ]


def _encode_audio(signal: Signal, fs: int) -> str:
    buffer = io.BytesIO()
    soundfile.write(buffer, signal, fs, format="FLAC", subtype="PCM_16")
    return encode_data_uri(buffer.getvalue(), "audio/flac")
