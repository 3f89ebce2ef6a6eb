"""The signal-driven half of the `mvdr` stage, which needs no microphone positions.

`estimator` derives a `SpatialModel` from the frames. It uses `masks` to tell the talker from the
rest, and `delays` or `sector` to find the talker's direct path. `segments` applies it to a complete
recording, and `tracker` to a stream. `covariance` has the linear algebra for the whole stage.
"""
