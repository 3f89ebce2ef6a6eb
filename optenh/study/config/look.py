"""What `look` means for a study's scenes: where the talker is, and when it must be given."""

import numpy as np

from optenh.config.base import ConfigError
from optenh.enhancers.look import Look
from optenh.errors import InputError
from optenh.scenes.config import NOISE_INTERFERER, Bounds, ConditionConfig, SceneConfig
from optenh.scenes.geometry import MIN_INTERFERER_SEPARATION_DEG

MAX_AZIMUTH_DEG = 360
MAX_LINE_ASPECT_RATIO = 0.01  # Of an array's width to its length, seen from above.


def assign_talker_directions(scenes: SceneConfig, look: Look | None) -> SceneConfig:
    """Return `scenes` with the talker in the sector of `look`, and other talkers outside it.

    A direction that a condition specifies is kept, as are those of measured responses.

    Raises:
        ConfigError: A condition contradicts `look`.
    """
    if look is None or scenes.responses:
        return scenes
    axis_deg = _find_line_azimuth(scenes)
    conditions = []
    for index, condition in enumerate(scenes.conditions):
        try:
            _check_directions(condition, look, axis_deg)
        except ConfigError as error:
            raise ConfigError(str(error), "scenes", "conditions", index, *error.keys) from None
        conditions.append(_fill_directions(condition, look, axis_deg))
    return scenes.model_copy(update={"conditions": conditions})


def check_target_unambiguous(scenes: SceneConfig, look: Look | None) -> None:
    """Raise InputError if an enhancer could not know which of two talkers to keep."""
    if look or scenes.is_binaural:  # A listener faces the talker.
        return
    for condition in filter(_has_louder_talker, scenes.conditions):
        assert condition.sir is not None
        raise InputError(
            f"the target is ambiguous: in the condition {condition.name}, the interferer can be "
            f"louder than the talker (sir {condition.sir[0]:g} dB), and the study has no look. "
            "Add the talker's direction, as in look: {azimuth: 0, width: 40}, or keep sir at 0 or "
            "above. Audio without speech belongs under scenes.noise"
        )


def _has_other_talker(condition: ConditionConfig) -> bool:
    """Return whether the interferer may be speech. An audio file, such as TV sound, may be."""
    return condition.interferer not in (None, NOISE_INTERFERER)


def _has_louder_talker(condition: ConditionConfig) -> bool:
    return _has_other_talker(condition) and condition.sir is not None and condition.sir[0] < 0


def _find_line_azimuth(scenes: SceneConfig) -> float | None:
    """Return the direction of a line array's axis in degrees, or None for any other array.

    Such an array receives the same signals from a direction and from its mirror image in the axis.
    """
    mics = scenes.mics
    if mics is None or len(mics) < 2 or scenes.is_binaural:
        return None
    _, (length, width), (axis, _) = np.linalg.svd(mics[:, :2] - mics[:, :2].mean(axis=0))
    if width >= MAX_LINE_ASPECT_RATIO * length:
        return None
    return round(float(np.degrees(np.arctan2(axis[1], axis[0]))), 6) % 180


def _check_directions(condition: ConditionConfig, look: Look, axis_deg: float | None) -> None:
    sector_text = "the look sector, {:g}° to {:g}°".format(*_get_sector(look))
    half_width = look.width / 2
    if condition.azimuth and _compute_distances(condition.azimuth, look.azimuth)[0] > half_width:
        raise ConfigError(
            f"the talker is always outside {sector_text}, so the enhancer would suppress it; "
            "remove azimuth, or change look",
            "azimuth",
        )
    if not _has_louder_talker(condition):
        return
    centers_deg = [look.azimuth]
    if axis_deg is not None:
        centers_deg.append(2 * axis_deg - look.azimuth)
        sector_text += ", or its mirror image in the line of the microphones"
    if bounds := condition.interferer_azimuth:
        if any(_compute_distances(bounds, center)[1] <= half_width for center in centers_deg):
            raise ConfigError(
                f"a louder interferer is always inside {sector_text}, so the target is ambiguous; "
                "move the interferer, or change look",
                "interferer_azimuth",
            )
    elif _get_outside_sector(look, axis_deg) is None:
        raise ConfigError(
            f"a louder interferer has no direction outside {sector_text}, so the target is "
            "ambiguous; reduce look.width, or set interferer_azimuth",
            "interferer",
        )


def _fill_directions(
    condition: ConditionConfig, look: Look, axis_deg: float | None
) -> ConditionConfig:
    update: dict[str, Bounds | None] = {"azimuth": condition.azimuth or _get_sector(look)}
    if _has_other_talker(condition) and not condition.interferer_azimuth:
        update["interferer_azimuth"] = _get_outside_sector(look, axis_deg)
    return condition.model_copy(update=update)


def _get_sector(look: Look) -> Bounds:
    return _create_bounds(look.azimuth, look.width)


def _get_outside_sector(look: Look, axis_deg: float | None) -> Bounds | None:
    """Return the widest sector that the array can distinguish from all of `look`, if any."""
    candidates_deg = [look.azimuth + 180] if axis_deg is None else [axis_deg, axis_deg + 180]
    distance_deg, center_deg = max(
        (abs(_wrap_angle(candidate - look.azimuth)), candidate) for candidate in candidates_deg
    )
    width_deg = 2 * (distance_deg - MIN_INTERFERER_SEPARATION_DEG) - look.width
    return _create_bounds(center_deg, width_deg) if width_deg >= 0 else None


def _create_bounds(center_deg: float, width_deg: float) -> Bounds:
    if abs(center_deg) + width_deg / 2 > MAX_AZIMUTH_DEG:
        center_deg = _wrap_angle(center_deg)
    return center_deg - width_deg / 2, center_deg + width_deg / 2


def _compute_distances(bounds: Bounds, azimuth_deg: float) -> tuple[float, float]:
    """Return the least and the greatest angle from `azimuth_deg` to `bounds`, in degrees."""
    low, high = bounds
    center_distance = abs(_wrap_angle((low + high) / 2 - azimuth_deg))
    half_width = (high - low) / 2
    return max(center_distance - half_width, 0), min(center_distance + half_width, 180)


def _wrap_angle(angle_deg: float) -> float:
    return (angle_deg + 180) % 360 - 180
