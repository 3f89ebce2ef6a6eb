# After Zezario et al. (2024). Until data.ratings is given, MBSTOI after MSBG stands in for listeners.
target: msbg_mbstoi
second_target: haspi
model:
  features: [spectrum, waveform, encoder]
  encoder: openai/whisper-tiny
  audiogram: msbg
  head: cnn+blstm
  ears: mean
loss: {frame: 0.2, second: 0.4, system: 0.2}
data: {count: 300, scenes: ../scenes/hard-rooms.yaml}
