import pandas

from optenh.predictors.splits import select_validation_rows


def test_validation_split_holds_out_one_group_of_each_crossed_column():
    columns = ["utterance", "listener", "system"]
    index = pandas.MultiIndex.from_product([list("abcdefg")] * 3, names=columns)
    examples = index.to_frame(index=False).assign(talker="", room="")

    training_rows = examples[~select_validation_rows(examples, fraction=0.15, seed=0)]

    # 15 % of 7 groups rounds to 1, which leaves 6 in each column.
    assert len(training_rows) == 6**3
    assert list(training_rows[columns].nunique()) == [6, 6, 6]
