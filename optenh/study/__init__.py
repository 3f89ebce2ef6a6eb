"""One study, from its configuration to a verdict on held-out scenes.

    study file -> scenes -> [ask -> enhance -> score -> journal -> tell] -> verdict -> files

The trial journal (`ledger.jsonl`) is the source of truth; the Optuna study and the MLflow runs are
derived from it. A result depends only on the configuration and its seed, not on the worker count
or on interruptions. Start reading at `runner.run_study`.
"""
