# After Cuervo and Marxer (2024). With data.ratings, it learns listeners' scores as theirs did.
target: haspi
model:
  features: encoder
  encoder: openai/whisper-tiny
  audiogram: embedding
  head: transformer
  width: 128
  ears: mean
loss: {utterance: huber}
data: {count: 300, scenes: ../scenes/hard-rooms.yaml}
learning_rate: 0.001
