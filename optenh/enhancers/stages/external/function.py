"""The backend that calls a user's Python function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optenh._internal import user_functions
from optenh.audio import Signal
from optenh.enhancers.parameters import Params
from optenh.enhancers.stages.external.adapter import Runner
from optenh.errors import InputError, SetupError


@dataclass(frozen=True)
class FunctionBackend:
    """Calls `function(signal, fs, **arguments)`, with `mics` too if it has that parameter.

    Attributes:
        name: The stage's name, for error messages.
        function: A callable, `file.py:function` or `module:function`.
        argument_names: The keyword arguments that it must accept.
    """

    name: str
    function: str | Callable[..., Any]
    argument_names: Sequence[str]

    def create_runner(self, mics: np.ndarray | None) -> Runner:
        """Import the function and check its signature. Raises SetupError if either fails."""
        function = (
            user_functions.load_function(self.function)
            if isinstance(self.function, str)
            else self.function
        )
        if isinstance(function, type) and hasattr(function, "process"):
            raise SetupError(f"{self.name} is a class; write it as {{class: {self.function}}}")
        signature = user_functions.get_signature(function)
        mics_argument = {"mics": mics} if "mics" in signature.parameters else {}
        try:
            signature.bind(None, None, **mics_argument, **dict.fromkeys(self.argument_names))
        except TypeError as error:
            raise SetupError(
                f"{self.name} must take (signal, fs), then the parameters under search: {error}"
            ) from None

        def call_function(signal: Signal, fs: int, arguments: Params) -> tuple[ArrayLike, int]:
            with user_functions.convert_exceptions(self.name):
                output = function(signal.copy(), fs, **mics_argument, **arguments)
            if output is None or isinstance(output, tuple):
                received = "None" if output is None else "a tuple"
                raise InputError(f"{self.name} must return an array of samples, not {received}")
            return output, fs

        return call_function
