# After Close et al. (2022). With data.ratings, it learns listeners' scores as theirs did.
target: haspi
model: {features: spectrum, audiogram: msbg, head: cnn}
data: {scenes: ../scenes/hard-rooms.yaml}
