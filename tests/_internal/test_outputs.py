import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from optenh import InputError
from optenh._internal import outputs
from optenh._internal.input_files import iterate_input_files
from optenh._internal.outputs import MANIFEST_FILE, OutputPlan, Purpose


def create_plan(*paths, purpose=Purpose.SCORES, inputs=(), overwrite=False):
    return OutputPlan(purpose, paths, inputs=inputs, overwrite=overwrite)


def write_output(path, text="output", **options):
    with create_plan(path, **options).stage_file(path) as staged_path:
        staged_path.write_text(text)


@pytest.fixture
def path(tmp_path):
    """An earlier output."""
    write_output(tmp_path / "out" / "a.csv", "first")
    return tmp_path / "out" / "a.csv"


def test_unedited_output_is_replaced_and_no_temporary_file_remains(path):
    write_output(path, "second")

    assert path.read_text() == "second"
    assert {child.name for child in path.parent.iterdir()} == {"a.csv", MANIFEST_FILE}


@pytest.mark.parametrize("relocate", [shutil.copytree, shutil.move])
def test_output_is_recognised_in_copied_or_moved_directory(path, tmp_path, relocate):
    relocate(path.parent, tmp_path / "elsewhere")

    write_output(tmp_path / "elsewhere" / "a.csv")


def test_edit_of_same_length_needs_overwrite(path):
    path.write_text("First")

    with pytest.raises(InputError, match=r"a\.csv was modified.*--overwrite"):
        create_plan(path)
    write_output(path, overwrite=True)
    write_output(path)


def test_output_of_other_purpose_is_kept(path):
    with pytest.raises(InputError, match="did not write it as a submission"):
        create_plan(path, purpose=Purpose.SUBMISSION)


@pytest.mark.parametrize("create_link", [Path.symlink_to, Path.hardlink_to])
def test_input_is_kept_through_link_even_with_overwrite(path, tmp_path, create_link):
    link_path = tmp_path / "link.csv"
    create_link(link_path, path)

    for output_path, input_path in [(path, link_path), (link_path, path)]:
        with pytest.raises(InputError, match="overwrite the input"):
            create_plan(output_path, inputs=[input_path], overwrite=True)


def test_input_is_kept_through_directory_that_does_not_exist_yet(path):
    with pytest.raises(InputError, match="overwrite the input"):
        create_plan(path.parent / "new" / ".." / "a.csv", inputs=[path], overwrite=True)


def test_unusable_paths_are_rejected_when_planning(path):
    with pytest.raises(InputError, match="not a regular file"):
        create_plan(path.parent, overwrite=True)
    with pytest.raises(InputError, match="not a directory"):
        create_plan(path / "deep" / "b.csv")


def test_dangling_link_is_kept(tmp_path):
    (tmp_path / "a.csv").symlink_to("unmounted/a.csv")

    with pytest.raises(InputError, match="exists"):
        create_plan(tmp_path / "a.csv")


def test_edit_during_work_is_kept(path):
    plan = create_plan(path)
    path.write_text("edited meanwhile")

    with pytest.raises(InputError, match="modified"), plan.stage_file(path) as staged_path:
        staged_path.write_text("second")
    assert path.read_text() == "edited meanwhile"


@pytest.mark.parametrize("is_renamed", [False, True])
def test_output_is_recognised_after_interruption_at_rename(path, monkeypatch, is_renamed):
    def interrupt_move(source_path, destination_path):
        if is_renamed:
            source_path.replace(destination_path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "move_file", interrupt_move)
        with pytest.raises(KeyboardInterrupt):
            write_output(path, "second")

    assert path.read_text() == ("second" if is_renamed else "first")
    write_output(path)


def test_incomplete_manifest_line_hides_no_other_record(path):
    with path.with_name(MANIFEST_FILE).open("ab") as file:
        file.write(b'\n["\xff.cs')
    write_output(path.with_name("b.csv"))

    create_plan(path, path.with_name("b.csv"))


def test_concurrent_writers_lose_no_record(tmp_path):
    paths = [tmp_path / f"{index % 20}.csv" for index in range(60)]

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write_output, paths, map(str, range(len(paths)))))

    create_plan(*paths)


def test_manifest_is_read_once_for_all_files(tmp_path, monkeypatch):
    paths = [tmp_path / f"{index}.csv" for index in range(5)]
    for path in paths:
        write_output(path)
    load_manifest = outputs.OutputHistory._load_manifest
    directories = []

    def record_load(history, directory):
        directories.append(directory)
        load_manifest(history, directory)

    monkeypatch.setattr(outputs.OutputHistory, "_load_manifest", record_load)
    plan = create_plan(*paths)
    for path in paths:
        with plan.stage_file(path) as staged_path:
            staged_path.write_text("second")

    assert directories == [tmp_path]


def test_input_files_include_nested_yaml_and_exclude_outputs_in_directories(path, tmp_path):
    (tmp_path / "all.yaml").write_text("[stoi, out/one.yaml, all.yaml]")
    (tmp_path / "out/one.yaml").write_text("function: measure.py:score")
    (tmp_path / "out/measure.py").touch()

    named_files = set(iterate_input_files([None, {"measures": tmp_path / "all.yaml"}]))
    directory_files = set(iterate_input_files(path.parent))

    assert {file.name for file in named_files} == {"all.yaml", "one.yaml", "measure.py"}
    assert {file.name for file in directory_files} == {"one.yaml", "measure.py", MANIFEST_FILE}
