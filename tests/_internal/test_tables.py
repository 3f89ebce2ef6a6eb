import openpyxl
import pytest

from optenh import InputError
from optenh._internal.tables import read_tables


def score_header(row):
    return row.count("value")


def read_table(directory, content):
    path = directory / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tables(path, score_header)[0]


def read_values(directory, values, other_cell):
    rows = "".join(f"{value};{other_cell}\n" for value in values)
    return read_table(directory, f"value;other\n{rows}").parse_column(0).tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("label", ["Зал", "会议室", "Ã©", "Sé"])
def test_utf8_is_decoded_exactly(tmp_path, encoding, label):
    table = read_table(tmp_path, f"value,room\n−5,{label}\n".encode(encoding))
    assert table.column_names == ["value", "room"]
    assert table.parse_column(0).tolist() == [-5]
    assert table.cells[1].tolist() == [label]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("cp1252", "line 3: the encoding"), ("utf-16", "line 1: the encoding")],
)
def test_other_encoding_is_rejected_with_remedy(tmp_path, encoding, message):
    with pytest.raises(InputError, match=f"{message} is not UTF-8; save it as UTF-8"):
        read_table(tmp_path, "value,room\n1,a\n2,Büro\n".encode(encoding))


def test_utf16_without_byte_order_mark_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not UTF-8 text; save it as UTF-8"):
        read_table(tmp_path, "value,room\n1,a\n".encode("utf-16-le"))


@pytest.mark.parametrize(
    ("values", "other_cell", "expected"),
    [
        (["1,250", "3,5"], "a", [1.25, 3.5]),
        (["1,250", "0,125"], "2.5", [1.25, 0.125]),
        (["1,250", "2"], "3,5", [1.25, 2]),
        (["1,250", "980"], "3.5", [1250, 980]),
        (["1.250", "980"], "3,5", [1250, 980]),
        (["1,250", "1,250,000"], "a", [1250, 1_250_000]),
        (["1,250", "2,000.5", "0.5"], "a", [1250, 2000.5, 0.5]),
        (["1.250", "2.000,5"], "a", [1250, 2000.5]),
        (["1.250", "980"], "a", [1.25, 980]),
        (["1\xa0250", "12'000,5", "７２"], "a", [1250, 12_000.5, 72]),
        (["1,2500", "−3,125"], "a", [1.25, -3.125]),
    ],
)
def test_column_or_file_determines_separator(tmp_path, values, other_cell, expected):
    assert read_values(tmp_path, values, other_cell) == expected


@pytest.mark.parametrize(
    ("values", "other_cell"),
    [
        (["980", "1,250"], "a"),
        (["980", "1,250"], "4"),
        (["3.5", "1,250"], "a"),
        (["", "1.250"], "3,5"),
    ],
)
def test_ambiguous_number_is_rejected(tmp_path, values, other_cell):
    with pytest.raises(InputError, match=r"line 3: '1.250' .* is ambiguous; write 1250 if"):
        read_values(tmp_path, values, other_cell)


@pytest.mark.parametrize("row", ["Total:,7", "Mean,3.5"])
def test_final_summary_row_is_skipped(tmp_path, row):
    table = read_table(tmp_path, f"file,value\na.wav,3\nb.wav,4\n{row}\n\n")
    assert table.parse_column(1).tolist() == [3, 4]


def test_numeric_workbook_cell_is_never_ambiguous(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["value"], [3.125], ["2,5"], [4]):
        workbook.active.append(row)
    workbook.save(tmp_path / "table.xlsx")
    table = read_tables(tmp_path / "table.xlsx", score_header)[0]
    assert table.parse_column(0).tolist() == [3.125, 2.5, 4]
