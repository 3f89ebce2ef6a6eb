enhancer: mvdr+se+compressor
params:
  mvdr.diffuse_weight: 0.8390351116675937
  mvdr.loading: 0.0033325603618937737
  mvdr.wng_min_db: -10.0
  mvdr.coherence_tau_s: 1.0
  mvdr.vad_threshold_db: 2.703580401072521
  mvdr.ambience: 0.2
  se.noise_window_s: 3.0
  se.noise_weight: 0.8592536001058044
  se.t60_scale: 1.0
  se.late_delay_ms: 64.0
  se.reverb_smoothing: 0.1271599001930522
  se.reverb_weight: 0.36239104382160586
  se.snr_method: tcs
  se.tcs_envelope: 0.5
  se.tcs_fine: 0.6661171910585795
  se.tcs_pitch: 0.2
  se.dd_alpha: 0.95
  se.xi_min_db: -16.107085257407476
  se.mu: 0.5
  se.beta: 0.5
  se.gain_floor_db: -11.078495138842634
  se.spatial_weight: 0.5985688049076664
  se.low_cut_hz: 60.21134876915212
  compressor.threshold_db: 40.40185173222685
  compressor.ratio: 1.3636237532734556
  compressor.attack_ms: 5.0
  compressor.release_ms: 394.17439841207687
  compressor.bass_db: -3.253723591998943
  compressor.presence_db: -4.360697953030971
  compressor.treble_db: 3.2351162661868145
mics:
- [0.0, 0.09, 0.0]
- [0.0, -0.09, 0.0]
sample_rate: 16000
low_latency: true
binaural: true
listener:
  audiogram:
    name: moderate
    frequencies: [250.0, 500.0, 1000.0, 2000.0, 3000.0, 4000.0, 6000.0, 8000.0]
    left: [20.0, 20.0, 25.0, 35.0, 40.0, 45.0, 50.0, 55.0]
    right: [20.0, 20.0, 25.0, 35.0, 40.0, 45.0, 50.0, 55.0]
