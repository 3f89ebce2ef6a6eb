"""Scoring of one parameter set on scenes.

A task (`tasks`) is submitted to an executor (`executor`, `dask_executor`), which routes it to the
worker that holds the scene. There a `SceneEvaluator` (`evaluator`) runs the enhancer and passes its
output to the scoring path (`scoring`).
"""
