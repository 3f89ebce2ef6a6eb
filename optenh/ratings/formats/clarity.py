"""The response files of the Clarity Prediction Challenges CPC1, CPC2 and CPC3."""

import codecs
import re
from pathlib import Path
from typing import NamedTuple

import pandas
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from optenh._internal.tables import MAX_FILE_BYTES
from optenh.errors import InputError
from optenh.hearing.audiogram_io import get_severity_audiogram, read_audiograms
from optenh.ratings.columns import INTELLIGIBILITY
from optenh.ratings.votes import LABEL_COLUMNS, VALUE_COLUMNS

FULL_SCALE_DB_SPL = 100.0  # The level of an RMS of 1 in the challenges' baselines.
CPC3_SIGNAL_PATTERN = re.compile(
    r"(?P<challenge>CEC\d)_(?P<system>.+)_(?P<scene>S\d+)_(?P<listener>L\d+)"
)


class _Response(BaseModel):
    """One entry of a response file. `correctness` is the percentage of words repeated correctly."""

    signal: str
    correctness: float | None = Field(None, ge=0, le=100)
    scene: str = ""
    listener: str = ""
    system: str = ""
    hearing_loss: str = ""


class _SignalLabels(NamedTuple):
    file: str
    reference: str
    utterance: str
    system: str
    listener: str


def is_clarity_file(path: Path) -> bool:
    """Return whether `path` is a response file. No other ratings format uses JSON."""
    return path.suffix.lower() == ".json"


def find_data_directory(path: Path) -> Path:
    """Return `clarity_data`, the parent or a sibling of the directory of the file `path`."""
    grandparent = path.resolve().parent.parent
    sibling = grandparent / "clarity_data"
    return sibling if sibling.is_dir() else grandparent


def read_votes(path: Path, data_directory: Path | None = None) -> pandas.DataFrame:
    """Return the labelled responses as a votes table. The arguments are as in `read_responses`."""
    responses = read_responses(path, data_directory)
    if responses.rating.isna().all():
        raise InputError(
            f"{path} has no listeners' scores; expected responses with the key 'correctness'"
        )
    return responses[responses.rating.notna()].reindex(columns=[*LABEL_COLUMNS, *VALUE_COLUMNS])


def read_responses(path: Path, data_directory: Path | None = None) -> pandas.DataFrame:
    """Read a response file and the audiograms of the `listeners*` files in its directory.

    Args:
        path: A response file under its original name, such as `CPC1.train.json`.
        data_directory: The root of the audio. The default is `find_data_directory(path)`.

    Returns:
        One row for each signal, with the `LABEL_COLUMNS`, `signal` and `rating`. Paths are
        relative to `data_directory`. The rating of an unlabelled signal is NaN.
    """
    responses = _parse_responses(path)
    data_directory = data_directory or find_data_directory(path)
    audiograms = _read_listener_audiograms(path.parent)
    rows = []
    for response in responses:
        if response.scene:
            labels = _get_cpc1_or_cpc2_labels(response, path, data_directory)
        else:
            labels = _get_cpc3_labels(response, path)

        if response.hearing_loss:
            audiogram = get_severity_audiogram(response.hearing_loss).model_dump_json()
        elif audiograms and labels.listener not in audiograms:
            raise InputError(f"{path.parent} has no audiogram for the listener {labels.listener}")
        else:
            audiogram = audiograms.get(labels.listener, "")
        rows.append(
            labels._asdict()
            | {"signal": response.signal, "audiogram": audiogram, "rating": response.correctness}
        )
    table = pandas.DataFrame(rows).astype({"rating": float})
    return table.assign(test="", scale=INTELLIGIBILITY, condition="")


def _parse_responses(path: Path) -> list[_Response]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB; split it")
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        responses = TypeAdapter(list[_Response]).validate_json(content)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        location = "".join(f"{key}: " for key in first_error["loc"])
        raise InputError(
            f"{path}: expected a list of Clarity responses, as in CPC1.train.json "
            f"({location}{first_error['msg']})"
        ) from None
    if not responses:
        raise InputError(f"{path} has no responses")
    return responses


def _read_listener_audiograms(metadata_directory: Path) -> dict[str, str]:
    """Return the JSON-serialised audiograms by listener name."""
    return {
        audiogram.name: audiogram.model_dump_json()
        for path in sorted(metadata_directory.glob("listeners*"))
        if path.suffix in (".json", ".csv")
        for audiogram in read_audiograms(path)
    }


def _get_cpc1_or_cpc2_labels(
    response: _Response, path: Path, data_directory: Path
) -> _SignalLabels:
    """`path` is named `CPC1.<subset>.json` in CPC1 and `CEC<n>.<subset>.<m>.json` in CPC2."""
    challenge, _, subset = path.stem.partition(".")
    if challenge.startswith("CEC"):
        if not (data_directory / "HA_outputs" / subset).is_dir():
            subset = "signals"
        signal_directory = f"{subset}/{challenge}"
        reference_stem = f"{challenge}/{response.scene}_target_ref"
    else:
        signal_directory = subset or "train"
        reference_stem = f"{response.scene}_target_anechoic"
    return _SignalLabels(
        file=f"HA_outputs/{signal_directory}/{response.signal}.wav",
        reference=f"scenes/{reference_stem}.wav",
        utterance=response.scene,
        system=response.system,
        listener=response.listener,
    )


def _get_cpc3_labels(response: _Response, path: Path) -> _SignalLabels:
    """Only the training signals' names encode their labels. The other names are opaque."""
    _, _, subset = path.stem.partition(".")
    subset = subset or "train"
    if match := CPC3_SIGNAL_PATTERN.fullmatch(response.signal):
        scene = f"{match['challenge']}_{match['scene']}"
        system = f"{match['challenge']}_{match['system']}"
        listener = match["listener"]
    else:
        scene = response.signal
        system = ""
        listener = ""
    return _SignalLabels(
        file=f"{subset}/signals/{response.signal}.wav",
        reference=f"{subset}/references/{scene}_ref.wav",
        utterance=scene,
        system=system,
        listener=listener,
    )
