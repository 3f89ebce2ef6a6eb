import sys
from importlib import import_module

from optenh._internal.deferred_imports import defer_import


def test_deferred_module_is_imported_at_first_use_of_its_attribute(tmp_path, monkeypatch):
    (tmp_path / "slow_dependency.py").write_text("TEXT = 'a'\ndef double(value): return 2 * value")
    (tmp_path / "slow_library.py").write_text("from slow_dependency import TEXT, double")
    monkeypatch.syspath_prepend(tmp_path)

    with defer_import("slow_dependency"):
        library = import_module("slow_library")

    assert "slow_dependency" not in sys.modules
    assert (library.double(value=2), library.TEXT.upper()) == (4, "A")
    assert import_module("slow_dependency").TEXT == "a"
