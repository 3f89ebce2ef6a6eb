"""Content digests of files and of optenh's source code, for cache keys and version checks."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
DIGEST_LENGTH_CHARACTERS = 32


def compute_file_digest(paths: Iterable[Path]) -> str:
    """Return a hexadecimal digest of the files' content and order, independent of their names."""
    combined_hash = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            combined_hash.update(hashlib.file_digest(file, "sha256").digest())
    return combined_hash.hexdigest()[:DIGEST_LENGTH_CHARACTERS]


@cache
def get_code_fingerprint(*packages: str) -> str:
    """Return a digest of optenh's Python source files, computed once for each process.

    Args:
        *packages: Subpackages of optenh, such as "measures", in any order. Their subpackages are
            included. The default is all of optenh.

    Raises:
        ValueError: If a package does not exist. A rename must not disable cache invalidation.
    """
    directories = [PACKAGE_DIRECTORY.joinpath(*package.split(".")) for package in packages]
    paths: set[Path] = set()
    for directory in directories or [PACKAGE_DIRECTORY]:
        if not directory.is_dir():
            raise ValueError(f"{directory} is not a package of optenh")
        paths.update(directory.rglob("*.py"))
    return compute_file_digest(sorted(paths))
