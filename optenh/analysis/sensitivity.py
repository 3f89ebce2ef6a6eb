"""The result of `optenh analyze`. Its fields are the keys of `sensitivity.json`."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from optenh.results.result import Result
from optenh.study.provenance import Provenance

if TYPE_CHECKING:
    import pandas

CURVES_FILE = "sensitivity.csv"
SENSITIVITY_FILE = "sensitivity.json"
CURVE_COLUMNS = ("parameter", "value", "measure", "gain", "gain_low", "gain_high")
MAX_FLAT_LOSS_MARGINS = 0.1


class Gain(BaseModel, frozen=True):
    """The mean improvement over the exported parameters, and the bounds of its 95 % interval.

    Positive is better, also for a measure that is minimised. None marks an undefined value.
    """

    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None


class SweepPoint(BaseModel, frozen=True):
    """The result of giving one parameter a value, while all others keep their exported values.

    Attributes:
        value: The parameter's value.
        gains: By the name of each objective and guard.
        error: Why a scene could not be scored; the gains are then undefined.
    """

    value: Any
    gains: dict[str, Gain]
    error: str = ""


class ParameterSensitivity(BaseModel, frozen=True):
    """The sweep of one parameter, or of one control point of a vector.

    Attributes:
        exported: The exported value.
        default: The default value.
        is_active: Whether it has an effect with the exported choices. If not, it is not swept.
        points: In ascending order of the values, or in the order of the choices.
        effects: By measure name, the largest gain among `points` minus the smallest.
        flat_range: For a number, the bounds of the range around `exported` in which every
            objective and guard loses less than a tenth of its margin.
        flat_choices: For a choice, the values that meet the same condition.
        at_default: The point at `default`; None if that violates the study's `constraints`.
    """

    exported: Any
    default: Any
    is_active: bool
    points: list[SweepPoint]
    effects: dict[str, float]
    flat_range: tuple[float, float] | None
    flat_choices: list[Any] | None
    at_default: SweepPoint | None


class Sensitivity(BaseModel, frozen=True):
    """How the scores on the tuning scenes depend on each searched parameter.

    Attributes:
        study_id: Identifies the study's configuration, audio and code.
        enhancer: The exported enhancer.
        params: The exported parameters, around which each one was swept.
        scene_count: The number of tuning scenes.
        population: What the intervals generalise over.
        parameters: By name, the one with the largest effect on the objectives first.
        vectors: By name, the point at which an entire vector has its default; None if that
            violates the study's `constraints`.
        warnings: Caveats, as sentences.
    """

    study_id: str | None
    enhancer: str
    params: dict[str, Any]
    scene_count: int
    population: str
    parameters: dict[str, ParameterSensitivity]
    vectors: dict[str, SweepPoint | None]
    warnings: list[str]

    @property
    def table(self) -> pandas.DataFrame:
        """One row for each parameter, value and measure, as in `sensitivity.csv`."""
        import pandas

        return pandas.DataFrame(self.list_curve_rows(), columns=CURVE_COLUMNS)

    def list_curve_rows(self) -> list[dict[str, Any]]:
        """Internal: Return the rows of `sensitivity.csv`."""
        return [
            {"parameter": name, "value": point.value, "measure": measure_name, **dict(gain)}
            for name, parameter in self.parameters.items()
            for point in parameter.points
            for measure_name, gain in point.gains.items()
        ]


def load_sensitivity(result: Result) -> Sensitivity | None:
    """Return the stored analysis of a study, or None if none applies to its exported parameters.

    Args:
        result: The study.
    """
    try:
        sensitivity = Sensitivity.model_validate_json(
            (result.folder / SENSITIVITY_FILE).read_bytes()
        )
    except OSError, ValueError:  # `optenh analyze` rewrites a missing or damaged file.
        return None
    is_current = (
        sensitivity.enhancer == result.enhancer
        and sensitivity.params == result.params
        and sensitivity.study_id == Provenance.load(result.folder).id
    )
    return sensitivity if is_current else None
