"""The entry point `run_validation` and its result, the public `Validation`."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas

from optenh.config.base import map_leaves
from optenh.errors import InputError
from optenh.measures import Direction
from optenh.ratings.columns import QUALITY
from optenh.ratings.config import RatingsConfig
from optenh.ratings.votes import SCORE_PREFIX
from optenh.validation.analysis import ScaleAnalysis, analyze_ratings
from optenh.validation.composite import CompositeFit, fit_composite
from optenh.validation.listener_verdict import ListenerVerdict
from optenh.validation.pipeline import load_scored_ratings

MAX_TABLE_COUNT = 200


@dataclass(frozen=True, repr=False, kw_only=True)
class Validation:
    """The agreement between measures and listener ratings.

    The main scale is quality if it was rated, and otherwise the first scale in the ratings.

    Attributes:
        analyses: One for each listening test and scale, starting with the main scale.
        directions: Whether higher or lower is better, by measure name.
        scoring_errors: The reason for missing scores, by audio path.
        listener_verdicts: For ratings from `optenh listen`, tuned against defaults on each scale.
        fit: The fitted composite, if one was requested.
    """

    analyses: list[ScaleAnalysis]
    directions: dict[str, Direction]
    scoring_errors: dict[str, str]
    listener_verdicts: list[ListenerVerdict]
    fit: CompositeFit | None = None

    def __repr__(self) -> str:
        return f"<Validation. {self.recommendation}>"

    @property
    def main_analyses(self) -> list[ScaleAnalysis]:
        """The analysis of each listening test on the main scale."""
        return _select_main_analyses(self.analyses)

    @property
    def table(self) -> pandas.DataFrame:
        """The metrics on the main scale, with one row for each measure.

        Raises:
            InputError: Several listening tests have that scale.
        """
        if len(self.main_analyses) > 1:
            tests = ", ".join(analysis.ratings.test for analysis in self.main_analyses)
            raise InputError(f"the tests {tests} are never pooled; pass test=, or use .tables")
        return self.main_analyses[0].table

    @property
    def tables(self) -> dict[tuple[str, str], pandas.DataFrame]:
        """The metrics of every analysis, by (test, scale)."""
        return {
            (analysis.ratings.test, analysis.ratings.scale): analysis.table
            for analysis in self.analyses
        }

    @property
    def scores(self) -> pandas.DataFrame:
        """One row for each rated file on each scale, with its mean rating and its scores."""
        all_ratings = [analysis.ratings for analysis in self.analyses]
        table = pandas.concat(
            [
                ratings.items.assign(test=ratings.test, scale=ratings.scale)
                for ratings in all_ratings
            ],
            ignore_index=True,
        )
        item_columns = [
            column
            for column in all_ratings[0].items
            if not column.startswith(SCORE_PREFIX) and column != "audiogram"
        ]
        score_columns = {SCORE_PREFIX + name: name for name in self.directions}
        return table[["test", "scale", *item_columns, *score_columns]].rename(columns=score_columns)

    @property
    def recommendation(self) -> str:
        """The recommendations for the main scale and for the composite, as text."""
        analyses = self.main_analyses
        if len(analyses) == 1:
            texts = [analyses[0].recommendation]
        else:
            texts = [f"{analysis.ratings.test}: {analysis.recommendation}" for analysis in analyses]
        if self.fit:
            texts.append(self.fit.recommendation)
        return " ".join(texts)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `result.json`, in which an undefined metric is None."""
        summary = {
            "recommendation": self.recommendation,
            "results": [analysis.to_dict() for analysis in self.analyses],
            "composite": self.fit.to_dict("composite") if self.fit else None,
            "listener_verdicts": [asdict(verdict) for verdict in self.listener_verdicts],
            "unscored": self.scoring_errors,
        }
        return map_leaves(replace_non_finite, summary)


def run_validation(
    config: RatingsConfig,
    measures: Any,
    *,
    fit: bool = False,
    workers: int | None = None,
    quiet: bool = False,
) -> Validation:
    """Compare measures with listener ratings. Nothing is written except to the score cache.

    Args:
        config: The ratings files and their options.
        measures: One or several score column names, measure configs or values that
            `parse_measure_config` accepts. None selects the defaults.
        fit: Whether to fit a composite of the measures on the main scale.
        workers: The maximum number of processes that score audio, or None for the default.
        quiet: Whether to hide the progress bar.
    """
    scored = load_scored_ratings(config, measures, workers=workers, quiet=quiet)
    if len(scored.ratings) > MAX_TABLE_COUNT:
        raise InputError(
            f"the ratings have {len(scored.ratings)} combinations of test and scale; the maximum "
            f"is {MAX_TABLE_COUNT}. Select some with --test or --scale"
        )
    if all(ratings.items.empty for ratings in scored.ratings):
        raise InputError(
            "no rating remains after removing hidden references, anchors and screened-out "
            "listeners; see --no-screen and --keep-references"
        )
    quality_first = sorted(scored.ratings, key=lambda ratings: ratings.scale != QUALITY)
    analyses = [
        analyze_ratings(ratings, scored.directions, config.mapping) for ratings in quality_first
    ]
    return Validation(
        analyses=analyses,
        directions=scored.directions,
        scoring_errors=scored.scoring_errors,
        listener_verdicts=scored.listener_verdicts,
        fit=fit_composite(_select_main_analyses(analyses), scored.directions) if fit else None,
    )


def replace_non_finite(value: object) -> object:
    """Return None for a NaN or infinite float, which JSON cannot represent, or else `value`."""
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _select_main_analyses(analyses: list[ScaleAnalysis]) -> list[ScaleAnalysis]:
    main_scale = analyses[0].ratings.scale
    return [analysis for analysis in analyses if analysis.ratings.scale == main_scale]
