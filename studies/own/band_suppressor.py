"""The C library in band_suppressor.c as an enhancer, through ctypes."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

BAND_COUNT = 16
BLOCK_SIZE = 256


class Params(ctypes.Structure):
    _fields_ = [
        ("floor_db", ctypes.c_float * BAND_COUNT),
        ("oversubtraction", ctypes.c_float),
        ("noise_rise_db_per_s", ctypes.c_float),
        ("attack_ms", ctypes.c_float),
        ("release_ms", ctypes.c_float),
    ]


def load_library():
    """Compile and load the library. For one that is already built, `ctypes.CDLL(path)` is all."""
    source_path = Path(__file__).with_name("band_suppressor.c")
    with tempfile.TemporaryDirectory() as directory:
        library_path = Path(directory, "libband_suppressor.so")
        command = ["cc", "-O2", "-shared", "-fPIC", source_path, "-o", library_path, "-lm"]
        subprocess.run(command, check=True)
        library = ctypes.CDLL(library_path)
    block_type = np.ctypeslib.ndpointer(np.float32, shape=(BLOCK_SIZE,), flags="CONTIGUOUS")
    library.suppressor_get_state_size.restype = ctypes.c_size_t
    library.suppressor_init.argtypes = [ctypes.c_void_p, ctypes.POINTER(Params)]
    library.suppressor_process.argtypes = [ctypes.c_void_p, block_type]
    library.suppressor_process.restype = None
    return library


class BandSuppressor:
    latency = BLOCK_SIZE

    def __init__(self, fs):
        self.library = load_library()
        self.state = ctypes.create_string_buffer(self.library.suppressor_get_state_size())

    def reset(self, floor_db, **params):
        if self.library.suppressor_init(self.state, Params(tuple(floor_db), **params)) != 0:
            raise ValueError(f"suppressor_init rejected {params}")

    def process(self, block):
        self.library.suppressor_process(self.state, block)
        return block
