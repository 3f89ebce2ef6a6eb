# An optenh study. Only `enhancer` and `objective` are required.

# What to tune: any of wpe, mvdr, se and compressor, joined by +.
# Your own code also works, as in {function: mine.py:denoise}.
enhancer: mvdr+se
# The measure to optimise. `optenh list measures` shows the choices.
objective: pesq
# Measures that must not get worse than with the default parameters:
# auto (PESQ and STOI), none, or a list.
guards: auto
# The number of parameter sets to try.
trials: 100
seed: 0

# causal: true                    # Tune the streaming form, as a device would run it.
# look: {azimuth: 0, width: 40}   # The talker's direction, in degrees from the array's x axis.
# time_limit: 10m                 # Start no trial after this time.
# listeners: [moderate]           # Audiograms, for haspi, hasqi and the compressor.

# The main parameters are searched by default. `optenh list enhancers` shows their ranges.
# search:
#   se.gain_floor_db: {low: -20, high: -8}   # Search another range.
#   mvdr.rtf_weight: 0.9                     # Keep a fixed value.

# A scene is one utterance in one room, with noise.
scenes:
  # To tune on your own recordings in place of simulated rooms, list them in a CSV file:
  # recordings: list.csv
  # The rate in Hz at which the device will process the audio.
  sample_rate: 16000
  # builtin has four test talkers, so it can confirm only a large gain. For a small one, use
  # librispeech (80 talkers, a download of 700 MB), or a directory with a subdirectory per talker.
  speech: builtin
  # Other choices: pink, speech_shaped, babble, demand (a download), or your file or directory.
  noise: builtin
  # A preset from `optenh list arrays`, ears, or a geometry in metres such as
  # {shape: line, mics: 4, spacing: 0.05} or {positions: [[x, y, z], ...]} with z up.
  array: {shape: circle, mics: 8, diameter: 0.2}
  # The rooms: reverberation time in seconds, distance to the talker in metres, and SNR in dB.
  # With a range such as t60: [0.3, 0.6], each scene gets a random value from that range.
  conditions:
    - {name: medium-near, t60: 0.5, distance: 0.5, snr: 20}
    - {name: medium-far, t60: 0.5, distance: 2.0, snr: 20}
    - {name: large-near, t60: 0.7, distance: 1.0, snr: 20}
    - {name: large-far, t60: 0.7, distance: 2.5, snr: 20}
  # The number of scenes that the search uses.
  tune: 32
  # The number of held-out scenes, which test the result on other talkers, rooms and noise.
  test: 48
