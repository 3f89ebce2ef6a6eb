"""The audio that the page plays, rendered by an OfflineAudioContext in place of the device."""

import numpy as np
import pyloudnorm
import pytest

from tests.listening.support import (
    SLIDER_COUNT,
    download_signal,
    run_server_thread,
    submit_name,
    wait_for_page,
    write_small_test,
)
from tests.support import FS

pytestmark = [pytest.mark.browser, pytest.mark.slow]

SLOT_COUNT = 1 + SLIDER_COUNT
# Longer than a crossfade plus one loop of 1 s, and a multiple of the render quantum of 128 samples.
SWITCH_PERIOD_SAMPLES = 150 * 128
START_DELAY_SAMPLES = round(0.03 * FS)
FADE_TIME_CONSTANT_SAMPLES = 0.003 * FS

INSTALL_OFFLINE_CONTEXT = f"""
window.AudioContext = function () {{
  window.offlineContext = new OfflineAudioContext(1, {SLOT_COUNT * SWITCH_PERIOD_SAMPLES}, {FS});
  offlineContext.resume = () => {{}};  // Only RENDER_ALL_SLOTS advances the clock.
  return offlineContext;
}};
"""
RENDER_ALL_SLOTS = """async (periodSeconds) => {
  const [firstButton, ...otherButtons] = document.querySelectorAll(".column button");
  firstButton.click();
  otherButtons.forEach(async (button, index) => {
    await offlineContext.suspend((index + 1) * periodSeconds);
    button.click();
    OfflineAudioContext.prototype.resume.call(offlineContext);
  });
  return (await offlineContext.startRendering()).getChannelData(0).join();
}"""


def test_playback_is_gapless_at_switches_and_level_matched(open_tab, tmp_path):
    write_small_test(tmp_path)
    with run_server_thread(tmp_path) as url:
        page = open_tab(url)
        page.add_init_script(INSTALL_OFFLINE_CONTEXT)
        page.reload()
        submit_name(page, "Ann")
        wait_for_page(page, 0)
        # suspend() rounds its time up to the next render quantum.
        samples_text = page.evaluate(RENDER_ALL_SLOTS, (SWITCH_PERIOD_SAMPLES - 1) / FS)
        signals = [
            download_signal(page, url, listener="Ann", page_index=0, slot=slot)
            for slot in range(SLOT_COUNT)
        ]
    rendered = np.array(samples_text.split(","), float).reshape(SLOT_COUNT, -1)

    # All versions loop on one clock, and the two gains of a crossfade sum to 1 at every sample.
    offsets = np.arange(SWITCH_PERIOD_SAMPLES)
    fade_out = np.exp(-offsets / FADE_TIME_CONSTANT_SAMPLES)
    for slot in range(1, SLOT_COUNT):
        positions = (slot * SWITCH_PERIOD_SAMPLES + offsets - START_DELAY_SAMPLES) % FS
        expected = fade_out * signals[slot - 1][positions]
        expected += (1 - fade_out) * signals[slot][positions]
        np.testing.assert_allclose(rendered[slot], expected, atol=1e-4)

    # The last complete loop of each slot, rotated to begin at the file's first sample.
    loops = [
        np.roll(samples[-FS:], (slot + 1) * SWITCH_PERIOD_SAMPLES - START_DELAY_SAMPLES)
        for slot, samples in enumerate(rendered)
    ]
    loudness_lufs = [pyloudnorm.Meter(FS).integrated_loudness(loop) for loop in loops]
    np.testing.assert_allclose(loudness_lufs, -26, atol=0.1)
