import io

import numpy as np
import pytest

from optenh.audio.pcm import PCM_FORMATS, read_pcm, write_pcm

INTEGER_FORMATS = pytest.mark.parametrize(("name", "full_scale"), [("s16", 2**15), ("s32", 2**31)])


@INTEGER_FORMATS
def test_read_pcm_scales_integers_to_full_scale(name, full_scale):
    content = np.array([-full_scale, full_scale // 2, 1, 0], PCM_FORMATS[name]).tobytes()

    (block,) = read_pcm(io.BytesIO(content), 2, PCM_FORMATS[name])

    assert block.tolist() == [[-1, 0.5], [1 / full_scale, 0]]


@INTEGER_FORMATS
def test_write_pcm_clips_without_integer_overflow(name, full_scale):
    pipe = io.BytesIO()

    clipped_count = write_pcm(pipe, [np.array([0.5, 1, 2, -2], np.float32)], PCM_FORMATS[name])

    expected = [full_scale // 2, full_scale - 1, full_scale - 1, -full_scale]
    assert np.frombuffer(pipe.getvalue(), PCM_FORMATS[name]).tolist() == expected
    assert clipped_count == 2
