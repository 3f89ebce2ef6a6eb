# A quick stand-in for HASPI that needs no reference, for any audiogram.
target: haspi
second_target: stoi   # Its labels are less erratic, and steady the training.
model: {features: spectrum, audiogram: embedding, head: cnn+blstm}
loss: {frame: 0.1, second: 1}
data: {count: 4000, versions: 2, scenes: ../scenes/hard-rooms.yaml}
epochs: 10
