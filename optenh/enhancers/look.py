"""`Look`: the range of directions from which the talker speaks."""

from pydantic import Field

from optenh.config.base import ConfigModel


class Look(ConfigModel):
    """A sector of the horizontal plane.

    Attributes:
        azimuth: The sector's centre, in degrees anticlockwise from the array's x axis.
        width: The sector's total width in degrees.
    """

    azimuth: float = Field(ge=-360, le=360)
    width: float = Field(default=40.0, gt=0, le=360)
