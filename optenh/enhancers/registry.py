"""The built-in stages by name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from optenh.enhancers.base import ProcessingMode, Stage
from optenh.enhancers.stages import compressor, mvdr, se, stft_stage, wpe
from optenh.enhancers.stages.stft_stream import StftStream

type StageFactory = Callable[[ProcessingMode], Stage]


def _create_stft_stage(stage_names: Sequence[str], mode: ProcessingMode) -> Stage:
    stage = stft_stage.create_stage(stage_names, mode)
    return replace(stage, create_block_processor=partial(StftStream, stage_names, mode))


# In the order that a chain must have.
STAGE_FACTORIES: dict[str, StageFactory] = {
    wpe.NAME: wpe.create_stage,
    mvdr.NAME: partial(_create_stft_stage, [mvdr.NAME]),
    se.NAME: partial(_create_stft_stage, [se.NAME]),
    compressor.NAME: compressor.create_stage,
}
# Adjacent stages that run as one, to share the STFT and the spatial analysis.
FUSED_STAGE_FACTORIES: dict[tuple[str, str], StageFactory] = {
    (mvdr.NAME, se.NAME): partial(_create_stft_stage, [mvdr.NAME, se.NAME]),
}
BUILTIN_STAGE_NAMES = tuple(STAGE_FACTORIES)
