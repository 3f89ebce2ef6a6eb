# After STOI-Net (Zezario et al., 2020), at a size for two cores.
target: stoi
model: {features: spectrum, head: cnn+blstm}
loss: {frame: 0.2}
data: {count: 6000, versions: 2}
epochs: 10
