"""Importing measured room impulse responses (RIRs) from audio, MAT and SOFA (AES69) files."""

import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from optenh.audio import Signal, as_rate, as_signal, resample
from optenh.audio.channel_map import ChannelMap
from optenh.audio.hrtf import compute_unit_vectors
from optenh.audio.io import (
    AUDIO_SUFFIXES,
    AudioReader,
    find_audio_files,
    warn_about_skipped_files,
)
from optenh.config.base import normalize_name
from optenh.errors import InputError
from optenh.scenes.grouping import CHANNEL_NUMBER

if TYPE_CHECKING:
    import h5py

SOFA_SUFFIX = ".sofa"
MAT_SUFFIX = ".mat"
RESPONSE_SUFFIXES = AUDIO_SUFFIXES | {SOFA_SUFFIX, MAT_SUFFIX}
MAX_RIR_DURATION_S = 3
MAX_LATENCY_S = 10  # Of the measurement, before the first arrival.
MAX_READ_S = MAX_LATENCY_S + MAX_RIR_DURATION_S
# Relative to the peak magnitude. The peak itself may be a reflection.
ONSET_THRESHOLD = 0.15
PRE_ONSET_S = 0.004  # Retained before the first arrival.

ENVELOPE_FRAME_S = 0.01
MIN_FLOOR_FRAMES = 5
FLOOR_CLEARANCE_DB = 10  # A frame this far above the noise floor belongs to the response.
ECHO_CLEARANCE_DB = 20  # The same for an isolated frame, which may be a click in the floor.
MAX_FLOOR_SLOPE_RATIO = 1 / 3  # Of the floor's decay rate to the response's.

# The names of MAT variables, in the form of `normalize_name`.
MAT_RATE_NAMES = frozenset({"fs", "sr", "rate", "samplerate", "samplingrate", "samplingfrequency"})
MAT_RESPONSE_NAME = re.compile(r"h|hair|b?r?irs?|impulseresponses?|responses?|impresp")
MIN_MAT_RESPONSE_LENGTH = 128

# These match the channel in the lower-case relative path of a single-channel file.
AIR_CHANNEL = re.compile(r"(?:^|/)air_binaural_\D+_([01])_")  # 0 is right, 1 is left.
EAR_CHANNEL = re.compile(r"(?<![a-z])(l|r|left|right)(?:[-_ ]?ear)?(?=\.\w+$|/)")


@dataclass(frozen=True)
class ResponseSource:
    """The location of one multichannel RIR.

    Attributes:
        paths: One file, or one file for each channel, in channel order.
        sofa_index: The measurement and the emitter in a SOFA file, or None for other files.
        off_axis_deg: The angle between the listener's view and the source, or None if unknown.
    """

    paths: tuple[Path, ...]
    sofa_index: tuple[int, int] | None = None
    off_axis_deg: float | None = None


def list_responses(directory: Path) -> list[ResponseSource]:
    """Return all RIRs below `directory`, in a reproducible order, and log the skipped files."""
    sources = []
    paths_by_response: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    warn_about_skipped_files(directory, RESPONSE_SUFFIXES)
    for path in find_audio_files(directory, RESPONSE_SUFFIXES):
        if path.suffix.lower() == SOFA_SUFFIX:
            sources += _list_sofa_responses(path)
        else:
            response_key, channel = _parse_channel(path.relative_to(directory).as_posix())
            paths_by_response[response_key].append((channel, path))
    for channel_paths in paths_by_response.values():
        paths = tuple(path for _, path in sorted(channel_paths))
        has_distinct_channels = len(dict(channel_paths)) == len(paths)
        if len(paths) > 1 and has_distinct_channels and _count_channels(paths[0]) == 1:
            sources.append(ResponseSource(paths))
        else:
            sources += [ResponseSource((path,)) for path in paths]
    return sources


def load_response(
    source: ResponseSource, fs: int, mic_count: int | None, channel_map: ChannelMap | None = None
) -> Signal:
    """Return an RIR from `PRE_ONSET_S` before its first arrival to its noise floor.

    Args:
        source: From `list_responses`.
        fs: Sample rate in Hz to resample it to.
        mic_count: Required number of channels, or None to use only the first channel.
        channel_map: Selects the microphones from a device's capture. By default all channels.

    Returns:
        float32 with a peak of 1, shape (channels, samples).
    """
    samples, file_fs = _read_source(source)
    if channel_map:
        samples = channel_map.select_channels(samples)
    path = source.paths[0]
    channel_count = samples.shape[1]
    if mic_count not in (None, channel_count):
        subject = f"{path} has" if len(source.paths) == 1 else f"the files like {path} have"
        hint = ". Name the files of single channels NAME_ch1, NAME_ch2 and so on"
        raise InputError(
            f"{subject} {channel_count} channels and scenes.array has {mic_count} microphones; "
            f"they must match{hint if channel_count == 1 else ''}"
        )
    if not samples[:, 0].any():
        raise InputError(f"{path} is silent in its first channel; remove it")
    rir = resample(samples[:, : mic_count or 1], file_fs, fs).T
    start = max(find_onset(rir) - round(PRE_ONSET_S * fs), 0)
    trimmed = remove_noise_floor(rir[:, start : start + MAX_RIR_DURATION_S * fs], fs)
    return (trimmed / np.abs(trimmed).max()).astype(np.float32)


def find_onset(rir: Signal) -> int:
    """Return the sample index of the first arrival in any channel of (channels, samples)."""
    magnitudes = np.abs(rir[rir.any(axis=1)])
    is_arrival = magnitudes >= ONSET_THRESHOLD * magnitudes.max(axis=1, keepdims=True)
    return int(is_arrival.argmax(axis=1).min())


def remove_noise_floor(rir: Signal, fs: int) -> Signal:
    """Cut an RIR, shape (channels, samples), where its decay meets the noise floor, with a fade.

    The decay and the floor have equal power where their sum is 3 dB above the floor. An RIR that
    decays up to its end has no floor, and is returned unchanged.
    """
    frame_length = round(ENVELOPE_FRAME_S * fs)
    power = np.trim_zeros(np.mean(np.square(rir, dtype=float), axis=0), "b")
    frame_count = math.ceil(len(power) / frame_length)
    if frame_count < 2 * MIN_FLOOR_FRAMES:
        return rir
    frame_power = np.add.reduceat(power, np.arange(frame_count) * frame_length) / frame_length
    all_levels_db = 10 * np.log10(frame_power + np.finfo(float).tiny)
    levels_db = all_levels_db[: frame_count * 9 // 10]  # The file may end in a fade.
    floor_db = np.median(levels_db[len(levels_db) * 2 // 3 :])

    windows = np.lib.stride_tricks.sliding_window_view(np.pad(levels_db, 1, "edge"), 3)
    smoothed_db = np.median(windows, axis=1)
    peak_index = int(levels_db.argmax())
    last_response_index = max(
        np.flatnonzero(smoothed_db > floor_db + FLOOR_CLEARANCE_DB).max(initial=peak_index),
        np.flatnonzero(all_levels_db > floor_db + ECHO_CLEARANCE_DB).max(initial=peak_index),
    )
    is_floor = smoothed_db[last_response_index:] < floor_db + 3
    if not is_floor.any():
        return rir
    floor_index = last_response_index + int(is_floor.argmax())
    if floor_index <= peak_index or len(levels_db) - floor_index < MIN_FLOOR_FRAMES:
        return rir
    decay_slope = _fit_slope(levels_db[(peak_index + floor_index) // 2 : floor_index + 1])
    if _fit_slope(smoothed_db[floor_index:]) < MAX_FLOOR_SLOPE_RATIO * decay_slope:
        return rir
    truncated = rir[:, : (floor_index + 1) * frame_length].copy()
    truncated[:, -frame_length:] *= np.cos(np.linspace(0, np.pi / 2, frame_length)) ** 2
    return truncated


def _fit_slope(values: np.ndarray) -> float:
    return float(np.polyfit(np.arange(len(values)), values, 1)[0])


def _parse_channel(name: str) -> tuple[str, int]:
    """Return a relative path without its channel label, and a sort key for that channel."""
    lower_name = name.lower()
    if match := AIR_CHANNEL.search(lower_name):
        channel = 1 - int(match[1])
    elif number_matches := list(CHANNEL_NUMBER.finditer(lower_name)):
        match = number_matches[-1]
        channel = int(match[1])
    elif match := EAR_CHANNEL.search(lower_name):
        channel = 0 if match[1].startswith("l") else 1
    else:
        return name, 0
    return f"{lower_name[: match.start(1)]}*{lower_name[match.end(1) :]}", channel


def _count_channels(path: Path) -> int:
    if path.suffix.lower() == MAT_SUFFIX:
        return _read_mat_file(path)[0].shape[1]
    with AudioReader(path) as reader:
        return reader.channel_count


def _read_source(source: ResponseSource) -> tuple[Signal, int]:
    """Return the samples, shape (samples, channels), and the sample rate in Hz."""
    if source.sofa_index is not None:
        return _read_sofa_response(source.paths[0], *source.sofa_index)
    signals, rates = zip(*map(_read_file, source.paths), strict=True)
    if len(set(rates)) > 1:
        raise InputError(
            f"the channel files like {source.paths[0]} have the sample rates {sorted(set(rates))} "
            "Hz; expected one rate"
        )
    length = max(map(len, signals))
    padded = [np.pad(signal, ((0, length - len(signal)), (0, 0))) for signal in signals]
    return np.hstack(padded), rates[0]


def _read_file(path: Path) -> tuple[Signal, int]:
    if path.suffix.lower() == MAT_SUFFIX:
        return _read_mat_file(path)
    with AudioReader(path) as reader:
        reader.require_defined_channel_order()
        fs = as_rate(reader.fs)
        return reader.read(0, MAX_READ_S * fs, np.float64), fs


def _read_mat_file(path: Path) -> tuple[Signal, int]:
    """Return the only long array of a MAT-file, shape (samples, channels), and its rate in Hz."""
    variables = _load_mat_variables(path)
    rates = {
        float(value.item())
        for name, value in variables.items()
        if value.size == 1 and _get_field_name(name) in MAT_RATE_NAMES
    }
    if len(rates) != 1:
        raise InputError(
            f"{path} has {len(rates)} sample rates; expected one, in a variable or field named fs"
        )
    fs = as_rate(rates.pop())
    long_names = [
        name
        for name, value in variables.items()
        if max(value.shape, default=0) >= MIN_MAT_RESPONSE_LENGTH
    ]
    names = [name for name in long_names if MAT_RESPONSE_NAME.fullmatch(_get_field_name(name))]
    names = names or long_names
    if len(names) != 1:
        raise InputError(
            f"{path} has {len(names)} arrays that could be the response {sorted(names)}; expected "
            "one, or one named rir"
        )
    samples = np.atleast_2d(variables[names[0]].squeeze())
    if samples.ndim > 2:
        raise InputError(
            f"{path}: {names[0]} has the shape {samples.shape}; expected samples and channels "
            "only. Save each position in its own file"
        )
    if samples.shape[0] < samples.shape[1]:
        samples = samples.T
    return as_signal(samples[: MAX_READ_S * fs].astype(float), str(path)), fs


def _get_field_name(variable_path: str) -> str:
    return normalize_name(variable_path.rpartition("/")[2])


def _load_mat_variables(path: Path) -> dict[str, np.ndarray]:
    """Return the real-valued variables and struct fields of a MAT-file, by their paths."""
    import h5py
    from scipy.io import matlab

    try:
        if h5py.is_hdf5(path):  # Version 7.3
            with h5py.File(path, "r") as file:
                return dict(_iterate_real_arrays(file))
        return dict(_iterate_real_arrays(matlab.loadmat(path, simplify_cells=True)))
    except (OSError, ValueError, TypeError, IndexError, zlib.error, matlab.MatReadError) as error:
        raise InputError(f"{path} can't be read as a MAT-file ({error}); save it again") from None


def _iterate_real_arrays(
    struct: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in struct.items():
        if isinstance(value, Mapping):
            yield from _iterate_real_arrays(value, f"{prefix}{name}/")
            continue
        # Version 7.3 stores text as integers.
        is_text = getattr(value, "attrs", {}).get("MATLAB_class") == b"char"
        array = np.asarray(value)
        if array.dtype.kind in "fiu" and not is_text:
            yield prefix + name, array


@contextmanager
def _open_sofa_file(path: Path) -> Iterator[h5py.File]:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            yield file
    except InputError:
        raise
    except (OSError, KeyError, ValueError, IndexError) as error:
        raise InputError(f"{path} is not a SOFA file of impulse responses ({error})") from None


def _list_sofa_responses(path: Path) -> list[ResponseSource]:
    """Return a source for each combination of a measurement and an emitter."""
    with _open_sofa_file(path) as file:
        nodes = [file[name] for name in ("ReceiverPosition", "EmitterPosition") if name in file]
        descriptions = [_get_attribute(node, "Type") for node in nodes]
        descriptions.append(_get_attribute(file, "SOFAConventions"))
        if re.search("harmonic|ambisonic", " ".join(descriptions)):
            raise InputError(
                f"{path} holds spherical harmonics, not the signals of microphones; use the "
                "array's raw responses"
            )
        shape = file["Data.IR"].shape
        if len(shape) not in (3, 4):
            raise ValueError(f"Data.IR has the shape {shape}")
        emitter_count = min(shape[2:]) if len(shape) == 4 else 1
        angles_deg = _compute_off_axis_angles(file)
        return [
            ResponseSource(
                (path,),
                sofa_index=(measurement, emitter),
                off_axis_deg=_get_angle(angles_deg, measurement, emitter),
            )
            for measurement, emitter in np.ndindex(shape[0], emitter_count)
        ]


def _get_angle(angles_deg: np.ndarray, measurement: int, emitter: int) -> float | None:
    angle_deg = angles_deg[measurement % angles_deg.shape[0], emitter % angles_deg.shape[1]]
    return None if np.isnan(angle_deg) else float(angle_deg)


def _compute_off_axis_angles(file: h5py.File) -> np.ndarray:
    """Return the angles in degrees from the listener's view to the emitters, NaN if unknown.

    The shape is (measurements or 1, emitters or 1).
    """
    view = _read_coordinates(file, "ListenerView", default=(1, 0, 0))[:, None]
    source_view = _read_coordinates(file, "SourceView", default=(1, 0, 0))[:, None]
    source = _read_coordinates(file, "SourcePosition") - _read_coordinates(file, "ListenerPosition")
    # EmitterPosition is (emitters, 3, measurements or 1), in the source's coordinates.
    emitters = _read_coordinates(file, "EmitterPosition")
    emitters = np.atleast_3d(emitters).transpose(2, 0, 1)
    rotation = np.exp(1j * np.arctan2(source_view[..., 1], source_view[..., 0]))
    horizontal = (emitters[..., 0] + 1j * emitters[..., 1]) * rotation
    offsets = np.stack(np.broadcast_arrays(horizontal.real, horizontal.imag, emitters[..., 2]), -1)
    directions = source[:, None] + offsets
    with np.errstate(invalid="ignore", divide="ignore"):
        norms = np.linalg.norm(directions, axis=-1) * np.linalg.norm(view, axis=-1)
        cosines = np.sum(directions * view, axis=-1) / norms
    return np.degrees(np.arccos(cosines.clip(-1, 1))).round(3)


def _read_coordinates(
    file: h5py.File, name: str, default: tuple[float, float, float] = (0, 0, 0)
) -> np.ndarray:
    """Return a SOFA variable in Cartesian coordinates, which are its axis 1."""
    if name not in file:
        return np.array([default], float)
    values = np.atleast_2d(np.asarray(file[name], float))
    if _get_attribute(file[name], "Type") != "spherical":
        return values
    directions = compute_unit_vectors(np.radians(values[:, 0]), np.radians(values[:, 1]))
    return np.moveaxis(values[:, 2] * directions, 0, 1)


def _get_attribute(node: h5py.HLObject, name: str) -> str:
    value = node.attrs.get(name, "")
    return (value.decode() if isinstance(value, bytes) else str(value)).strip().lower()


def _read_sofa_response(path: Path, measurement: int, emitter: int) -> tuple[Signal, int]:
    """Return one RIR with its relative delays applied, and the sample rate in Hz."""
    with _open_sofa_file(path) as file:
        rates = np.ravel(file["Data.SamplingRate"])
        fs = as_rate(float(rates[measurement % len(rates)]))
        data = file["Data.IR"]
        sample_range = slice(MAX_READ_S * fs)
        if data.ndim == 3:
            rir = data[measurement, :, sample_range]
        elif data.shape[2] > data.shape[3]:  # FIR-E has the emitters last.
            rir = data[measurement, :, sample_range, emitter]
        else:  # FIRE, of MultiSpeakerBRIR, has the samples last.
            rir = data[measurement, :, emitter, sample_range]
        all_delays = np.atleast_3d(file.get("Data.Delay", 0))
        delays = all_delays[measurement % len(all_delays), :, emitter % all_delays.shape[2]]
        delays = np.broadcast_to(delays - delays.min(), len(rir))
    delays = np.clip(np.round(delays), 0, fs).astype(int)
    delayed_channels = [
        np.pad(channel, (delay, delays.max() - delay))
        for channel, delay in zip(rir, delays, strict=True)
    ]
    return as_signal(np.array(delayed_channels, float).T, str(path)), fs
