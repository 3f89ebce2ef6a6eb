import pytest

from optenh._internal.filesystem import atomic_write, lock_directory, write_csv
from optenh.errors import InputError


def test_atomic_write_keeps_existing_file_and_removes_temporary_file_on_error(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")

    with pytest.raises(OSError), atomic_write(path) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError

    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_write_csv_escapes_formulas_but_not_negative_numbers(tmp_path):
    path = tmp_path / "table.csv"

    write_csv(path, ["@a", "b"], [{"@a": "=1+1", "b": -1.5}])

    assert path.read_text() == "'@a,b\n'=1+1,-1.5\n"


def test_write_csv_writes_missing_values_and_nan_as_empty_cells(tmp_path):
    path = tmp_path / "table.csv"

    write_csv(path, ["a", "b"], [{"b": float("nan")}])

    assert path.read_text() == "a,b\n,\n"


def test_lock_directory_rejects_second_lock_until_first_is_released(tmp_path):
    with (
        lock_directory(tmp_path, "first lock"),
        pytest.raises(InputError, match="second lock"),
        lock_directory(tmp_path, "second lock"),
    ):
        pass

    with lock_directory(tmp_path, "third lock"):
        pass
