"""Speech recognition with Whisper or wav2vec 2.0, by greedy decoding, which is deterministic."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from transformers.models.whisper.english_normalizer import (
    BasicTextNormalizer,
    EnglishTextNormalizer,
)

from optenh.audio import Signal
from optenh.errors import SetupError
from optenh.neural.recognizer_files import ENGLISH, is_whisper

SAMPLE_RATE_HZ = 16_000
# As in the Whisper paper, errors in languages without spaces are counted by character.
UNSPACED_LANGUAGES = frozenset({"ja", "lo", "my", "th", "yue", "zh"})
# Limits that only a repetition loop reaches. Other scripts take several tokens for each letter.
MAX_ENGLISH_TOKENS_PER_S = 8
MAX_OTHER_TOKENS_PER_S = 25
MIN_TOKEN_LIMIT = 16


class Transcription(NamedTuple):
    """The recognised text, and the code of the language in which it was decoded."""

    text: str
    language: str


class Recognizer(ABC):
    """A model and its processor, loaded from `directory`, on a GPU if PyTorch has one."""

    def __init__(self, directory: Path, model_class: Any, processor_class: Any) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._processor = processor_class.from_pretrained(directory)
        model = model_class.from_pretrained(directory, dtype=torch.float32)
        self._model = model.to(self._device).eval()
        spellings = getattr(self._processor.tokenizer, "english_spelling_normalizer", None)
        self._english_normalizer = EnglishTextNormalizer(spellings or {})

    @abstractmethod
    def transcribe_signal(self, signal: Signal, language: str | None) -> Transcription:
        """Recognise up to 30 s at 16 kHz, shape (samples,). A `language` of None is detected."""

    @abstractmethod
    def detect_language(self, signal: Signal) -> str:
        """Return the code of the language that `transcribe_signal` would detect."""

    def split_into_words(self, text: str, language: str) -> list[str]:
        """Return the words of `text` after Whisper's normalisation for `language`."""
        if language == ENGLISH:
            # The normaliser expands contractions only if they have an ASCII apostrophe.
            return self._english_normalizer(text.replace("’", "'")).split()
        words = BasicTextNormalizer()(text).split()
        return list("".join(words)) if language in UNSPACED_LANGUAGES else words

    def _extract_features(self, signal: Signal) -> Any:
        features = self._processor.feature_extractor(
            signal.astype(np.float32), sampling_rate=SAMPLE_RATE_HZ, return_tensors="pt"
        )
        return features.to(self._device)


class CtcRecognizer(Recognizer):
    """wav2vec 2.0 with a CTC head. It has one language, which is taken to be English."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory, transformers.Wav2Vec2ForCTC, transformers.Wav2Vec2Processor)

    @torch.inference_mode()
    def transcribe_signal(self, signal: Signal, language: str | None) -> Transcription:
        logits = self._model(self._extract_features(signal).input_values).logits[0]
        text = self._processor.tokenizer.decode(logits.argmax(dim=-1).tolist())
        return Transcription(text, language or ENGLISH)

    def detect_language(self, signal: Signal) -> str:
        return ENGLISH


class WhisperRecognizer(Recognizer):
    """Whisper without timestamps. The text equals that of `generate` with its greedy defaults.

    Unlike `generate`, it runs the encoder once if it detects the language, and reports that.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__(
            directory, transformers.WhisperForConditionalGeneration, transformers.WhisperProcessor
        )
        self._config = self._model.generation_config
        self._language_ids = {
            token.strip("<|>"): token_id
            for token, token_id in (getattr(self._config, "lang_to_id", None) or {}).items()
        }

    @torch.inference_mode()
    def transcribe_signal(self, signal: Signal, language: str | None) -> Transcription:
        encoding = self._encode_signal(signal)
        language = language or self._classify_language(encoding)
        tokens_per_s = MAX_ENGLISH_TOKENS_PER_S if language == ENGLISH else MAX_OTHER_TOKENS_PER_S
        token_limit = MIN_TOKEN_LIMIT + math.ceil(tokens_per_s * len(signal) / SAMPLE_RATE_HZ)
        tokens = self._decode_greedily(encoding, self._create_prompt(language), token_limit)
        text = self._processor.tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return Transcription(text, language)

    @torch.inference_mode()
    def detect_language(self, signal: Signal) -> str:
        if not self._language_ids:
            return ENGLISH
        return self._classify_language(self._encode_signal(signal))

    def _encode_signal(self, signal: Signal) -> torch.Tensor:
        """Return the encoder's output for `signal` padded to 30 s, shape (1, frames, width)."""
        features = self._extract_features(signal).input_features
        return self._model.model.encoder(features).last_hidden_state

    def _classify_language(self, encoding: torch.Tensor) -> str:
        if not self._language_ids:
            return ENGLISH
        logits, _ = self._predict_next_token(encoding, [self._config.decoder_start_token_id], None)
        languages = list(self._language_ids)
        return languages[int(logits[list(self._language_ids.values())].argmax())]

    def _create_prompt(self, language: str) -> list[int]:
        prompt = [self._config.decoder_start_token_id]
        if self._language_ids:
            prompt += [self._language_ids[language], self._config.task_to_id["transcribe"]]
        return [*prompt, self._config.no_timestamps_token_id]

    def _decode_greedily(
        self, encoding: torch.Tensor, prompt: list[int], token_limit: int
    ) -> list[int]:
        """Return at most `token_limit` tokens that follow `prompt`, without the end token."""
        suppressed_tokens = torch.tensor(self._config.suppress_tokens or [], dtype=torch.long)
        tokens: list[int] = []
        cache = None
        for _ in range(min(token_limit, self._model.config.max_target_positions - len(prompt))):
            logits, cache = self._predict_next_token(encoding, tokens[-1:] or prompt, cache)
            logits[suppressed_tokens] = -math.inf
            if not tokens:
                logits[list(self._config.begin_suppress_tokens or [])] = -math.inf
            token = int(logits.argmax())
            if token == self._processor.tokenizer.eos_token_id:
                break
            tokens.append(token)
        return tokens

    def _predict_next_token(
        self, encoding: torch.Tensor, new_tokens: list[int], cache: Any
    ) -> tuple[torch.Tensor, Any]:
        """Return the logits, shape (vocabulary,), and the decoder's updated key-value cache."""
        output = self._model.model.decoder(
            input_ids=torch.tensor([new_tokens], device=self._device),
            encoder_hidden_states=encoding,
            cache=cache,
            use_cache=True,
        )
        return self._model.proj_out(output.last_hidden_state[0, -1]), output.cache


@lru_cache(maxsize=4)
def load_recognizer(directory: Path) -> Recognizer:
    """Return the recogniser in `directory`. It is loaded once in each process."""
    recognizer_class = WhisperRecognizer if is_whisper(directory) else CtcRecognizer
    try:
        # Loading draws initial weights at random, which would advance the caller's generator.
        with _silence_transformers(), torch.random.fork_rng(devices=[]):
            return recognizer_class(directory)
    except Exception as error:  # The readers of weights and tokenisers have no common error type.
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"model: cannot load {directory}: {cause}; restore its files") from error


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Hide the progress bar and the report that every worker would print while loading."""
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    had_progress_bar = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bar:
            logging.enable_progress_bar()
