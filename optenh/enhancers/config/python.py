"""The configurations of the user's Python code: a function, an entry point or a class."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from optenh._internal import user_functions
from optenh.config.base import CaseInsensitive, ConfigError, find_key_spelling
from optenh.enhancers.base import Stage
from optenh.enhancers.config.external import ExternalStageConfig, SampleFormat
from optenh.enhancers.parameters import Parameter
from optenh.enhancers.registry import BUILTIN_STAGE_NAMES
from optenh.enhancers.stages.external.adapter import ExternalAdapter, StageOptions
from optenh.enhancers.stages.external.class_adapter import ClassAdapter
from optenh.enhancers.stages.external.class_instance import MAX_LATENCY_S
from optenh.enhancers.stages.external.function import FunctionBackend
from optenh.errors import InputError, format_unknown_name

ENTRY_POINT_GROUP = "optenh.enhancers"
MAX_BLOCK_MS = 10_000
MAX_BLOCK_SIZE = 1_000_000


class PythonStageConfig(ExternalStageConfig):
    """The base of the stages whose code is a Python object. By default, that is a function."""

    @property
    @abstractmethod
    def reference(self) -> str | Callable[..., Any]:
        """The object, `file.py:name` or `module:name`."""

    def build_stage(self, options: StageOptions, parameters: tuple[Parameter, ...]) -> Stage:
        backend = FunctionBackend(self.name, self.reference, list(options.argument_names.values()))
        return self.create_stage(parameters, ExternalAdapter(options, backend).prepare)

    def list_source_files(self) -> list[Path]:
        return user_functions.list_source_files(self.reference)

    def list_data_files(self) -> list[Path]:
        return user_functions.list_data_files(self.reference)

    def load_functions(self) -> None:
        if isinstance(self.reference, str):
            user_functions.load_function(self.reference)

    def get_default_name(self) -> str:
        return user_functions.get_function_name(self.reference)


class FunctionStageConfig(PythonStageConfig):
    """A Python function of a whole signal: `function(signal, fs, **params)` returns the output.

    Attributes:
        format: Internal: It has no effect, but stored studies may have it.
        function: `file.py:function` or `module:function`. In Python, also the function itself.
    """

    KIND_KEY = "function"

    format: SampleFormat = "pcm_16"
    function: user_functions.FunctionReference

    @property
    def reference(self) -> str | Callable[..., Any]:
        assert self.function is not None
        return self.function

    def to_portable(self) -> Self:
        if not callable(self.function):
            return self
        return self.model_copy(update={"function": user_functions.get_import_path(self.function)})


class EntryPointStageConfig(PythonStageConfig):
    """A function that an installed package registers in the entry point group `optenh.enhancers`.

    Attributes:
        format: Internal: It has no effect, but stored studies may have it.
    """

    format: SampleFormat = "pcm_16"
    _import_path: str = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        installed = entry_points(group=ENTRY_POINT_GROUP)
        if self.name not in installed.names:
            known_names = [*BUILTIN_STAGE_NAMES, "mvdr+se", *sorted(installed.names)]
            raise InputError(format_unknown_name("enhancer", self.name, known_names))
        self._import_path = installed[self.name].value

    @property
    def reference(self) -> str:
        return self._import_path


class ClassStageConfig(PythonStageConfig):
    """A Python class that processes blocks, with the methods `reset` and `process`.

    Attributes:
        class_: `file.py:Class` or `module:Class`. In Python, also the class itself.
        block_ms: The duration of a block in milliseconds, rounded to whole samples.
        block_size: The number of samples in a block, at the sample rate of the class. It is an
            alternative to `block_ms`.
        dtype: The type of a block's samples. Floats have a full scale of ±1.
        latency_ms: The delay of the output in milliseconds. By default, it is read from the
            instance's attribute `latency`, in samples, or else measured.
    """

    KIND_KEY = "class"
    can_stream = True

    class_: user_functions.FunctionReference
    block_ms: float = Field(10, gt=0, le=MAX_BLOCK_MS)
    block_size: int | None = Field(None, ge=1, le=MAX_BLOCK_SIZE)
    dtype: Annotated[Literal["float64", "float32", "int16"], CaseInsensitive] = "float64"
    latency_ms: float | None = Field(None, ge=0, le=1000 * MAX_LATENCY_S)

    @classmethod
    def list_keys(cls) -> list[str]:
        return [field.removesuffix("_") for field in cls.model_fields]

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Rename the key `class`, which is a keyword in Python."""
        if not isinstance(value, Mapping):
            return value
        settings = dict(value)
        key = find_key_spelling(settings, "class")
        if key in settings:
            try:
                settings["class_"] = user_functions.resolve_reference(settings.pop(key), "Class")
            except ValueError as error:
                raise ConfigError(str(error), key) from None
        return settings

    @model_validator(mode="after")
    def _check_block_length(self) -> Self:
        if {"block_ms", "block_size"} <= self.model_fields_set:
            raise ConfigError("block_ms is set too; keep one", "block_size")
        return self

    @property
    def reference(self) -> str | Callable[..., Any]:
        assert self.class_ is not None
        return self.class_

    def get_block_size(self, fs: int) -> int:
        """Return the number of samples in a block, if the class runs at `fs` Hz."""
        return self.block_size or max(round(self.block_ms * fs / 1000), 1)

    def build_stage(self, options: StageOptions, parameters: tuple[Parameter, ...]) -> Stage:
        adapter = ClassAdapter(
            options=options,
            reference=self.reference,
            get_block_size=self.get_block_size,
            dtype=self.dtype,
            latency_ms=self.latency_ms,
            default_params={parameter.name: parameter.default for parameter in parameters},
        )
        return self.create_stage(parameters, adapter.prepare, adapter.create_block_processor)

    def to_portable(self) -> Self:
        if not callable(self.class_):
            return self
        return self.model_copy(update={"class_": user_functions.get_import_path(self.class_)})
