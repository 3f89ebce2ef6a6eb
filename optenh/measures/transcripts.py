"""Checking that a measure of word errors has a truth, and stating where that comes from."""

from collections.abc import Iterable, Sequence

from optenh.errors import InputError
from optenh.measures.base import Measure, Metadata


def get_truth_source(metadata: Metadata) -> str:
    """Return what word errors are counted against: `transcript`, or the transcribed `reference`."""
    return "transcript" if metadata.get("transcript") else "reference"


def check_transcripts(
    measures: Iterable[Measure], transcripts: Sequence[object], *, has_references: bool
) -> list[str]:
    """Return a sentence for each measure whose truth is, in part, a recogniser's own transcript.

    Args:
        measures: The measures to compute. Only those with `uses_transcript` matter.
        transcripts: The transcript of each scene or file; None or empty if it has none.
        has_references: Whether the scenes or files have clean references.

    Raises:
        InputError: A measure needs the spoken words, and has no transcript and no reference.
    """
    missing_count = sum(not transcript for transcript in transcripts)
    if not missing_count:
        return []
    count_text = f"{missing_count} of {len(transcripts)} utterances"
    names = [measure.name for measure in measures if measure.uses_transcript]
    if names and not has_references:
        raise InputError(
            f"{names[0]} needs a transcript or a clean reference, and {count_text} have neither; "
            "add a column transcript, or a .txt file with each audio file's name, or references. "
            "A study cannot use the transcript of a recording that it truncates"
        )
    return [
        f"For {name}, {count_text} have no transcript or are excerpts, so their truth is the "
        "model's transcript of the clean reference."
        for name in names
    ]
