"""MLflow logging for studies, validations, comparisons and predictor trainings.

Callers pass plain records (`runs.py`) to a `Tracker` (`client.py`). In a background process, a
`RunStore` (`store.py`) writes them through a `Backend`: directly to an SQLite database, or else
through MLflow's client, whose import takes seconds.
"""
