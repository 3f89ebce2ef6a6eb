from pytest import approx

from tests.ratings.synthetic import validate_votes


def test_measures_named_after_standards_are_not_listener_columns(tmp_path):
    rows = [f"{index}.wav,{1 + index / 2},{2 + index / 4},{4 - index / 4}" for index in range(8)]

    table = validate_votes(tmp_path, "\n".join(["file,mos,P.862,P.863", *rows])).table

    assert table.pearson.to_dict() == approx({"P.862": 1, "P.863": -1})
