"""Simulated room impulse responses (RIRs) with a calibrated T60, shape (channels, samples).

Reflections are computed with the image-source method (Allen and Berkley, JASA 1979) in
pyroomacoustics. Amplitudes fall as 1/r, and every RIR is delayed by `FILTER_DELAY_SAMPLES`.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyroomacoustics as pra
from pyroomacoustics.simulation import compute_ism_rir
from scipy import fft, signal

from optenh.audio import SPEED_OF_SOUND, Signal, hrtf
from optenh.audio.bands import convert_db_to_gains, synthesize_with_band_envelopes
from optenh.audio.signals import pad_or_truncate
from optenh.scenes.geometry import RoomGeometry, rotate_points
from optenh.scenes.noise import generate_diffuse_noise

EARLY_REFLECTIONS_S = 0.05  # From the direct sound to the transition to the diffuse tail.
CROSSFADE_S = 0.01
HRIR_DURATION_S = 0.03
HIGH_PASS_HZ = 30  # Corner frequency for binaural RIRs.
DC_BLOCKER_HZ = 10  # All images have the same sign, so their sum has a large DC component.
CALIBRATION_ITERATIONS = 2
CALIBRATION_BAND_HZ = (354, 1414)  # The octaves at 500 Hz and 1 kHz.
FILTER_DELAY_SAMPLES = pra.constants.get("frac_delay_length") // 2


def simulate_direct_path(geometry: RoomGeometry, fs: int) -> Signal:
    """Return the anechoic response from the source to each microphone, at `fs` Hz."""
    return _simulate_images(geometry, fs, absorption=1.0, order=0, duration_s=np.inf)


def simulate_diffuse_tail_rir(
    geometry: RoomGeometry,
    t60: float,
    fs: int,
    rng: np.random.Generator,
    tail_duration_s: float | None = None,
) -> Signal:
    """Return early reflections from image sources, followed by decaying diffuse noise.

    The ray-traced tail of pyroomacoustics is unsuitable: unlike a real room's, it is independent
    between microphones, so a superdirective beamformer amplifies it.

    Args:
        geometry: The room, the source and the microphones.
        t60: Reverberation time in seconds.
        fs: Sample rate in Hz.
        rng: Random number generator for the tail.
        tail_duration_s: By default `t60`.
    """
    distance = np.linalg.norm(geometry.source - geometry.mics.mean(axis=0))
    transition_s = distance / SPEED_OF_SOUND + EARLY_REFLECTIONS_S
    length = int((transition_s + (tail_duration_s or t60)) * fs) + FILTER_DELAY_SAMPLES
    early = _simulate_images(
        geometry,
        fs,
        absorption=_compute_eyring_absorption(geometry.dimensions, t60),
        order=geometry.compute_image_order(transition_s + CROSSFADE_S / 2),
        duration_s=transition_s + CROSSFADE_S,
    )
    early = pad_or_truncate(early, length)

    time_s = (np.arange(length) - FILTER_DELAY_SAMPLES) / fs
    # The RMS that results from the density of images with amplitudes of 1/r, before absorption.
    initial_rms = np.sqrt(4 * np.pi * SPEED_OF_SOUND / (geometry.dimensions.prod() * fs))
    envelope = convert_db_to_gains(20 * np.log10(initial_rms) - 60 / t60 * time_s)
    tail = generate_diffuse_noise("white", length, geometry.mics, fs, rng, geometry.head_size)

    fade_phase = np.pi / 2 * np.clip((time_s - transition_s) / CROSSFADE_S + 0.5, 0, 1)
    # Both factors are sines, because the cosine of π/2 is not exactly zero.
    fade_out, fade_in = np.sin([np.pi / 2 - fade_phase, fade_phase], dtype=np.float32)
    return early * fade_out + tail * (envelope * fade_in)


def simulate_image_source_rir(geometry: RoomGeometry, t60: float, fs: int) -> Signal:
    """Return an RIR of `t60` seconds at `fs` Hz that consists of image sources throughout.

    With Eyring's absorption its decay would be too long, so the absorption is corrected
    iteratively from the measured mid-band T60 of the first microphone, or of both ears.
    """
    absorption = _compute_eyring_absorption(geometry.dimensions, t60)
    order = geometry.compute_image_order(t60)
    length = int(t60 * fs)
    band_pass = signal.butter(4, CALIBRATION_BAND_HZ, "bandpass", fs=fs, output="sos")
    for _ in range(CALIBRATION_ITERATIONS):
        rir = _simulate_images(
            geometry, fs, absorption=absorption, order=order, duration_s=t60, max_mic_count=1
        )
        magnitude = np.linalg.norm(signal.sosfilt(band_pass, rir[:, :length]), axis=0)
        measured_t60 = pra.experimental.measure_rt60(magnitude, fs, decay_db=20)
        absorption = 1 - (1 - absorption) ** (measured_t60 / t60)
    rir = _simulate_images(geometry, fs, absorption=absorption, order=order, duration_s=t60)
    return rir[:, :length]


def apply_band_decays(
    reflections: Signal,
    geometry: RoomGeometry,
    fs: int,
    *,
    t60: float,
    centers_hz: Sequence[float],
    band_t60s: np.ndarray,
    band_gains_db: np.ndarray,
) -> Signal:
    """Give reflections that decay alike at all frequencies a T60 and a gain in each band.

    This is several times faster than frequency-dependent walls in pyroomacoustics, and also
    applies to the diffuse tail and to binaural RIRs.

    Args:
        reflections: An RIR without its direct path, shape (channels, samples).
        geometry: Determines the arrival of the direct sound, where the decay starts.
        fs: Sample rate in Hz.
        t60: Of `reflections`, in seconds.
        centers_hz: Centre frequencies of the bands.
        band_t60s: In seconds, shape (bands,).
        band_gains_db: At the start of the decay, shape (bands,).
    """
    length = reflections.shape[1]
    distance = np.linalg.norm(geometry.mics - geometry.source, axis=1).min()
    time_s = (np.arange(length) - FILTER_DELAY_SAMPLES) / fs - distance / SPEED_OF_SOUND
    decay_time_s = time_s.clip(0).astype(np.float32)
    # Filter without the decay, or the filters' ringing from the early part would mask the tail.
    stationary = reflections * convert_db_to_gains(60 / t60 * decay_time_s)
    levels_db = band_gains_db[:, None] - 60 / band_t60s[:, None] * decay_time_s
    envelopes = convert_db_to_gains(levels_db)
    envelopes[:, time_s < 0] = 0  # The filters have zero phase, but the RIR must be causal.
    fft_size = fft.next_fast_len(length, real=True)
    spectra = fft.rfft(stationary, fft_size)
    return synthesize_with_band_envelopes(spectra, fft_size, fs, centers_hz, envelopes)


def _compute_eyring_absorption(dimensions: np.ndarray, t60: float) -> float:
    """Return the walls' energy absorption coefficient that gives `t60` by Eyring's formula."""
    surface_per_volume = 2 * (1 / dimensions).sum()
    return 1 - np.exp(-24 * np.log(10) / (SPEED_OF_SOUND * surface_per_volume * t60))


def _simulate_images(
    geometry: RoomGeometry,
    fs: int,
    *,
    absorption: float,
    order: int,
    duration_s: float,
    max_mic_count: int | None = None,
) -> Signal:
    """Sum the images up to `order`. Those that arrive after `duration_s` may be omitted."""
    pra.constants.set("num_threads", 1)  # Its rounding errors depend on the number of threads.
    materials = pra.Material(absorption)
    room = pra.ShoeBox(geometry.dimensions, fs=fs, materials=materials, max_order=order)
    room.add_source(geometry.source)
    room.add_microphone_array(geometry.mics[:max_mic_count].T)
    room.image_source_model()
    (source,) = room.sources
    if geometry.head_size:
        return _render_binaural_rir(geometry, source, fs, duration_s)
    # `Room.compute_rir` would spend most of its time on a high-pass filter for each channel.
    channels = [
        compute_ism_rir(
            src=source,
            mic=mic,
            mic_dir=None,
            src_directions=None,
            is_visible=is_visible,
            fdl=pra.constants.get("frac_delay_length"),
            c=SPEED_OF_SOUND,
            fs=fs,
            octave_bands=room.octave_bands,
        )
        for mic, is_visible in zip(room.mic_array.R.T, room.visibility[0], strict=True)
    ]
    length = max(len(channel) for channel in channels)
    rirs = np.array([pad_or_truncate(channel, length) for channel in channels])
    if order == 0:
        return rirs
    return signal.sosfiltfilt(_design_dc_blocker(fs), rirs).astype(np.float32)


@cache
def _design_dc_blocker(fs: int) -> np.ndarray:
    return signal.butter(2, DC_BLOCKER_HZ, "highpass", fs=fs, output="sos")


def _render_binaural_rir(
    geometry: RoomGeometry, source: pra.SoundSource, fs: int, duration_s: float
) -> Signal:
    """Filter each image with the HRTF of its direction, and sum them.

    Arrival times are rounded to a sample. Both ears share that error, so interaural time
    differences are exact.
    """
    offsets = source.images.T - geometry.mics.mean(axis=0)
    distances = np.linalg.norm(offsets, axis=1)
    is_included = distances < SPEED_OF_SOUND * duration_s
    offsets = offsets[is_included]
    distances = distances[is_included]
    amplitudes = source.damping[0, is_included] / distances
    delays = FILTER_DELAY_SAMPLES + np.rint(distances / SPEED_OF_SOUND * fs).astype(int)

    # One impulse train for each HRTF direction that occurs.
    directions = rotate_points(offsets, -geometry.rotation_rad).T
    direction_indices, train_indices = np.unique(
        hrtf.find_nearest_directions(directions), return_inverse=True
    )
    hrir_length = round(HRIR_DURATION_S * fs)
    length = delays.max() + hrir_length
    fft_size = fft.next_fast_len(length + hrir_length, real=True)
    impulse_trains = np.zeros((len(direction_indices), fft_size), np.float32)
    np.add.at(impulse_trains, (train_indices, delays), amplitudes)

    frequencies_hz = fft.rfftfreq(fft_size, 1 / fs)
    hrtfs = hrtf.get_transfer_functions(frequencies_hz, direction_indices, geometry.head_size)
    spectra = np.matvec(hrtfs, fft.rfft(impulse_trains.T, axis=0)).T
    high_passed = spectra * frequencies_hz / (frequencies_hz - 1j * HIGH_PASS_HZ)
    return fft.irfft(high_passed, fft_size)[:, :length]
