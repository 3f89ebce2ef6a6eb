"""The same synthetic votes, saved in different ways."""

import openpyxl
import pytest
from pandas.testing import assert_frame_equal

import optenh
from tests.ratings.synthetic import VOTES, validate_votes

VOTES_CSV = VOTES.to_csv(index=False)
WIDE_VOTES = VOTES.pivot(
    index=["utterance", "system", "pesq", "llr"], columns="listener", values="rating"
)
FILE_VARIANTS = {
    "semicolons and decimal commas": VOTES.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": VOTES.to_csv(index=False, decimal=","),
    "tabs": VOTES.to_csv(index=False, sep="\t"),
    "Windows": VOTES.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"),
    "title and blank rows": "\ufeffMy test, 2026\n\n" + VOTES_CSV.replace("\n", "\n,,\n"),
    "upper case": VOTES.rename(columns=str.upper).to_csv(index=False).replace("u1,", "U1,", 3),
    "shuffled with index": VOTES.sample(frac=1, random_state=0).to_csv(),
    "wide": WIDE_VOTES.reset_index(),
}
WIDE_VOTES_WITH_NAMES = WIDE_VOTES.set_axis(["Ann", "Bo", "Cy", "Di"], axis=1).reset_index()


@pytest.fixture(scope="module")
def expected_table(tmp_path_factory):
    return validate_votes(tmp_path_factory.mktemp("ratings"), VOTES).table


@pytest.fixture
def two_sheet_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["A title sheet"])
    for name in ("May", "June"):
        sheet = workbook.create_sheet(name)
        for row in [["Results"], [], list(VOTES), *VOTES.to_numpy().tolist()]:
            sheet.append(row)
    path = tmp_path / "votes.xlsx"
    workbook.save(path)
    return path


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_yields_same_table(variant, expected_table, tmp_path):
    validation = validate_votes(tmp_path, FILE_VARIANTS[variant])

    assert "Sé 0" in set(validation.scores.system)
    assert_frame_equal(validation.table, expected_table)


def test_workbook_with_two_ratings_sheets_is_rejected(two_sheet_workbook):
    with pytest.raises(optenh.InputError, match="'May', 'June'; choose one with --sheet"):
        optenh.validate(two_sheet_workbook)


def test_sheet_option_selects_sheet_case_insensitively(two_sheet_workbook, expected_table):
    assert_frame_equal(optenh.validate(two_sheet_workbook, sheet="june").table, expected_table)


def test_merged_cells_label_all_their_rows(expected_table, tmp_path):
    path = tmp_path / "votes.xlsx"
    WIDE_VOTES.to_excel(path, merge_cells=True)

    assert_frame_equal(optenh.validate(path).table, expected_table)


def test_ambiguous_layout_error_suggests_wide_option(tmp_path):
    with pytest.raises(optenh.InputError, match="--wide listeners"):
        validate_votes(tmp_path, WIDE_VOTES_WITH_NAMES)


@pytest.mark.parametrize(
    ("listener_names", "wide"),
    [(["Ann", "Bo", "Min", "Max"], "listeners"), (["L0", "L1", "L2", "L3"], None)],
)
def test_summary_columns_are_neither_listeners_nor_scores(listener_names, wide, tmp_path):
    ratings = WIDE_VOTES.set_axis(listener_names, axis=1)
    summaries = {
        "Mittelwert": ratings.mean(axis=1).round(1),
        "Streuung": ratings.std(axis=1),
        "Median": ratings.median(axis=1),
        "MAX.": ratings.max(axis=1),
        "No.": range(len(ratings)),
    }
    votes = ratings.assign(**summaries).reset_index()

    items = validate_votes(tmp_path, votes, wide=wide).analyses[0].ratings.items

    assert list(items.votes) == [4] * len(ratings)
    assert list(items.rating) == pytest.approx(list(ratings.mean(axis=1)))
    assert list(items.filter(like="score:")) == ["score:pesq", "score:llr"]


def test_wide_option_resolves_ambiguous_layout(expected_table, tmp_path):
    table = validate_votes(tmp_path, WIDE_VOTES_WITH_NAMES, wide="listeners").table

    assert_frame_equal(table, expected_table)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("u1,s,L1,good,1,1", "line 242: .*'good'"),
        ("u1,s,L1,999,1,1", "line 242: 999"),
        ("u1,s,L1,5,5,1,1", "line 242: .*cells"),
    ],
)
def test_invalid_row_error_names_line(row, message, tmp_path):
    with pytest.raises(optenh.InputError, match=message):
        validate_votes(tmp_path, VOTES_CSV + row)
