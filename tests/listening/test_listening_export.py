import numpy as np

from optenh.results.listening_export import select_discordant_trials


def test_select_discordant_trials_maximizes_disagreement_between_measures():
    # Rows 2 and 4 disagree most, in opposite directions. Row 5 nearly duplicates row 2.
    scores = np.array([[0, 0], [2, 2], [1, -1], [-2, -2], [-1, 1], [0.9, -0.9]])

    selected_rows = select_discordant_trials(scores, preselected_count=1, selection_count=2)

    assert sorted(selected_rows) == [2, 4]
