"""Finding faulty microphones, and leaving them out.

evidence.py classifies each channel in blocks of 256 ms, and order.py compares the coherence between
the channels with the geometry. monitor.py turns both into `MicrophoneFault`s (faults.py).
selection.py runs the built-in stages on the remaining channels.
"""

from optenh.enhancers.microphones.faults import FaultHandler, FaultKind, MicrophoneFault, log_fault
from optenh.enhancers.microphones.monitor import check_microphones

__all__ = ["FaultHandler", "FaultKind", "MicrophoneFault", "check_microphones", "log_fault"]
