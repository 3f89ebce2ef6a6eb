enhancer: se
params:
  se.noise_window_s: 3.0
  se.noise_weight: 2.0
  se.t60_scale: 1.0
  se.late_delay_ms: 64.0
  se.reverb_smoothing: 0.1
  se.reverb_weight: 0.45
  se.snr_method: tcs
  se.tcs_envelope: 0.5
  se.tcs_fine: 0.75
  se.tcs_pitch: 0.2
  se.dd_alpha: 0.95
  se.xi_min_db: -25.0
  se.mu: 0.5
  se.beta: 0.5
  se.gain_floor_db: -21.0
  se.lookahead: 0.5
  se.low_cut_hz: 100.0
  se.frame_ms: 32.0
mics:
- [0.1, 0.0, 0.0]
sample_rate: 16000
