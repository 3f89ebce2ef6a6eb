"""Locating, downloading and checking the files of a speech recogniser, without PyTorch."""

import json
import logging
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from optenh.errors import SetupError

CONFIG_FILE = "config.json"
GENERATION_CONFIG_FILE = "generation_config.json"
WHISPER_ARCHITECTURE = "WhisperForConditionalGeneration"
CTC_ARCHITECTURE = "Wav2Vec2ForCTC"
ENGLISH = "en"
TEXT_PATTERNS = ("*.json", "*.txt")
WEIGHT_PATTERNS = (  # In order of preference.
    "model.safetensors",
    "model-0*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-0*.bin",
)
# A model has a file that matches one pattern of each group.
REQUIRED_PATTERNS = (
    (CONFIG_FILE,),
    WEIGHT_PATTERNS,
    ("vocab.json", "tokenizer.json"),
    ("preprocessor_config.json", "processor_config.json"),
)

logger = logging.getLogger(__name__)


def locate_model(model: str) -> Path:
    """Return the directory of a model, which is downloaded if it is not in the hub's cache.

    Args:
        model: A name on huggingface.co, or the absolute path of a model's `CONFIG_FILE`.

    Raises:
        SetupError: The model cannot be downloaded, or lacks a file.
    """
    directory = Path(model).parent if Path(model).is_absolute() else _fetch_model(model)
    if missing_name := _find_missing_file(directory):
        raise SetupError(
            f"model: {directory} has no {missing_name}; expected a Whisper or wav2vec 2.0 model "
            "and its processor, as `save_pretrained` writes them"
        )
    return directory


def list_model_files(model: str) -> list[Path]:
    """Return the files of a model in the user's directory, or none for a name on the hub."""
    if not Path(model).is_absolute():
        return []
    directory = Path(model).parent
    names = _select_file_names([path.name for path in directory.glob("*")])
    return [directory / name for name in names]


def check_model(directory: Path, language: str | None) -> None:
    """Raise SetupError unless the model is supported and, if it is Whisper, knows `language`."""
    if not is_whisper(directory):
        return
    language_tokens = _read_json(directory / GENERATION_CONFIG_FILE).get("lang_to_id") or {}
    languages = sorted(token.strip("<|>") for token in language_tokens) or [ENGLISH]
    if language and language not in languages:
        raise SetupError(
            f"language: the model has no language '{language}'; choose from {', '.join(languages)}"
        )


def is_whisper(directory: Path) -> bool:
    """Return true for Whisper and false for wav2vec 2.0. Any other model raises SetupError."""
    architectures = _read_json(directory / CONFIG_FILE).get("architectures") or []
    if not {WHISPER_ARCHITECTURE, CTC_ARCHITECTURE} & set(architectures):
        raise SetupError(
            f"model: {directory} has the architectures {architectures}; expected "
            f"{WHISPER_ARCHITECTURE} or {CTC_ARCHITECTURE}"
        )
    return WHISPER_ARCHITECTURE in architectures


@cache
def _fetch_model(name: str) -> Path:
    """Return the model's directory in the hub's cache. A complete copy needs no network."""
    import huggingface_hub

    config_path = huggingface_hub.try_to_load_from_cache(name, CONFIG_FILE)
    if isinstance(config_path, str) and not _find_missing_file(Path(config_path).parent):
        return Path(config_path).parent
    try:
        return _download_model(name)
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"model: {name} is not a directory, and downloading it from huggingface.co failed "
            f"({cause}). Check the name and the network, or set model to a directory"
        ) from None


def _download_model(name: str) -> Path:
    import huggingface_hub

    files = huggingface_hub.model_info(name, files_metadata=True).siblings or []
    sizes = {file.rfilename: file.size or 0 for file in files if "/" not in file.rfilename}
    file_names = _select_file_names(list(sizes))
    size_mb = sum(sizes[file_name] for file_name in file_names) / 1e6
    logger.warning(
        f"Downloading the speech recogniser {name} ({size_mb:.0f} MB) from huggingface.co to "
        f"{huggingface_hub.constants.HF_HUB_CACHE}. This happens once."
    )
    # The weights come last, so that an interrupted download is never taken for a complete one.
    paths = [huggingface_hub.hf_hub_download(name, file_name) for file_name in file_names]
    return Path(paths[0]).parent


def _select_file_names(names: list[str]) -> list[str]:
    """Return the text files, followed by the weights in one format."""
    weight_groups = (_filter_names(names, (pattern,)) for pattern in WEIGHT_PATTERNS)
    return _filter_names(names, TEXT_PATTERNS) + next(filter(None, weight_groups), [])


def _filter_names(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    return sorted(name for name in names if any(fnmatch(name, pattern) for pattern in patterns))


def _find_missing_file(directory: Path) -> str | None:
    names = [path.name for path in directory.glob("*")]
    return next((group[0] for group in REQUIRED_PATTERNS if not _filter_names(names, group)), None)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise SetupError(f"model: cannot read {path}: {error}") from None
