"""The exception types that optenh raises, and shared error messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class InputError(ValueError):
    """An argument, file or configuration value is invalid."""


class SetupError(InputError):
    """A program, package or licence is missing, so every other file or trial would fail too."""


class StudyError(RuntimeError):
    """A study with valid input failed at run time."""


def format_unknown_name(kind: str, name: object, known_names: Iterable[str]) -> str:
    """Return an error message that suggests the closest known name, or else lists them all.

    Args:
        kind: What the name identifies, such as "measure" or "key".
        name: The name that was not recognised.
        known_names: The valid names.
    """
    candidates = list(known_names)
    lowercase_name = str(name).lower()
    close_matches = get_close_matches(lowercase_name, candidates)
    if not close_matches:
        return f"unknown {kind} '{name}'; choose from {', '.join(candidates)}"
    # Transposed letters are the most likely typing error, so an anagram takes precedence.
    anagrams = [match for match in close_matches if sorted(match) == sorted(lowercase_name)]
    suggestion = (anagrams or close_matches)[0]
    return f"unknown {kind} '{name}'; did you mean '{suggestion}'?"


def require_extra(extra: str, feature_name: str, *modules: str) -> None:
    """Raise SetupError, with the installation command, unless all `modules` are installed.

    Args:
        extra: The name of the optional dependency group, as in `optenh[extra]`.
        feature_name: The feature that needs it, for the error message.
        *modules: The top-level modules that the extra provides.
    """
    if not all(find_spec(module) for module in modules):
        raise SetupError(
            f"{feature_name} needs the extra optenh[{extra}]; in optenh's source directory, or "
            f"with the wheel's path instead of the dot, run: pip install '.[{extra}]'"
        )
