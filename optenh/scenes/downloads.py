"""Public corpora, which are downloaded into the user's cache directory when a study names them."""

import logging
import os
import shutil
import tarfile
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import platformdirs
from filelock import FileLock

from optenh.errors import InputError
from optenh.scenes.config import DEMAND, LIBRISPEECH

CACHE_VARIABLE = "OPTENH_CORPORA"
CHUNK_BYTES = 2**16
TIMEOUT_S = 60  # For connecting, and between two chunks.

logger = logging.getLogger(__name__)


class Archive(NamedTuple):
    """A .tar.gz or .zip file on a server, and its SHA-256 digest."""

    url: str
    sha256: str

    @property
    def file_name(self) -> str:
        """The last component of the URL."""
        return PurePosixPath(self.url).name


LIBRISPEECH_URL = "https://www.openslr.org/resources/12"
DEMAND_URL = "https://zenodo.org/record/1227121/files"
CORPORA = {
    LIBRISPEECH: (
        Archive(
            f"{LIBRISPEECH_URL}/dev-clean.tar.gz",
            "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
        ),
        Archive(
            f"{LIBRISPEECH_URL}/test-clean.tar.gz",
            "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
        ),
    ),
    DEMAND: (
        Archive(
            f"{DEMAND_URL}/DKITCHEN_16k.zip",
            "9d68e46d2709847c59580770e2f8aa160607ebff7475788174aa1080332cc845",
        ),
        Archive(
            f"{DEMAND_URL}/OOFFICE_16k.zip",
            "7570c952f621990d0d71b8398107d9a78066254f883a5569abec9c233ffda358",
        ),
        Archive(
            f"{DEMAND_URL}/STRAFFIC_16k.zip",
            "2df9b444afb3b789df92d96cb6f58a50653cdbbbe7e7e74fcd9de2af6385fbea",
        ),
    ),
}


def fetch_corpus(name: str) -> Path:
    """Return the directory of a corpus in `CORPORA`, after downloading it if it is not cached.

    The directory is created by an atomic rename, so it is either complete or absent. Archives
    that passed their checksum are kept until then, so that a retry skips them.

    Raises:
        InputError: The download, the checksum or the extraction failed.
    """
    directory = get_corpora_directory() / name
    if directory.is_dir():
        return directory
    staging_directory = directory.with_name(f".{name}.partial")
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_name(f".{name}.lock")):
            if not directory.is_dir():  # Another process may have finished in the meantime.
                logger.warning(f"Downloading {name} to {directory}. This happens once.")
                _install_corpus(CORPORA[name], staging_directory, directory)
    except OSError as error:
        raise InputError(
            f"can't store {name} in {directory.parent} ({error.strerror or error}); free some disk "
            f"space, or set {CACHE_VARIABLE} to another directory"
        ) from None
    return directory


def get_corpora_directory() -> Path:
    """Return the directory that caches the corpora."""
    if directory := os.environ.get(CACHE_VARIABLE):
        return Path(directory).expanduser().absolute()
    return platformdirs.user_cache_path("optenh") / "corpora"


def _install_corpus(archives: Sequence[Archive], staging_directory: Path, directory: Path) -> None:
    paths = [_download_archive(archive, staging_directory) for archive in archives]
    extraction_directory = staging_directory / "extracted"
    shutil.rmtree(extraction_directory, ignore_errors=True)  # A killed process leaves it behind.
    try:
        for path in paths:
            _extract_archive(path, extraction_directory)
        extraction_directory.rename(directory)
    finally:
        shutil.rmtree(extraction_directory, ignore_errors=True)
    shutil.rmtree(staging_directory, ignore_errors=True)


def _download_archive(archive: Archive, directory: Path) -> Path:
    import pooch
    import requests

    remedy = "run the command again, or give the path of a directory of audio files instead"
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        path = pooch.retrieve(
            archive.url,
            known_hash=f"sha256:{archive.sha256}",
            fname=archive.file_name,
            path=directory,
            downloader=pooch.HTTPDownloader(
                progressbar=True, chunk_size=CHUNK_BYTES, timeout=TIMEOUT_S
            ),
        )
    except requests.RequestException as error:
        raise InputError(
            f"can't download {archive.url} ({error}); check the network connection and {remedy}"
        ) from None
    except ValueError:
        raise InputError(
            f"the download of {archive.url} does not have the SHA-256 checksum {archive.sha256}, "
            f"and was deleted; {remedy}"
        ) from None
    return Path(path)


def _extract_archive(path: Path, directory: Path) -> None:
    """Extract an archive. Neither library writes outside `directory`."""
    try:
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as zip_file:
                zip_file.extractall(directory)
        else:
            with tarfile.open(path) as tar_file:
                tar_file.extractall(directory, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise InputError(
            f"can't extract {path} ({error}); give the path of a directory of audio files instead"
        ) from None
