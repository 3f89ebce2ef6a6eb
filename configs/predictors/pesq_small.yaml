# A quick stand-in for PESQ that needs no reference, trained on the bundled speech.
target: pesq
model: {features: spectrum, head: cnn+blstm}
loss: {frame: 0.1, within: 3}
data: {count: 2400, versions: 4}
epochs: 12
