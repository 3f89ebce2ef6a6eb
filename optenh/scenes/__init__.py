"""Acoustic scenes: a talker in a noisy room, simulated, convolved with measured RIRs, or recorded.

`dataset.sample_scene_splits` samples a `SceneSpec` for each scene from the configuration and a
seed. It is fast, and detects all invalid input. `SceneSpec.render_audio` computes the audio, which
is identical in every process.

`Scene` holds signals as (samples, channels). RIRs and intermediate signals are (channels, samples).
"""
