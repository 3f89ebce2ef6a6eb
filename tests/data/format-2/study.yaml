format: 2
name: format-2
enhancer: se
objective: si_sdr
guards: []
trials: 6
seed: 0
in_flight: 4
timeout: 60
causal: false
low_latency: false
per_condition: false
sampler: auto
screening: true
search:
  se.noise_window_s: 3.7
  se.noise_weight: {low: 0.5, high: 4.0, log: false, default: 1.8}
  se.t60_scale: 1.0
  se.late_delay_ms: 64.0
  se.reverb_smoothing: 0.2
  se.reverb_weight: 0.64
  se.snr_method: tcs
  se.tcs_envelope: 0.63
  se.tcs_fine: 0.89
  se.tcs_pitch: 0.2
  se.dd_alpha: 0.95
  se.xi_min_db: -19.0
  se.mu: 0.87
  se.beta: 0.55
  se.gain_floor_db: {low: -20.0, high: -7.0, default: -5.0}
  se.lookahead: 0.56
  se.suppression_low_db: 2.0
  se.suppression_high_db: 0.3
  se.floor_low_db: 0.2
  se.floor_high_db: 4.8
  se.low_cut_hz: 150.0
  se.clean_bypass: 1.0
  se.frame_ms: 32.0
search_others: false
scenes:
  sample_rate: 16000
  speech: builtin
  noise: pink
  array: {shape: circle, mics: 1, diameter: 0.2}
  room:
    length: [5.0, 9.0]
    width: [4.0, 7.0]
    height: [2.6, 3.5]
    model: diffuse_tail
  conditions:
  - {name: noisy, t60: 0.3, distance: 0.5, snr: 5.0}
  tune: 4
  test: 8
report: [stoi]
independent_check: true
tracking: {uri: none}
provenance:
  id: 224096caf733bddd
  version: 0.2.0
  scene_model: 2
  extensions: 1
  audio: {speech: 157c3be08431b523, noise: 33e6d968c02cf827}
