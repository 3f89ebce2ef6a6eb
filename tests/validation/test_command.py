"""`optenh validate`"""

import pytest

from tests.support import assert_input_error, run_cli, search_mlflow_runs


def test_validate_requires_config_for_webmushra_results(webmushra_directory):
    assert_input_error(run_cli("validate", "mushra.csv", cwd=webmushra_directory), "--config")


def test_validate_rejects_column_option_without_role():
    assert_input_error(run_cli("validate", "a.csv", "--column", "MOS"), "MOS", "ROLE=HEADING")


@pytest.mark.slow
def test_validate_prints_recommendation_writes_report_and_logs_to_mlflow(webmushra_directory):
    process = run_cli(
        "validate", "mushra.csv", "--config", "test.yaml", "-m", "si_sdr", cwd=webmushra_directory
    )

    output_directory = webmushra_directory / "runs"
    assert "Tune with si_sdr" in process.stdout
    assert "<i>" not in (output_directory / "validation-mushra" / "report.html").read_text()
    (run,) = search_mlflow_runs(output_directory, "validation-mushra")
    assert run.data.metrics["t/quality/si_sdr/pair_agreement"] == 1
