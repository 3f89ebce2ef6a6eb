"""The validation split, which holds out entire talkers, rooms, utterances, listeners, systems."""

import numpy as np
import pandas

from optenh.errors import InputError
from optenh.predictors.dataset import GROUP_COLUMNS
from optenh.scenes.base import Split
from optenh.scenes.grouping import split_groups

MIN_GROUPS_FOR_FIRST_SPLIT = 2
MIN_GROUPS_FOR_FURTHER_SPLIT = 3
MIN_EXAMPLES_PER_SPLIT = 2


def select_validation_rows(examples: pandas.DataFrame, fraction: float, seed: int) -> pandas.Series:
    """Select, for each of the `GROUP_COLUMNS`, all rows of some randomly chosen groups.

    A column is skipped if the earlier columns already hold out enough of its groups. For example,
    each simulated room has one talker, so holding out talkers also holds out rooms.

    Args:
        examples: A row for each example. An empty string is an unknown group.
        fraction: The fraction of each column's groups to hold out; at least one group is.
        seed: Seeds the choice of groups.

    Returns:
        A boolean mask of the validation rows.
    """
    rng = np.random.default_rng(seed)
    is_held_out = pandas.Series(False, examples.index)
    for column in GROUP_COLUMNS:
        is_known = examples[column] != ""
        group_labels = examples[column][is_known]
        group_sizes = dict.fromkeys(group_labels, 1)
        test_groups = split_groups(group_sizes, rng, fraction)[Split.TEST]
        min_group_count = (
            MIN_GROUPS_FOR_FURTHER_SPLIT if is_held_out.any() else MIN_GROUPS_FOR_FIRST_SPLIT
        )
        if len(group_sizes) < min_group_count:
            continue
        held_out_group_fraction = is_held_out[is_known].groupby(group_labels).all().mean()
        if held_out_group_fraction < fraction / 2:
            is_held_out |= examples[column].isin(test_groups)
    validation_count = is_held_out.sum()
    training_count = len(examples) - validation_count
    if min(training_count, validation_count) < MIN_EXAMPLES_PER_SPLIT:
        raise InputError(
            f"held_out: the split has {training_count} training and {validation_count} validation "
            f"examples; expected at least {MIN_EXAMPLES_PER_SPLIT} of each. Add talkers or "
            "utterances"
        )
    return is_held_out
