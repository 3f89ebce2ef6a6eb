"""Post-screening of listeners (ITU-R BS.1534-3, MUSHRA) and the mean rating of each file."""

from dataclasses import dataclass

import numpy as np
import pandas
from scipy.special import stdtrit

from optenh.ratings.columns import INTELLIGIBILITY
from optenh.ratings.config import RatingsConfig
from optenh.ratings.votes import (
    ANCHOR_PATTERN,
    HIDDEN_REFERENCE_PATTERN,
    MID_ANCHOR_PATTERN,
    VALUE_COLUMNS,
    match_labels,
)

# Votes that agree in these columns rate the same item.
ITEM_COLUMNS = ["condition", "utterance", "system", "file", "reference", "audiogram"]
MAX_CATEGORY_RATING = 10  # A quality test with higher ratings is taken to be MUSHRA.
SCREENING_THRESHOLD = 90
MAX_VIOLATION_FRACTION = 0.15
# An item does not count if more of the listeners rate its mid anchor above the threshold.
MAX_HIGH_ANCHOR_FRACTION = 0.25
MEAN_DECIMALS = 12  # Rounding makes mathematically equal means exact ties.
CONFIDENCE_QUANTILE = 0.975


@dataclass(frozen=True, kw_only=True)
class AggregatedRatings:
    """The mean ratings of one listening test on one scale.

    Attributes:
        test: The name of the listening test.
        scale: The name of the rating scale.
        items: One row for each rated file, with the `ITEM_COLUMNS`, the score columns, `rating`,
            `votes`, `std`, `ci` (the half-width of the mean's 95 % interval) and `listener`.
            `std` and `ci` are NaN if unknown. `listener` is empty unless there was exactly one.
        listener_count: The number of named listeners who passed post-screening.
        screened_out: The reason why each rejected listener failed post-screening, by name.
        excluded_item_count: The number of hidden references, anchors and excluded files.
    """

    test: str
    scale: str
    items: pandas.DataFrame
    listener_count: int
    screened_out: dict[str, str]
    excluded_item_count: int

    @property
    def title(self) -> str:
        """The test and the scale, for messages."""
        return f"{self.test}: {self.scale}"


def aggregate_ratings(
    votes: pandas.DataFrame, config: RatingsConfig, *, test: str, scale: str
) -> AggregatedRatings:
    """Screen the listeners, remove references and anchors, and average the votes for each file.

    Args:
        votes: The rows of a votes table that belong to one test and one scale.
        config: Supplies `screen`, `exclude` and `keep_references`.
        test: The name of that test.
        scale: The name of that scale.
    """
    is_reference_file = (votes.file == votes.reference) & (votes.file != "")
    is_hidden_reference = is_reference_file | match_labels(votes.system, HIDDEN_REFERENCE_PATTERN)

    screened_out = {}
    is_mushra = votes.rating.max() > MAX_CATEGORY_RATING and scale != INTELLIGIBILITY
    if config.screen and is_mushra:
        has_listener = votes.listener != ""
        screened_out = post_screen_listeners(
            reference_votes=votes[is_hidden_reference & has_listener],
            mid_anchor_votes=votes[match_labels(votes.system, MID_ANCHOR_PATTERN) & has_listener],
        )

    is_excluded = votes.system.str.casefold().isin([name.casefold() for name in config.exclude])
    if not config.keep_references:
        is_excluded |= is_hidden_reference | match_labels(votes.system, ANCHOR_PATTERN)
    included_votes = votes[~is_excluded & ~votes.listener.isin(list(screened_out))]
    return AggregatedRatings(
        test=test,
        scale=scale,
        items=_compute_item_means(included_votes),
        listener_count=len(set(included_votes.listener.unique()) - {""}),
        screened_out=screened_out,
        excluded_item_count=len(votes[is_excluded].drop_duplicates(ITEM_COLUMNS)),
    )


def post_screen_listeners(
    reference_votes: pandas.DataFrame, mid_anchor_votes: pandas.DataFrame
) -> dict[str, str]:
    """Return the reason for rejecting each listener who fails MUSHRA post-screening, by name.

    Args:
        reference_votes: The named listeners' votes for the hidden references.
        mid_anchor_votes: Their votes for the 7 kHz low-pass anchors.
    """
    is_anchor_high = mid_anchor_votes.rating > SCREENING_THRESHOLD
    item_keys = [mid_anchor_votes[column] for column in ITEM_COLUMNS]
    is_exempt = is_anchor_high.groupby(item_keys).transform("mean") > MAX_HIGH_ANCHOR_FRACTION
    anchor_failures = _find_failing_listeners(
        mid_anchor_votes.listener,
        is_violation=is_anchor_high & ~is_exempt,
        description=f"the 7 kHz anchor above {SCREENING_THRESHOLD}",
    )
    reference_failures = _find_failing_listeners(
        reference_votes.listener,
        is_violation=reference_votes.rating < SCREENING_THRESHOLD,
        description=f"the hidden reference below {SCREENING_THRESHOLD}",
    )
    return dict(sorted((anchor_failures | reference_failures).items()))


def _find_failing_listeners(
    listeners: pandas.Series, is_violation: pandas.Series, description: str
) -> dict[str, str]:
    return {
        listener: f"rated {description} on {violations.sum()} of {len(violations)} items"
        for listener, violations in is_violation.groupby(listeners)
        if violations.mean() > MAX_VIOLATION_FRACTION
    }


def _compute_item_means(votes: pandas.DataFrame) -> pandas.DataFrame:
    """Pool the rows of each item, which are single votes or means of several."""
    if (votes.listener != "").all():
        votes = _average_repeated_votes(votes)
    item_keys = [votes[column] for column in ITEM_COLUMNS]
    vote_counts = votes.votes.clip(lower=1).fillna(1)
    totals = pandas.DataFrame({"votes": vote_counts, "total": vote_counts * votes.rating})
    totals_by_item = totals.groupby(item_keys, sort=False)

    items = totals_by_item.sum()
    items["rating"] = (items.pop("total") / items.votes).round(MEAN_DECIMALS)

    # An item's sum of squares is that between its rows plus that within them.
    item_means = totals_by_item.total.transform("sum") / totals_by_item.votes.transform("sum")
    squares_between = vote_counts * (votes.rating - item_means) ** 2
    squares_within = ((vote_counts - 1) * votes["std"] ** 2).where(vote_counts > 1, 0)
    squares_by_item = (squares_between + squares_within).groupby(item_keys, sort=False)
    variance = squares_by_item.sum(skipna=False) / (items.votes - 1)
    items["std"] = np.sqrt(variance.where(items.votes > 1))
    t_quantile = stdtrit(items.votes - 1, CONFIDENCE_QUANTILE)
    items["ci"] = t_quantile * items["std"] / np.sqrt(items.votes)

    listeners_by_item = votes.listener.groupby(item_keys, sort=False)
    items["listener"] = listeners_by_item.first().where(listeners_by_item.nunique() == 1, "")

    scores = votes.drop(columns=["test", "scale", "listener", *VALUE_COLUMNS])
    return items.join(scores.groupby(ITEM_COLUMNS, sort=False).mean()).reset_index()


def _average_repeated_votes(votes: pandas.DataFrame) -> pandas.DataFrame:
    """Return one vote for each listener and item, even if the item was presented repeatedly."""
    keys = [*ITEM_COLUMNS, "listener"]
    mean_ratings = votes.groupby(keys, sort=False).rating.transform("mean")
    return votes.assign(rating=mean_ratings).drop_duplicates(keys)
