"""The schema of `result.json`. Field names and their order are part of the stored format.

A field has a default if files of format 1 lack it.
"""

from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from optenh.stats.clusters import SCENES
from optenh.stats.intervals import CONFIDENCE
from optenh.study.directory import RESULT_FILE


class System(StrEnum):
    """The three signals that are compared on the test scenes."""

    UNPROCESSED = "unprocessed"
    DEFAULTS = "defaults"
    TUNED = "tuned"


class Verdict(StrEnum):
    """What a study recommends."""

    TUNED = "tuned"
    DEFAULTS = "defaults"
    UNPROCESSED = "unprocessed"  # Even the best parameters are worse than no processing.


class CheckStatus(StrEnum):
    """What a measure that the study was not tuned for says about the exported parameters."""

    CONFIRMED = "confirmed"  # Its interval lies above 0.
    INCONCLUSIVE = "inconclusive"
    CONTRADICTED = "contradicted"  # Its interval lies below 0.
    SKIPPED = "skipped"  # The defaults are exported.
    FAILED = "failed"


class _SummaryModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class MeasureComparison(_SummaryModel):
    """One measure's statistics on the test scenes. A missing score makes a statistic None."""

    unprocessed: float | None = Field(description="Mean score of the unprocessed signal.")
    defaults: float | None = Field(description="Mean score with the default parameters.")
    tuned: float | None = Field(description="Mean score with the best trial's parameters.")
    gain: float | None = Field(
        description="Mean paired improvement of `tuned` over `defaults`. Positive is better, also "
        "for a measure that is minimised."
    )
    gain_low: float | None = Field(
        description="Lower bound of the confidence interval of `gain`. None for one scene."
    )
    gain_high: float | None = Field(description="Upper bound of that interval.")
    confidence: float = Field(
        default=CONFIDENCE,
        description="Level of that interval; above 0.95 for each of several objectives.",
    )
    population: str = Field(
        default="new scenes with the same talkers",
        description="What the interval generalises over, and what it holds fixed.",
    )
    clusters: dict[str, int] = Field(
        default={},
        description="Number of scenes, and of clusters in each factor that the interval "
        "generalises over.",
    )
    limited_by: str = Field(
        default=SCENES, description="The key of `clusters` whose count limits the precision."
    )

    @property
    def confidence_text(self) -> str:
        """The confidence level as a percentage, such as "97.5 %"."""
        return f"{100 * self.confidence:.3g} %"

    @property
    def is_clear_loss(self) -> bool:
        """Whether the entire interval lies below 0."""
        return self.gain_high is not None and self.gain_high < 0

    def get_statistics(self) -> dict[str, float | None]:
        """Return the three means, the gain and its bounds, by field name."""
        names = [*(system.value for system in System), "gain", "gain_low", "gain_high"]
        return {name: getattr(self, name) for name in names}

    def get_mean(self, system: System) -> float | None:
        """Return the mean score of `system`."""
        mean: float | None = getattr(self, system)
        return mean


type ComparisonTable = dict[str, MeasureComparison]  # Keyed by measure name.


class FrontTrial(_SummaryModel):
    """A trial on the Pareto front."""

    trial: int = Field(description="Trial number.")
    tuning: dict[str, float] = Field(description="Mean score on the tuning scenes, by measure.")
    params: dict[str, Any] = Field(description="Parameter values.")


class PerConditionSummary(_SummaryModel):
    """The comparison of one parameter set for each condition with the shared parameter set."""

    beats_shared: bool = Field(description="Whether the per-condition parameters are exported.")
    reason: str = Field(description="The evidence for `beats_shared`.")
    held_out: ComparisonTable = Field(
        description="Here `defaults` is the shared parameter set, and `tuned` the per-condition "
        "parameter sets."
    )
    params: dict[str, dict[str, Any]] = Field(description="Parameter values, by condition.")


class EnhancerSummary(_SummaryModel):
    """The result of one enhancer's search."""

    best_trial: int = Field(description="Number of the best trial on the tuning scenes.")
    tuning: dict[System, dict[str, float]] = Field(
        description="Mean scores of `defaults` and `tuned` on the tuning scenes, by measure."
    )
    held_out: ComparisonTable = Field(description="Statistics on the test scenes, by measure.")


class IndependentCheck(_SummaryModel):
    """The exported parameters against the defaults, in a measure that was not tuned for."""

    measure: str = Field(description="Name of the measure.")
    status: CheckStatus = Field(description="Whether it confirms the gain.")
    reason: str = Field(description="The evidence for `status`.")
    held_out: MeasureComparison | None = Field(
        description="Statistics on the test scenes, where `tuned` is what is exported. None if the "
        "check was skipped or failed."
    )


class SplitSources(_SummaryModel):
    """The sources of one split's scenes, each sorted by name."""

    talkers: list[str] = Field(description="Names of the target talkers.")
    rooms: list[str] = Field(description="Names of the real rooms; a simulated room has none.")
    noise: list[str] = Field(description="Names of the noise recordings and synthetic noises.")


class StudySummary(_SummaryModel):
    """The verdict of a finished study and the evidence for it."""

    name: str = Field(description="Name of the study.")
    enhancer: str = Field(description="The enhancer with the best trial on the tuning scenes.")
    verdict: Verdict = Field(
        description="Whether to use the tuned parameters, the defaults, or no processing."
    )
    reason: str = Field(description="The evidence for the verdict.")
    trials: int = Field(description="Number of trials in the longest search.")
    params: dict[str, Any] = Field(description="The exported parameter values.")
    objective: str | list[str] = Field(description="The objective; a list if there are several.")
    guards: list[str] = Field(description="The measures that must not get worse.")
    front: list[FrontTrial] = Field(
        description="The selected enhancer's Pareto front; one trial if there is one objective."
    )
    held_out: ComparisonTable = Field(description="Statistics on the test scenes, by measure.")
    simulated_for: list[str] = Field(
        description="Measures scored on simulated scenes, since the recordings have no reference."
    )
    conditions: dict[str, ComparisonTable] = Field(description="`held_out` for each condition.")
    per_condition: PerConditionSummary | None = Field(
        description="The per-condition searches; None unless the study sets `per_condition`."
    )
    enhancers: dict[str, EnhancerSummary] = Field(description="The search of each enhancer.")
    ratings: list[dict[str, Any]] = Field(
        description="Validation of the objectives and guards, for each listening test and scale."
    )
    tuning_scenes: int = Field(description="Number of tuning scenes.")
    blind: list[dict[str, float]] = Field(
        description="Blind estimates of `t60` (s) and `snr` (dB) for each tuning scene."
    )
    scenes: list[dict[str, Any]] = Field(description="Metadata of each test scene.")
    version: str | None = Field(default=None, description="Version of optenh.")
    exported_trial: int = Field(description="Number of the trial that `params` comes from.")
    warnings: list[str] = Field(default=[], description="Caveats of the result, as sentences.")
    against_unprocessed: ComparisonTable = Field(
        default={},
        description="Here `defaults` is the unprocessed signal, and `tuned` is what is exported.",
    )
    rooms: dict[str, ComparisonTable] = Field(
        default={}, description="`held_out` for each real room."
    )
    split: dict[str, SplitSources] = Field(
        default={}, description="The sources of the `tune` scenes and of the `test` scenes."
    )
    extensions: int | None = Field(
        default=None, description="How often the study was continued after it had a verdict."
    )
    total_trials: int | None = Field(default=None, description="Number of trials in all searches.")
    evaluations: dict[str, Any] = Field(
        default={},
        description="The cost of the searches: the runs of an enhancer on a scene (`scenes`), and "
        "the `calls` of each measure.",
    )
    independent_check: IndependentCheck | None = Field(
        default=None, description="None if Distill-MOS is not installed, turned off or tuned for."
    )

    @model_validator(mode="before")
    @classmethod
    def _infer_exported_trial(cls, data: Any) -> Any:
        """Add `exported_trial` to a file of format 1, in which the verdict implies it."""
        if not isinstance(data, dict) or "exported_trial" in data:
            return data
        if data.get("verdict") != Verdict.TUNED:
            return data | {"exported_trial": 0}
        search = data.get("enhancers", {}).get(data.get("enhancer"), {})
        return data | {"exported_trial": search.get("best_trial")}

    def to_dict(self) -> dict[str, Any]:
        """Return the content of `result.json`, without the fields that a loaded file lacked."""
        return self.model_dump(mode="json", exclude_unset=True)


def read_stored_summary(study_directory: Path) -> StudySummary | None:
    """Return the result of the study's last run, or None if it is missing or damaged."""
    try:
        return StudySummary.model_validate_json((study_directory / RESULT_FILE).read_bytes())
    except OSError, ValueError:
        return None
