"""Xiph.Org's neural suppressor RNNoise as an enhancer, through ctypes.

The model is part of the library. It is loaded from the directory that the environment variable
RNNOISE_DIRECTORY names, or else from the system's library path. Nothing is downloaded.
"""

import ctypes
import ctypes.util
import os
from pathlib import Path

import numpy as np

BLOCK_SIZE = 480  # At 48 kHz.
FULL_SCALE = 32768  # RNNoise takes floats on the scale of 16-bit integers.
LIBRARY_NAMES = ("librnnoise.so", "librnnoise.so.0", "librnnoise.dylib", "rnnoise.dll")


def find_library():
    if directory := os.environ.get("RNNOISE_DIRECTORY"):
        paths = [Path(directory, name).absolute() for name in LIBRARY_NAMES]
        if path := next(filter(Path.is_file, paths), None):
            return str(path)
        raise FileNotFoundError(f"RNNOISE_DIRECTORY is {directory}, which has no librnnoise")
    if name := ctypes.util.find_library("rnnoise"):
        return name
    raise FileNotFoundError(
        "RNNoise is not installed; build it from https://github.com/xiph/rnnoise, and set "
        "RNNOISE_DIRECTORY to the directory of librnnoise"
    )


class RnNoise:
    def __init__(self, fs):
        self.library = ctypes.CDLL(find_library())
        block_type = np.ctypeslib.ndpointer(np.float32, shape=(BLOCK_SIZE,), flags="CONTIGUOUS")
        self.library.rnnoise_init.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
        self.library.rnnoise_process_frame.argtypes = [ctypes.c_void_p, block_type, block_type]
        self.state = ctypes.create_string_buffer(self.library.rnnoise_get_size())

    def reset(self, input_gain_db=0):
        self.gain = np.float32(FULL_SCALE * 10 ** (input_gain_db / 20))
        self.library.rnnoise_init(self.state, None)  # None selects the built-in model.

    def process(self, block):
        block *= self.gain
        self.library.rnnoise_process_frame(self.state, block, block)
        return block / self.gain
