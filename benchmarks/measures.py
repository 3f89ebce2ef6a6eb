"""CPU time of the measures through `optenh.score`, beside other implementations (peers).

It needs all extras, and `pip install --no-deps pyclarity==0.9.0 pysepm-evo fast_bss_eval`. Both
implementations get the same aligned pairs once, and both times include the work on the reference.
"""

from common import (
    FS,
    format_number,
    load_reference_implementation,
    load_test_utterances,
    measure_cpu_ms_per_second,
    print_row,
)

# isort: split
import argparse
import logging
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import NamedTuple

import fast_bss_eval
import numpy as np
import pystoi
import scipy.signal
from clarity.evaluator.haspi import haspi_v2_be
from clarity.evaluator.hasqi import hasqi_v2_better_ear
from clarity.evaluator.mbstoi import mbstoi
from clarity.utils.audiogram import Audiogram, Listener

import optenh

FAST_MEASURES = (
    *("si_sdr", "srmr_norm", "srmr", "stoi", "estoi", "fwsegsnr"),
    *("cepstral_distance", "llr", "csii", "ncm", "pesq"),
)
MEASURES_WITHOUT_REFERENCE = ("srmr_norm", "srmr", "distill_mos", "dnsmos")
HEARING_MEASURES = ("mbstoi", "haspi", "hasqi")
SLOW_MEASURES = ("visqol", "distill_mos", "dnsmos", "wer")
# The number of timed clips, which keeps each measure and its peer to a few seconds.
CLIP_COUNTS = (
    dict.fromkeys(FAST_MEASURES, 8)
    | dict.fromkeys(HEARING_MEASURES, 1)
    | dict.fromkeys(SLOW_MEASURES, 2)
)
HEARING_CLIP_SAMPLES = 3 * FS
WARM_UP_SAMPLES = 2 * FS
NOISE_RATIO = 0.3
LEVEL_DB_SPL = 65  # The level of a signal with an RMS of 1.
AUDIOGRAM = {
    "frequencies": [250, 500, 1000, 2000, 3000, 4000, 6000, 8000],
    "left": [25, 30, 40, 50, 55, 60, 65, 70],
    "right": [15, 15, 25, 35, 45, 55, 55, 60],
}
SCORE_OPTIONS = {name: {"audiogram": AUDIOGRAM} for name in HEARING_MEASURES} | {
    "wer": {"transcript": "any words"}  # Without one, the reference would be transcribed too.
}


class Peer(NamedTuple):
    """Another implementation of a measure. `compute_score` takes reference, signal and rate."""

    label: str
    compute_score: Callable[[np.ndarray, np.ndarray, int], object]


def import_pysepm() -> ModuleType:
    """Import pysepm with current scipy, and cache the 6 s filter design of each NCM call."""
    scipy.signal.kaiser = scipy.signal.windows.kaiser
    sys.modules["srmrpy"] = ModuleType("srmrpy")
    sys.modules["srmrpy"].srmr = None
    import pysepm_evo
    from pysepm_evo import util

    cached_firls = cache(util.firls)
    util.firls = lambda order, bands, gains: cached_firls(order, tuple(bands), tuple(gains))
    return pysepm_evo


def load_peers() -> dict[str, Peer]:
    """Return the peers by the measure's name. In the functions, x is the reference."""
    pysepm = import_pysepm()
    srmr = load_reference_implementation("srmr").srmr
    frequencies_hz = np.array(AUDIOGRAM["frequencies"])
    listener = Listener(
        *(Audiogram(np.array(AUDIOGRAM[ear]), frequencies_hz) for ear in ("left", "right"))
    )
    return {
        "si_sdr": Peer(
            "fast_bss_eval", lambda x, y, fs: fast_bss_eval.numpy.si_sdr(x[None], y[None])
        ),
        "srmr_norm": Peer("plain numpy", lambda x, y, fs: srmr(y, fs, norm=True, max_cf=40)),
        "srmr": Peer("plain numpy", lambda x, y, fs: srmr(y, fs)),
        "stoi": Peer("pystoi", pystoi.stoi),
        "estoi": Peer("pystoi", lambda x, y, fs: pystoi.stoi(x, y, fs, extended=True)),
        "fwsegsnr": Peer("pysepm", pysepm.fwSNRseg),
        "cepstral_distance": Peer("pysepm", pysepm.cepstrum_distance),
        "llr": Peer("pysepm", pysepm.llr),
        "csii": Peer("pysepm", pysepm.csii),
        "ncm": Peer("pysepm", pysepm.ncm),
        "mbstoi": Peer("pyclarity", lambda x, y, fs: mbstoi(*x.T, *y.T, fs)),
        "haspi": Peer(
            "pyclarity", lambda x, y, fs: haspi_v2_be(*x.T, *y.T, fs, listener, LEVEL_DB_SPL)
        ),
        "hasqi": Peer(
            "pyclarity",
            lambda x, y, fs: hasqi_v2_better_ear(*x.T, *y.T, fs, listener, LEVEL_DB_SPL),
        ),
    }


def create_pair(utterance: np.ndarray, *, is_binaural: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return a reference and a noisy signal, each of shape (samples,) or (samples, 2)."""
    rng = np.random.default_rng(0)
    reference = utterance + 1e-5 * rng.standard_normal(len(utterance))  # Avoids digital silence.
    if is_binaural:
        reference = np.column_stack([reference, 0.8 * np.roll(reference, 4)])
        reference /= reference.std()
    noise = NOISE_RATIO * reference.std() * rng.standard_normal(reference.shape)
    return reference, reference + noise


def print_cpu_times(name: str, peer: Peer | None, utterances: list[np.ndarray]) -> None:
    """Print the row of one measure. The first of `utterances` is for the warm-up."""
    pairs = [create_pair(each, is_binaural=name in HEARING_MEASURES) for each in utterances]
    durations_s = [len(utterance) / FS for utterance in utterances]

    def score_pair(index: int) -> None:
        reference, signal = pairs[index]
        if name in MEASURES_WITHOUT_REFERENCE:
            reference = None
        optenh.score(signal, FS, reference, name, align=False, **SCORE_OPTIONS.get(name, {}))

    optenh_ms = measure_cpu_ms_per_second(score_pair, durations_s)
    peer_cells = ["", ""]
    if peer:
        peer_ms = measure_cpu_ms_per_second(
            lambda index: peer.compute_score(*pairs[index], FS), durations_s
        )
        peer_cells = [peer.label, format_number(peer_ms / optenh_ms)]
    print_row(f"`{name}`", f"{format_number(optenh_ms)} ms", *peer_cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measures", nargs="+", choices=CLIP_COUNTS, default=list(CLIP_COUNTS))
    parser.add_argument("--clips", type=int, help="The number of timed clips for every measure.")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # pyclarity warns on every call.
    peers = load_peers()
    first_utterance, *utterances = load_test_utterances()[::2]
    print_row("measure", "CPU time for a second of audio", "peer", "times faster")
    for name in arguments.measures:
        clips = utterances[: arguments.clips or CLIP_COUNTS[name]]
        if name in HEARING_MEASURES:
            clips = [clip[:HEARING_CLIP_SAMPLES] for clip in clips]
        print_cpu_times(name, peers.get(name), [first_utterance[:WARM_UP_SAMPLES], *clips])


if __name__ == "__main__":
    main()
