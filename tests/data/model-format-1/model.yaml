format: 1
model:
  features: [spectrum]
  audiogram: none
  head: cnn+blstm
  width: 8
  ears: first
targets:
- name: stoi
  direction: higher
  margin: 0.01
  low: 0.0
  high: 1.0
  mean: 0.6
  spread: 0.1
layers: []
systems: 0
training: {}
