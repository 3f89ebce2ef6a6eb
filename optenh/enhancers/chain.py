"""Running stages in sequence: on a prepared signal with caching, or on blocks."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from optenh._internal.blas import limit_blas_threads
from optenh.audio import Signal
from optenh.enhancers.base import BlockProcessor, Processor, Stage
from optenh.enhancers.blocks import ProcessorChain
from optenh.enhancers.parameters import Params
from optenh.errors import InputError

STAGE_CACHE_SIZE = 2  # Outputs of each stage, reused by trials that differ only in later stages.


def prepare_stages(
    stages: Sequence[Stage], signal: Signal, fs: int, mics: np.ndarray | None
) -> Processor:
    """Prepare the first stage now, and the others on demand for each of its outputs."""
    if not stages:
        return lambda params: signal
    first_stage = stages[0]
    later_stages = stages[1:]
    process_first_stage = _prepare_stage(first_stage, signal, fs, mics)
    if not later_stages:
        return process_first_stage
    if not (first_stage.parameters or first_stage.is_external):  # It has only one output.
        return prepare_stages(later_stages, process_first_stage({}), fs, mics)
    cache: OrderedDict[str, Processor] = OrderedDict()

    def process(params: Params) -> Signal:
        # The values of an external stage need not be hashable.
        key = repr([params[parameter.name] for parameter in first_stage.parameters])
        if key not in cache:
            cache[key] = prepare_stages(later_stages, process_first_stage(params), fs, mics)
        cache.move_to_end(key)
        if len(cache) > STAGE_CACHE_SIZE:
            cache.popitem(last=False)
        return cache[key](params)

    return process


def _prepare_stage(stage: Stage, signal: Signal, fs: int, mics: np.ndarray | None) -> Processor:
    """Prepare a stage. A built-in one runs on one BLAS thread; the user's code is not limited."""
    if stage.is_external:
        return stage.prepare(signal, fs, mics)
    with limit_blas_threads():
        process = stage.prepare(signal, fs, mics)
    return limit_blas_threads()(process)


def create_processor_chain(
    stages: Sequence[Stage], fs: int, mics: np.ndarray | None
) -> BlockProcessor:
    """Return the streaming form of `stages`. Raises InputError if one of them has none."""
    processors = []
    for stage in stages:
        if stage.create_block_processor is None:
            raise InputError(
                f"{stage.name} cannot stream; only the built-in stages and a class can"
            )
        processors.append(stage.create_block_processor(fs, mics))
    return ProcessorChain(processors)
