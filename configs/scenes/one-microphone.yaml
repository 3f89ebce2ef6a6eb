# One microphone near the talker, in steady noise: the job of a plain denoiser.
array: {mics: 1}
noise: pink
conditions:
  - {name: noisy, t60: 0.25, distance: 0.3, snr: 10}
  - {name: quieter, t60: 0.25, distance: 0.3, snr: 20}
tune: 16
test: 24
