import hashlib

import pytest

from optenh._internal import fingerprint
from optenh._internal.fingerprint import compute_file_digest, get_code_fingerprint


@pytest.fixture
def package_directory(tmp_path, monkeypatch):
    """A source tree that replaces optenh's."""
    for relative_path in ("errors.py", "audio/io.py", "measures/builtin/pesq.py"):
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {relative_path}")
    monkeypatch.setattr(fingerprint, "PACKAGE_DIRECTORY", tmp_path)
    get_code_fingerprint.cache_clear()
    yield tmp_path
    get_code_fingerprint.cache_clear()


def test_file_digest_is_truncated_sha256_of_file_hashes(tmp_path):
    # Study directories store these digests, so the definition must not change.
    (tmp_path / "a").write_bytes(b"first")
    (tmp_path / "b").write_bytes(b"second")
    file_hashes = hashlib.sha256(b"first").digest() + hashlib.sha256(b"second").digest()

    digest = compute_file_digest([tmp_path / "a", tmp_path / "b"])

    assert digest == hashlib.sha256(file_hashes).hexdigest()[:32]


@pytest.mark.parametrize(
    ("packages", "modified_file", "is_change_expected"),
    [
        ((), "errors.py", True),
        ((), "measures/builtin/pesq.py", True),
        (("audio", "measures"), "measures/builtin/pesq.py", True),
        (("measures",), "audio/io.py", False),
        (("measures",), "measures/notes.txt", False),
    ],
)
def test_code_fingerprint_depends_only_on_source_files_below_packages(
    package_directory, packages, modified_file, is_change_expected
):
    original_fingerprint = get_code_fingerprint(*packages)

    (package_directory / modified_file).write_text("# modified")
    get_code_fingerprint.cache_clear()

    assert (get_code_fingerprint(*packages) != original_fingerprint) == is_change_expected


def test_code_fingerprint_is_independent_of_package_order():
    assert get_code_fingerprint("audio", "hearing") == get_code_fingerprint("hearing", "audio")


def test_code_fingerprint_rejects_unknown_package():
    with pytest.raises(ValueError, match="no_such_package"):
        get_code_fingerprint("no_such_package")
