"""Saved views and routes of MLflow's web UI.

MLflow documents neither, so check this module against each new major version.
"""

import json

from optenh.tracking.runs import SORT_METRIC, RunsTableView, make_param_keys

VIEW_NAME = "optenh"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_NAME}"
# Without it, MLflow opens its view for generative models, which hides the metrics.
WORKFLOW_QUERY = "workflowType=machine_learning"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
DEFAULT_EXPERIMENT_ID = "0"  # Every database has this experiment, which optenh leaves empty.
MAX_PARAM_COLUMNS = 50  # The serialised view must fit in one tag.


def serialize_view(view: RunsTableView) -> str:
    """Return the value of the experiment tag `VIEW_TAG`."""
    param_keys = make_param_keys(view.params)
    keys_by_kind = {
        "metrics": view.metrics,
        "params": [param_keys[name] for name in view.params[:MAX_PARAM_COLUMNS]],
        "tags": view.tags,
    }
    columns = [f"{kind}.`{key}`" for kind, keys in keys_by_kind.items() for key in keys]
    return json.dumps(
        {
            "selectedColumns": columns,
            "orderByKey": f"metrics.`{SORT_METRIC}`",
            "orderByAsc": False,
        }
    )


def format_runs_table_url(server_url: str, experiment_id: str) -> str:
    """Return the URL of an experiment's table of runs, with the saved view applied."""
    query = f"{WORKFLOW_QUERY}&viewStateShareKey={VIEW_NAME}"
    return f"{server_url}#/experiments/{experiment_id}/runs?{query}"


def format_run_url(server_url: str, experiment_id: str, run_id: str) -> str:
    """Return the URL of a run's page. An empty `run_id` gives the default table of runs."""
    path = f"{experiment_id}/runs/{run_id}".rstrip("/")
    return f"{server_url}#/experiments/{path}?{WORKFLOW_QUERY}"
