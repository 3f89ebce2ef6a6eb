"""Measures that call a user-defined Python function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optenh._internal import user_functions
from optenh.audio import Signal
from optenh.errors import InputError, SetupError
from optenh.measures.base import Metadata, Scorer, create_missing_reference_error


@dataclass(frozen=True, kw_only=True)
class UserFunction:
    """A function called as `function(signal, fs, **options)`.

    It also gets `reference=` and `metadata=` if it has parameters with those names.

    Attributes:
        name: The measure's name, for error messages.
        source: The callable, `file.py:function` or `module:function`.
        options: Additional keyword arguments.
    """

    name: str
    source: str | Callable[..., float]
    options: Mapping[str, Any]

    def load_function(self) -> Callable[..., float]:
        """Return the callable, or raise SetupError if it fails to load or to accept `options`."""
        source = self.source
        function = user_functions.load_function(source) if isinstance(source, str) else source
        signature = user_functions.get_signature(function)
        reference_argument = {"reference": None} if "reference" in signature.parameters else {}
        metadata_argument = {"metadata": None} if "metadata" in signature.parameters else {}
        try:
            signature.bind(None, None, **reference_argument, **metadata_argument | {**self.options})
        except TypeError as error:
            raise SetupError(
                f"{self.name} must take (signal, fs), then reference and metadata if it needs "
                f"them, then its options: {error}"
            ) from None
        return function

    def list_files(self) -> list[Path]:
        """Return the function's source file and the sibling modules that it imports."""
        return user_functions.list_source_files(self.source)

    def create_scorer(self, reference: Signal | None, fs: int, metadata: Metadata) -> Scorer:
        """Return a scorer that converts exceptions to InputError; see `Measure.prepare`."""
        function = self.load_function()
        parameters = user_functions.get_signature(function).parameters
        parameter = parameters.get("reference")
        if parameter is None:
            reference = None
        elif reference is None and parameter.default is parameter.empty:
            raise create_missing_reference_error(self.name)

        def compute_score(signal: Signal) -> float:
            # Pass copies: the function may modify arrays that other measures also read.
            arguments: dict[str, Any] = {} if reference is None else {"reference": reference.copy()}
            if "metadata" in parameters:
                arguments["metadata"] = dict(metadata)
            try:
                return float(function(signal.copy(), fs, **arguments | {**self.options}))
            except Exception as error:
                raise InputError(f"{self.name} raised {type(error).__name__}: {error}") from error

        return compute_score
