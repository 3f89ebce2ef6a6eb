# WebRTC's noise suppressor behind MVDR, as they would run in a call. Both are tuned together.
# It needs `pip install pywebrtc-audio`. Each of its defaults is the package's own.
enhancer:
  chain:
    - mvdr
    - {name: webrtc, class: own/webrtc.py:WebRtc, block_ms: 10, dtype: float32}
objective: pesq
causal: true
trials: 80
search:
  webrtc.ns_level: {low: 0, high: 3, step: 1, default: 1}   # 6, 12, 18 or 21 dB of suppression
  webrtc.high_pass_filter: {choices: [false, true], default: false}
scenes:
  array: {shape: circle, mics: 4, diameter: 0.1}
  conditions: ../configs/scenes/noisy-small-rooms.yaml
