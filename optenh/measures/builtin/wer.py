"""Word error rate of a speech recogniser: Whisper or wav2vec 2.0, through transformers."""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from optenh.audio import Signal
from optenh.errors import InputError, require_extra
from optenh.measures.base import Direction, Measure, Metadata, Scorer
from optenh.measures.pooling import WeightedScore
from optenh.neural.recognizer_files import check_model, list_model_files, locate_model

if TYPE_CHECKING:
    from optenh.neural.recognizers import Recognizer

DEFAULT_MODEL = "openai/whisper-base"
REQUIRED_MODULES = ("huggingface_hub", "jiwer", "torch", "transformers")
MODEL_RATE_HZ = 16_000
MAX_SEGMENT_LENGTH = 30 * MODEL_RATE_HZ  # Whisper's input.
MIN_SEGMENT_LENGTH = 10 * MODEL_RATE_HZ  # Whisper invents words for a short remainder.
PAUSE_LENGTH = MODEL_RATE_HZ // 5
# Whisper depends on the level, so audio whose peak is outside this range is scaled to the target.
PEAK_RANGE = (0.01, 1.0)
TARGET_PEAK = 0.5


def create_scorer(
    reference: Signal | None, fs: int, metadata: Metadata, *, model: str, language: str | None
) -> Scorer:
    """Return a function from a signal, shape (samples,), to its word error rate.

    Args:
        reference: Clean speech or None. It decides the language and where long audio is split,
            and it is transcribed if `metadata` has no `transcript`.
        fs: Sample rate, which is `MODEL_RATE_HZ`.
        metadata: Its `transcript` is the truth.
        model: As for `locate_model`.
        language: A language code, or None to detect it.
    """
    transcript = metadata.get("transcript") or ""
    if reference is None and not transcript:
        raise InputError(
            "wer needs a transcript or a clean reference, got neither; pass one, or put the words "
            "in a .txt file with the audio file's name"
        )
    from optenh.neural.recognizers import load_recognizer

    recognizer = load_recognizer(locate_model(model))
    boundaries = None
    if reference is not None:
        boundaries = find_segment_boundaries(reference)
        segments = _split_signal(reference, boundaries)
        language = language or (recognizer.detect_language(segments[0]) if transcript else None)
        if not (language and recognizer.split_into_words(transcript, language)):
            transcript, language = _transcribe_segments(recognizer, segments, language)

    def compute_wer(signal: Signal) -> float:
        segments = _split_signal(signal, boundaries or find_segment_boundaries(signal))
        text, text_language = _transcribe_segments(recognizer, segments, language)
        return compute_word_error_rate(
            recognizer.split_into_words(transcript, text_language),
            recognizer.split_into_words(text, text_language),
        )

    return compute_wer


def compute_word_error_rate(true_words: list[str], recognized_words: list[str]) -> WeightedScore:
    """Return the edit distance over the number of `true_words`, which is also its weight.

    The rate is limited to 1, which is that of recognising nothing. Otherwise one hallucinated
    output, with its hundreds of insertions, would outweigh all other scenes.
    """
    import jiwer

    if not true_words:
        raise InputError(
            "wer is undefined: the transcript, or else the model's transcript of the reference, "
            "has no words; remove this audio, or give it a transcript"
        )
    rate = jiwer.wer(" ".join(true_words), " ".join(recognized_words))
    return WeightedScore(min(rate, 1), weight=len(true_words))


def find_segment_boundaries(signal: Signal) -> list[int]:
    """Return the sample indices, 0 and the length included, that split `signal` at its pauses."""
    boundaries = [0]
    while len(signal) - boundaries[-1] > MAX_SEGMENT_LENGTH:
        start = boundaries[-1] + MIN_SEGMENT_LENGTH
        end = min(boundaries[-1] + MAX_SEGMENT_LENGTH, len(signal) - MIN_SEGMENT_LENGTH)
        cumulative_energy = np.cumsum(np.square(signal[start:end]))
        energies = cumulative_energy[PAUSE_LENGTH:] - cumulative_energy[:-PAUSE_LENGTH]
        # Of equally quiet pauses, the last gives the fewest segments.
        pause_start = len(energies) - 1 - int(energies[::-1].argmin())
        boundaries.append(start + pause_start + PAUSE_LENGTH // 2)
    return [*boundaries, len(signal)]


def _split_signal(signal: Signal, boundaries: list[int]) -> list[Signal]:
    """Return the segments that are not silent, with the signal's peak within `PEAK_RANGE`."""
    peak = np.abs(signal).max()
    if not PEAK_RANGE[0] <= peak <= PEAK_RANGE[1]:
        signal = signal * (TARGET_PEAK / peak)
    return [signal[start:end] for start, end in pairwise(boundaries) if signal[start:end].any()]


def _transcribe_segments(
    recognizer: Recognizer, segments: list[Signal], language: str | None
) -> tuple[str, str]:
    """Return the joined text and its language, which by default is that of the first segment."""
    first_text, language = recognizer.transcribe_signal(segments[0], language)
    other_texts = [recognizer.transcribe_signal(segment, language).text for segment in segments[1:]]
    return " ".join([first_text, *other_texts]), language


def create_wer_measure(
    name: str = "wer", model: str = DEFAULT_MODEL, language: str | None = None
) -> Measure:
    """Return the measure for `model` and `language`, as in `create_scorer`, without any I/O."""

    def check_recognizer() -> None:
        require_extra("wer", name, *REQUIRED_MODULES)
        check_model(locate_model(model), language)

    return Measure(
        name=name,
        label="WER" if name == "wer" else name,
        summary=f"Word error rate of a speech recogniser; downloads {DEFAULT_MODEL} (extra)",
        direction=Direction.LOWER,
        range=(0.0, 1.0),
        margin=0.02,
        needs_reference=None,
        rates=(MODEL_RATE_HZ,),
        uses_metadata=True,
        uses_transcript=True,
        check=check_recognizer,
        files=partial(list_model_files, model),
        prepare=partial(create_scorer, model=model, language=language),
    )


WER = create_wer_measure()
