# After HASA-Net (Chiang et al., 2021).
target: haspi
second_target: hasqi
model: {features: spectrum, audiogram: embedding, head: blstm, width: 128}
loss: {frame: 0.2, second: 1}
data: {scenes: ../scenes/hard-rooms.yaml}
