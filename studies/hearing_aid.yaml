# A pair of hearing aids with at most 10 ms of latency, for a moderate loss, in noisy rooms.
enhancer: mvdr+se+compressor
objective: haspi
guards: [mbstoi]
report: [hasqi, stoi]
listeners: [moderate]
low_latency: true
trials: 80
screening: false   # The enhancer takes as long as the measures, and their proxies are inexact.
scenes:
  array: ears
  conditions:
    - {name: cafe, t60: 0.5, distance: 1.2, snr: [-3, 2]}
    - {name: kitchen, t60: 0.35, distance: 1.5, snr: 12, interferer: noise, sir: [-6, -1]}
    - {name: rival-talker, t60: 0.4, distance: 1.5, snr: 5, interferer: talker, sir: [-2, 3]}
  tune: 18
  test: 36
