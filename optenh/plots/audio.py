"""Spectrograms and audiograms."""

from collections.abc import Mapping

import numpy as np

from optenh.audio import Signal, as_signal
from optenh.audio.stft import get_hop_length, stft
from optenh.plots.axes import Axis
from optenh.plots.chart import Chart, Mark, Plot, Series
from optenh.results.result import Result

SPECTROGRAM_RANGE_DB = 70
MIN_MAGNITUDE = 1e-9
# RGB at equal steps from the lowest to the highest level. The luminance rises throughout.
SPECTROGRAM_COLORS = ((0, 0, 4), (80, 18, 123), (182, 54, 121), (251, 136, 97), (252, 253, 191))
COLOR_LEVEL_COUNT = 256
AUDIOGRAM_TICKS_HZ = (250, 500, 1000, 2000, 4000, 8000)
AUDIOGRAM_TICKS_DB_HL = range(0, 121, 20)
AUDIOGRAM_LIMITS_DB_HL = (125, -15)
EAR_COLORS = {"left": "accent", "right": "red"}


def plot_spectrograms(signals: Mapping[str, Signal], fs: int) -> Plot:
    """Plot the first channel of each signal, on one colour scale that spans 70 dB.

    Args:
        signals: By title, shape (samples,) or (samples, channels).
        fs: Sample rate in Hz.
    """
    levels_db = {title: _compute_levels_db(signal, fs) for title, signal in signals.items()}
    max_level_db = max((levels.max() for levels in levels_db.values()), default=0)
    charts = [
        Chart(
            title=title,
            x_axis=Axis(label="Time (s)", limits=(0, len(signals[title]) / fs)),
            y_axis=Axis(label="Frequency (kHz)", limits=(0, fs / 2000)),
            image=_apply_color_map(1 + (levels - max_level_db) / SPECTROGRAM_RANGE_DB),
        )
        for title, levels in levels_db.items()
    ]
    return Plot(charts, "Spectrograms")


def plot_audiograms(result: Result) -> Plot:
    """Plot the thresholds of both ears: the first listener's in colour, and the others' in grey.

    Args:
        result: The study.
    """
    audiograms = result.study.listeners.audiograms
    if not audiograms:
        return Plot([], "The study has no audiogram")
    series = [
        Series(Mark.LINE, ear.frequencies, ear.levels, color="faint", label="other listeners")
        for audiogram in audiograms[1:]
        for ear in audiogram.ears
    ]
    # The left ear has the larger marks, so that both are visible where the ears are equal.
    marks = (Mark.SQUARES, Mark.DOTS)
    for ear, (side, color), mark in zip(audiograms[0].ears, EAR_COLORS.items(), marks, strict=True):
        label = f"{audiograms[0].name}, {side}"
        series.append(Series(Mark.LINE, ear.frequencies, ear.levels, color=color))
        series.append(Series(mark, ear.frequencies, ear.levels, color=color, label=label))
    chart = Chart(
        x_axis=Axis(
            label="Frequency (Hz)",
            is_log=True,
            ticks=AUDIOGRAM_TICKS_HZ,
            included_values=AUDIOGRAM_TICKS_HZ,
        ),
        y_axis=Axis(
            label="Threshold (dB HL)", ticks=AUDIOGRAM_TICKS_DB_HL, limits=AUDIOGRAM_LIMITS_DB_HL
        ),
        series=series,
    )
    return Plot([chart], "Audiograms")


def _compute_levels_db(signal: Signal, fs: int) -> np.ndarray:
    """Return the first channel's spectrogram, shape (bins, frames), the highest bin first."""
    spectrum = stft(as_signal(signal)[:, :1], get_hop_length(fs))[:, 0]
    return 20 * np.log10(np.abs(spectrum.T[::-1]) + MIN_MAGNITUDE)


def _apply_color_map(fractions: np.ndarray) -> np.ndarray:
    """Return uint8 RGB for values up to 1, with a new last axis. Those below 0 are black."""
    positions = np.linspace(0, len(SPECTROGRAM_COLORS) - 1, COLOR_LEVEL_COUNT)
    channels = [
        np.interp(positions, range(len(values)), values)
        for values in zip(*SPECTROGRAM_COLORS, strict=True)
    ]
    palette = np.column_stack(channels).astype(np.uint8)
    return palette.take((fractions.clip(0) * (COLOR_LEVEL_COUNT - 1)).astype(int), axis=0)
