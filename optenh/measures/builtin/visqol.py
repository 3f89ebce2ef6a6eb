"""ViSQOL v3 (Chinen et al., QoMEX 2020) in speech mode, from the optional visqol-python package."""

from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from optenh.audio import Signal
from optenh.errors import InputError, require_extra
from optenh.measures.base import Direction, Measure, Scorer

if TYPE_CHECKING:
    from visqol import VisqolApi


def create_scorer(reference: Signal, fs: int) -> Scorer:
    """Return a function from a signal, shape (samples,), to its ViSQOL score as MOS-LQO.

    Args:
        reference: Clean speech, shape (samples,).
        fs: Sample rate in Hz.
    """
    api = _load_api()

    def compute_visqol(signal: Signal) -> float:
        try:
            with np.errstate(all="ignore"):
                return api.measure_from_arrays(reference, signal, sample_rate=fs).moslqo
        except IndexError:  # The package's only indication that it found no patch to compare.
            raise InputError(
                f"ViSQOL detects too little speech in the {len(reference) / fs:.2f} s reference; "
                "use a reference with more active speech"
            ) from None

    return compute_visqol


@cache
def _load_api() -> VisqolApi:
    import visqol

    api = visqol.VisqolApi()
    # By default, the package selects its MOS mapping by which other packages are installed.
    api.create(mode="speech", use_lattice_model=False)
    return api


VISQOL = Measure(
    name="visqol",
    label="ViSQOL",
    summary="Perceived quality, from the similarity of spectrograms (extra)",
    direction=Direction.HIGHER,
    range=(1.0, 5.0),
    margin=0.1,
    needs_reference=True,
    min_seconds=0.6,
    rates=(16_000,),
    narrow_band="pesq_nb",
    check=partial(require_extra, "visqol", "visqol", "visqol"),
    prepare=create_scorer,
)
