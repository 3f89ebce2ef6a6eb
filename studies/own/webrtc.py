"""WebRTC's audio processing as an enhancer. Install it with `pip install pywebrtc-audio`."""

from pywebrtc_audio import AudioProcessor


class WebRtc:
    def __init__(self, fs):
        self.fs = fs

    def reset(self, **params):
        # The library takes its settings only on construction.
        self.processor = AudioProcessor(self.fs, noise_suppression=True, **params)

    def process(self, block):
        return self.processor.process(block)
