# After Zezario et al. (2022), whose encoder was WavLM or HuBERT. With data.ratings, it learns
# listeners' scores as theirs did.
target: haspi
model:
  features: encoder
  encoder: facebook/wav2vec2-base-960h
  audiogram: msbg
  head: cnn+blstm
  ears: mean
loss: {frame: 0.2}
data: {count: 300, scenes: ../scenes/hard-rooms.yaml}
