"""User-defined functions and classes, referenced as `file.py:name` or `module:name`."""

import annotationlib
import ast
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import BeforeValidator

from optenh.config.base import LocatedString, get_base_directory, resolve_path
from optenh.errors import InputError, SetupError

MAX_NAME_CHARACTERS = 40

# By path and source code, so that an edited file is executed again.
_loaded_modules: dict[tuple[str, bytes], ModuleType] = {}
_class_module_paths: set[str] = set()  # The files that `load_class` has loaded.


def resolve_reference(reference: object, kind: str) -> object:
    """Validate a reference, and make its file path absolute. `kind` is for the error message."""
    if callable(reference):
        return reference
    module_path, _, function_name = str(reference).rpartition(":")
    if not (module_path and all(part.isidentifier() for part in function_name.split("."))):
        raise ValueError(f"expected file.py:{kind} or module:{kind}, got '{reference}'")
    if module_path.endswith(".py"):
        located_path = LocatedString.from_source(module_path, "", get_base_directory(reference))
        module_path = str(resolve_path(located_path))
    return f"{module_path}:{function_name}"


# The type of a configuration field that holds a function or a reference to one.
FunctionReference = Annotated[
    str | Callable[..., Any] | None,
    BeforeValidator(lambda reference: resolve_reference(reference, "function")),
]


def get_function_name(function: object) -> str:
    """Return the unqualified name of a function or reference, to name a measure or a stage."""
    qualified_name = getattr(function, "__name__", None) or str(function).rpartition(":")[2]
    return re.sub(r"\W", "", qualified_name.rpartition(".")[2])[:MAX_NAME_CHARACTERS]


def get_import_path(function: object) -> str:
    """Return the reference with which another process, or a later run, can load `function`.

    Raises:
        ValueError: If `function` is a lambda or a local function, or is defined in `__main__`.
    """
    module = sys.modules.get(getattr(function, "__module__", ""))
    module_file = getattr(module, "__file__", None)
    qualified_name = getattr(function, "__qualname__", "<unnamed>")
    is_top_level = "<" not in qualified_name  # Excludes "<lambda>" and "<locals>".
    if not (module and module_file and is_top_level) or module.__name__ == "__main__":
        kind = "class" if isinstance(function, type) else "function"
        raise ValueError(
            f"a study's workers must be able to import the {kind} {qualified_name}; define it "
            f"at the top level of a file other than the script, and give file.py:{kind}"
        )
    module_path = module.__name__ if module.__package__ else module_file
    return f"{module_path}:{qualified_name}"


def list_source_files(reference: object) -> list[Path]:
    """Return the file of a function reference, and the files in its directory that it imports.

    Imports are followed transitively. If `reference` is not a string, the list is empty.

    Raises:
        SetupError: If the file or module does not exist.
    """
    if not isinstance(reference, str):
        return []
    module_path = reference.rpartition(":")[0]
    main_file = _find_module_file(module_path)
    if not main_file.is_file():
        raise SetupError(
            f"can't find {module_path}, for {reference}; check the path, or install the module"
        )
    source_files = [main_file]
    for source_file in source_files:  # A breadth-first search: the loop appends to the list.
        for module_name in _list_imported_modules(source_file):
            sibling = main_file.parent / module_name
            for path in [*sorted(sibling.rglob("*.py")), sibling.with_suffix(".py")]:
                if path.is_file() and path not in source_files:
                    source_files.append(path)
    return source_files


def list_data_files(reference: object) -> list[Path]:
    """Return the files beside the source of `file.py:name` that its string literals name.

    A path may consist of several literals, as in `Path(__file__).parent / "lib" / "libns.so"`.
    """
    if not (isinstance(reference, str) and reference.rpartition(":")[0].endswith(".py")):
        return []
    data_files = []
    for source_file in list_source_files(reference):
        literals = {
            node.value
            for node in _list_syntax_nodes(source_file)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
        }
        data_files += _find_named_files(source_file.parent, literals)
    return data_files


def _find_named_files(base_directory: Path, names: set[str]) -> list[Path]:
    """Return the files that `names` reach from `base_directory`. Only the first may go upwards."""
    relative_paths = [path for path in map(Path, sorted(names)) if not path.is_absolute()]
    files = []
    directories = [base_directory]
    visited_directories = {base_directory.resolve()}
    for directory in directories:  # A breadth-first search: the loop appends to the list.
        for relative_path in relative_paths:
            if os.pardir in relative_path.parts and directory != base_directory:
                continue
            path = Path(os.path.normpath(directory / relative_path))
            if path.is_file():
                files.append(path)
            elif path.is_dir() and path.resolve() not in visited_directories:
                visited_directories.add(path.resolve())
                directories.append(path)
    return files


def _find_module_file(module_path: str) -> Path:
    """Return the file of a module name or file path. The result may not exist."""
    if module_path.endswith(".py"):
        return Path(module_path)
    try:
        spec = find_spec(module_path)
    except ImportError, ValueError:
        spec = None
    return Path(spec.origin if spec and spec.origin else module_path)


def _list_syntax_nodes(path: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(path.read_bytes())))
    except SyntaxError, ValueError:  # `load_function` reports the error.
        return []


def _list_imported_modules(path: Path) -> list[str]:
    """Return the top-level names of the modules that a source file imports."""
    nodes = _list_syntax_nodes(path)
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return [name.partition(".")[0] for name in names]


def load_function(reference: str) -> Callable[..., Any]:
    """Import and return the function that `file.py:function` or `module:function` refers to.

    Raises:
        SetupError: If the import fails, or the object is missing or not callable.
    """
    module_path, _, qualified_name = reference.rpartition(":")
    try:
        if module_path.endswith(".py"):
            module = _load_module(module_path)
        else:
            module = import_module(module_path)
        function: Any = reduce(getattr, qualified_name.split("."), module)
    except (Exception, SystemExit) as error:
        raise SetupError(f"can't load {reference}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise SetupError(f"{reference} is not a function; its type is {type(function).__name__}")
    return function


def load_class(reference: str) -> Callable[..., Any]:
    """Like `load_function`, but `reload_modules` then skips the file, since instances are kept."""
    _class_module_paths.add(reference.rpartition(":")[0])
    return load_function(reference)


def reload_modules() -> None:
    """Execute each loaded `file.py` again, which resets its global state for `load_function`.

    A file that can't be executed twice in one process keeps its module.
    """
    for path, source_code in list(_loaded_modules):
        if path not in _class_module_paths:
            with suppress(Exception, SystemExit):
                _loaded_modules[path, source_code] = _execute_module(path, source_code)


def clear_module_cache() -> None:
    """Make `load_function` execute each `file.py` again, as it would in a new process."""
    _loaded_modules.clear()
    _class_module_paths.clear()


def _load_module(path: str) -> ModuleType:
    key = (path, Path(path).read_bytes())
    if key not in _loaded_modules:
        _loaded_modules[key] = _execute_module(*key)
    return _loaded_modules[key]


def _execute_module(path: str, source_code: bytes) -> ModuleType:
    module = ModuleType(f"optenh_user_{Path(path).stem}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    directory = str(Path(path).parent)
    if directory not in sys.path:
        sys.path.append(directory)  # Lets the file import its sibling modules.
    exec(compile(source_code, path, "exec"), module.__dict__)
    return module


@contextmanager
def convert_exceptions(name: str) -> Iterator[None]:
    """Convert an exception from the user's code `name` to an InputError with its file and line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(
            f"{name} raised {type(error).__name__}: {error} "
            f"({Path(frame.filename).name}, line {frame.lineno})"
        ) from error


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature with unevaluated annotations, which may use TYPE_CHECKING imports."""
    return inspect.signature(function, annotation_format=annotationlib.Format.STRING)
