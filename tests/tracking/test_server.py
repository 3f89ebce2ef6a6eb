import subprocess

from optenh.tracking.client import open_tracker
from optenh.tracking.runs import RunRecord
from tests.support import COMMAND


def test_validation_link_opens_latest_run_and_terminal_stays_quiet(tmp_path, browser):
    with open_tracker(tmp_path) as tracker:
        tracker.select_experiment("validation-votes", "id")
        for key in ("earlier/pearson", "latest/pearson"):
            tracker.log_run(RunRecord(name="validation", params={}, metrics={key: 1}, tags={}), [])

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "ui", tmp_path], **pipes) as process:
        try:
            _, link = process.stdout.readline().split()
            page = browser.new_page(viewport={"width": 1800, "height": 900})
            page.goto(link)
            page.get_by_text("latest/pearson").first.wait_for()
        finally:
            process.terminate()
        _, stderr = process.communicate()

    assert stderr.split("\n")[0] == "Press Ctrl-C to stop."
    assert "Traceback" not in stderr
